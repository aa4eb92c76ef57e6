//go:build e2e

// Package sealed_test builds sealed images, has other programs judge them, and boots them under Secure Boot.
package sealed_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func unsignedRecipe(t *testing.T) string {
	return harness.Stock(t, "sealed") + "\nimages: [" + harness.Busybox + "]\n"
}

func signedRecipe(t *testing.T, k harness.Keys) string { return unsignedRecipe(t) + k.Recipe() }

// partition is a range of a disk, in bytes.
type partition struct{ start, size int64 }

// partitions returns what sfdisk finds, by name.
func partitions(t *testing.T, raw string) map[string]partition {
	t.Helper()
	var listing struct {
		PartitionTable struct {
			Partitions []struct {
				Name        string
				Start, Size int64
			}
		}
	}
	must(0, json.Unmarshal([]byte(testenv.Output(t, "sfdisk", "--json", raw)), &listing))(t)
	found := map[string]partition{}
	for _, p := range listing.PartitionTable.Partitions {
		found[p.Name] = partition{p.Start * 512, p.Size * 512}
	}
	return found
}

// extract copies a partition to a file.
func (p partition) extract(t *testing.T, raw string) string {
	t.Helper()
	path := t.TempDir() + "/partition"
	testenv.Output(t, "dd", "if="+raw, "of="+path, "bs=1M", "conv=sparse", "iflag=skip_bytes,count_bytes", fmt.Sprint("skip=", p.start), fmt.Sprint("count=", p.size))
	return path
}

// extractUKI copies the file that firmware starts, and returns its path and the root hash in it.
func extractUKI(t *testing.T, raw string) (path, rootHash string) {
	t.Helper()
	dir := t.TempDir()
	testenv.Output(t, "mcopy", "-i", fmt.Sprint(raw, "@@", partitions(t, raw)["esp"].start), "::EFI/BOOT/BOOT*.EFI", dir+"/uki.efi")
	testenv.Output(t, "objcopy", "--dump-section", ".cmdline="+dir+"/cmdline", dir+"/uki.efi", dir+"/copy")
	found := regexp.MustCompile(` roothash=(\w{64}) `).FindSubmatch(must(os.ReadFile(dir + "/cmdline"))(t))
	if found == nil {
		t.Fatal("the kernel's command line has no root hash")
	}
	return dir + "/uki.efi", string(found[1])
}

// changed returns a copy of a disk with one bit flipped.
func changed(t *testing.T, raw string, at int64) string {
	t.Helper()
	path := t.TempDir() + "/changed.raw"
	testenv.Output(t, "cp", "--sparse=always", raw, path)
	f := must(os.OpenFile(path, os.O_RDWR, 0))(t)
	defer f.Close()
	b := make([]byte, 1)
	must(f.ReadAt(b, at))(t)
	must(f.WriteAt([]byte{b[0] ^ 1}, at))(t)
	return path
}
