//go:build linux

package testenv

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// RequirePadded requires that padded be the raw disk, enlarged to size bytes, with a partition table in which sgdisk finds no fault.
func RequirePadded(t testing.TB, padded, raw string, size int64) {
	t.Helper()
	sizeOf := func(path string) int64 {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		return info.Size()
	}
	if got := sizeOf(padded); got != size {
		t.Fatalf("the disk has %d MiB, want %d", got>>20, size>>20)
	}
	if report := Output(t, "sgdisk", "--verify", padded); !strings.Contains(report, "No problems found") {
		t.Fatalf("sgdisk says: %s", report)
	}
	// The first and the last MiB hold the partition table and its backup.
	Output(t, "cmp", "--ignore-initial=1MiB", fmt.Sprint("--bytes=", sizeOf(raw)-2<<20), raw, padded)
}
