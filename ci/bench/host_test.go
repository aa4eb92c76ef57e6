//go:build bench && linux

package bench_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/testenv"
)

const mb = 1e6

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

func sizeOf(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return info.Size()
}

// link copies a file or directory, as hard links if it can.
func link(t *testing.T, from, to string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(to), 0o755))
	if exec.CommandContext(t.Context(), "cp", "-alT", from, to).Run() != nil {
		testenv.Output(t, "cp", "-aT", from, to)
	}
}

// timed returns the seconds that a program takes, and its output. It starts with nothing left to flush.
func timed(t *testing.T, program string, args ...string) (float64, string) {
	t.Helper()
	syscall.Sync()
	start := time.Now()
	out := testenv.Output(t, program, args...)
	return time.Since(start).Seconds(), out
}

// dropPageCache makes the next program read everything from the disk, its own binary too.
func dropPageCache(t *testing.T) {
	t.Helper()
	syscall.Sync()
	check(t, os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0o200))
}

// timedPeer returns the seconds that a program takes to write a file, without and with "sync FILE" after it.
func timedPeer(t *testing.T, file, program string, args ...string) (plain, flushed float64) {
	t.Helper()
	plain, _ = timed(t, program, args...)
	start := time.Now()
	testenv.Output(t, "sync", file)
	return plain, plain + time.Since(start).Seconds()
}

// kept returns a directory under .tools/bench that fill has filled, once for each key.
func kept(t *testing.T, name string, key any, fill func(dir string)) string {
	t.Helper()
	dir := filepath.Join(testenv.Path(t, ".tools"), "bench", name+"-"+cache.Key(key)[:16])
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	partial := dir + ".partial"
	check(t, os.RemoveAll(partial))
	defer os.RemoveAll(partial)
	check(t, os.MkdirAll(partial, 0o755))
	fill(partial)
	check(t, os.Rename(partial, dir))
	return dir
}
