package sumfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySHA256LinesAreManaged(t *testing.T) {
	sha1, sha256 := strings.Repeat("1", 40), strings.Repeat("2", 64)
	dir := t.TempDir()
	text := "\ufeff# ours\r\n" + sha256 + " *./gnu\n" + sha1 + "  old\nSHA256 (bsd) = " + sha256 + "\n" + sha256 + "  " + Name + "\n"
	if err := os.WriteFile(filepath.Join(dir, Name), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	list, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	want := "# ours\n" + sha1 + "  old\n" + sha256 + "  bsd\n" + sha256 + "  gnu\n"
	if got := string(list.Bytes()); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if list.Drop("old", "absent") || !list.Drop("absent", "gnu") {
		t.Error("Drop must report exactly the files that have a SHA-256")
	}
}

func TestLockWaitsForItsHolder(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		unlock, err := Lock(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := Lock(ctx, dir); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("while it is held: %v", err)
		}
		time.AfterFunc(time.Second, unlock)
		unlockAgain, err := Lock(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		unlockAgain()
	})
}
