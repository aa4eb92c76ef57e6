package cache

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func open(t *testing.T, dir string) *Cache {
	t.Helper()
	c, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestDamagedBlobIsAbsent(t *testing.T) {
	c := open(t, t.TempDir())
	put, err := c.Put(strings.NewReader("content"))
	if got, ok := c.Blob(put.SHA256); err != nil || !ok || got != put {
		t.Fatalf("put %+v, %v; got %+v", put, err, got)
	}
	if err := os.WriteFile(put.Path, []byte("Content"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, sum := range []string{put.SHA256, "../tmp", ""} {
		if _, ok := c.Blob(sum); ok {
			t.Errorf("found %q", sum)
		}
	}
}

func TestFailedPutLeavesNothing(t *testing.T) {
	c := open(t, t.TempDir())
	if _, err := c.Put(iotest.TimeoutReader(strings.NewReader("content"))); !errors.Is(err, iotest.ErrTimeout) {
		t.Fatalf("got %v", err)
	}
	for _, dir := range []string{c.Path("blobs"), c.scratch.dir} {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%s holds %v", dir, left)
		}
	}
}

func TestOpenSweepsOnlyDeadBuilds(t *testing.T) {
	dir := t.TempDir()
	alive, dead := open(t, dir), open(t, dir)
	_ = dead.scratch.held.Close() // what the kernel does for a killed process
	open(t, dir)
	if _, err := os.Stat(alive.scratch.dir); err != nil {
		t.Errorf("a running build's directory: %v", err)
	}
	if _, err := os.Stat(dead.scratch.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a killed build's directory: %v", err)
	}
}

func TestLock(t *testing.T) { synctest.Test(t, testLock) }

func testLock(t *testing.T) {
	dir := t.TempDir()
	first, second := open(t, dir), open(t, dir)
	unlock, err := first.Lock(t.Context(), "name")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := second.Lock(ctx, "name"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("locking a held lock: %v", err)
	}
	unlock()
	if unlock, err = second.Lock(t.Context(), "name"); err != nil {
		t.Fatal(err)
	}
	unlock()
}
