// Package imagetest makes small images for tests.
// They have a partition table, a root file system and a manifest, and do not boot.
package imagetest

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Raw writes a disk of size bytes, a whole number of MiB from 224 on, and returns its path.
// It passes verify's checks. Its recipe's name is worker. It holds /zeros, of 4 MiB, /noise, of 3 MiB, and the extra entries.
// The seed decides the noise and the disk's UUIDs.
func Raw(t testing.TB, size int64, seed byte, extra ...tree.Entry) string {
	t.Helper()
	return rawWith(t, size, seed, func(image []byte) []byte { return image }, extra...)
}

func rawWith(t testing.TB, size int64, seed byte, editUKI func([]byte) []byte, extra ...tree.Entry) string {
	t.Helper()
	noise := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(noise)
	m, entries := Node(t)
	entries = append(entries, tree.NewFile("/noise", 0o644, noise), tree.NewFile("/zeros", 0o644, make([]byte, 4<<20)))
	view, err := tree.Merge(tree.Layer{Name: "all", Tree: Tree(t, append(entries, extra...)...)})
	check(t, err)
	RecordFiles(t, view, m)
	sum := sha256.Sum256(WriteManifest(t, view, m))
	ids := disk.NewIDs(sum[:])
	image, err := uki.Build(t.Context(), openCache(t), uki.Input{
		Root: view, Arch: m.Arch, KernelVersion: m.Kernel,
		Agent: view.Stat(paths.Agent).Data.Bytes, CommandLine: uki.CommandLineOf(m, ids),
	})
	check(t, err)
	return writeDisk(t, size, ids, m.Arch, editUKI(image), view)
}

func writeDisk(t testing.TB, size int64, ids disk.IDs, arch string, image []byte, view *tree.View) string {
	t.Helper()
	root, err := ext4.Plan(view.Groups())
	check(t, err)
	layout, err := disk.Plan(size, int64(len(image)))
	check(t, err)
	f := create(t, "worker.raw")
	defer f.Close()
	check(t, f.Truncate(size))
	check(t, disk.Write(f, layout, ids, arch, image))
	check(t, root.Write(t.Context(), f, layout.RootOffset, layout.RootSize, ext4.Options{UUID: ids.RootFS, Label: "root"}, nil))
	return f.Name()
}

// Export writes an image in another format, and returns the path.
func Export(t testing.TB, image, formatName string) string {
	t.Helper()
	in, err := format.Open(t.Context(), image)
	check(t, err)
	defer in.Close()
	f := create(t, "worker"+format.Suffix(formatName))
	defer f.Close()
	check(t, format.Write(t.Context(), f, formatName, in.Disk, func(int64) {}))
	return f.Name()
}

func create(t testing.TB, name string) *os.File {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), name))
	check(t, err)
	return f
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Corrupt is Raw with one flipped byte in /noise.
func Corrupt(t testing.TB, size int64, seed byte) string {
	t.Helper()
	path := Raw(t, size, seed)
	start := make([]byte, 64)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(start)
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	defer f.Close()
	block := make([]byte, len(start))
	for at := int64(0); ; at += tree.BlockSize {
		_, err := f.ReadAt(block, at)
		check(t, err)
		if bytes.Equal(block, start) {
			_, err = f.WriteAt([]byte{^start[0]}, at)
			check(t, err)
			return path
		}
	}
}

// WithSecret is Raw with a password in /root/.netrc.
func WithSecret(t testing.TB, size int64, seed byte) string {
	t.Helper()
	return Raw(t, size, seed, textFile("/root/.netrc", "machine m login l password hunter2\n"))
}
