package ext4_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rooted returns one group of a root directory and entries.
func rooted(entries ...tree.Entry) []tree.Group {
	return []tree.Group{{Entries: pointers(append([]tree.Entry{tree.NewDir("/", 0o755)}, entries...)...)}}
}

func pointers(entries ...tree.Entry) (all []*tree.Entry) {
	for i := range entries {
		all = append(all, &entries[i])
	}
	return all
}

func emptyFile(t testing.TB, size int64) *os.File {
	t.Helper()
	f := must(os.Create(filepath.Join(t.TempDir(), "file")))(t)
	t.Cleanup(func() { f.Close() })
	check(t, f.Truncate(size))
	return f
}

// write makes an image that e2fsck and Check find clean. A size of 0 is the smallest.
func write(t testing.TB, groups []tree.Group, size int64, o ext4.Options) *os.File {
	t.Helper()
	l := must(ext4.Plan(groups))(t)
	if size == 0 {
		size = l.MinSize()
	}
	if o.UUID == [16]byte{} {
		o.UUID[0] = 1 // e2fsck wants one
	}
	f := emptyFile(t, size)
	var written int64
	check(t, l.Write(t.Context(), f, 0, size, o, func(n int64) { written += n }))
	if written != l.ContentSize() {
		t.Errorf("Write reported %d bytes of %d", written, l.ContentSize())
	}
	fsck(t, f.Name())
	must(ext4.Check(t.Context(), must(format.FromFile(f))(t), size, func(problem string) { t.Error(problem) }))(t)
	if used := open(t, f).Used(); used != l.Used(size) {
		t.Errorf("%d bytes are used, and the layout said %d", used, l.Used(size))
	}
	return f
}

func open(t testing.TB, f *os.File) *ext4.FS {
	t.Helper()
	return must(ext4.Open(f))(t)
}

// tool finds a binary, also in the directories that only root has on its path.
func tool(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	for _, p := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if found, err := exec.LookPath(p); err == nil {
			cmd := exec.Command(found, args...)
			cmd.Env = append(os.Environ(), "LC_ALL=C", "TZ=GMT0", "DEBUGFS_PAGER=__none__")
			return cmd
		}
	}
	t.Fatalf("%s is not installed", name)
	return nil
}

func run(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := tool(t, name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%.3000s", name, args, err, out)
	}
	return string(out)
}

// fsck fails on any remark, since e2fsck exits with 0 after some, such as a wrong count of free blocks.
func fsck(t testing.TB, image string) {
	t.Helper()
	out := run(t, "e2fsck", "-fn", image)
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, "e2fsck ") && !strings.HasPrefix(line, "Pass ") && !strings.Contains(line, "non-contiguous") {
			t.Fatalf("e2fsck has remarks:\n%.3000s", out)
		}
	}
}

// debugfs runs commands, and returns the output of each.
func debugfs(t testing.TB, image string, commands ...string) []string {
	t.Helper()
	cmd := tool(t, "debugfs", "-f", "-", image)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out := string(must(cmd.Output())(t))
	if _, complaints, _ := strings.Cut(stderr.String(), "\n"); complaints != "" {
		t.Fatalf("debugfs: %.3000s", complaints)
	}
	results := make([]string, len(commands))
	for i := len(commands) - 1; i >= 0; i-- {
		echo := "debugfs: " + commands[i] + "\n"
		at := strings.LastIndex(out, echo)
		if at < 0 {
			t.Fatalf("debugfs did not run %q", commands[i])
		}
		out, results[i] = out[:at], out[at+len(echo):]
	}
	return results
}

func noise(r *rand.Rand, n int) []byte {
	b := make([]byte, 0, n+8)
	for len(b) < n {
		b = binary.LittleEndian.AppendUint64(b, r.Uint64())
	}
	return b[:n]
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// acl returns an ACL in getxattr's form that lets users read.
func acl(users ...uint32) []byte {
	b := binary.LittleEndian.AppendUint32(nil, 2)
	add := func(tag, permissions, id uint32) {
		b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, tag|permissions<<16), id)
	}
	add(0x01, 6, math.MaxUint32)
	for _, id := range users {
		add(0x02, 4, id)
	}
	add(0x04, 4, math.MaxUint32)
	add(0x08, 4, 70000)
	add(0x10, 4, math.MaxUint32)
	add(0x20, 0, math.MaxUint32)
	return b
}

// netRaw is security.capability for cap_net_raw=ep.
const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

func withXattrs(e tree.Entry, xattrs ...tree.Xattr) tree.Entry {
	e.Xattrs = xattrs
	return e
}

// sparseFile returns a file with a block of data at each of the offsets, and holes elsewhere.
func sparseFile(t testing.TB, path string, size int64, offsets ...int64) tree.Entry {
	t.Helper()
	source := emptyFile(t, size)
	e := tree.Entry{Path: path, Type: tree.File, Mode: 0o644, Size: size, Data: tree.Data{File: source.Name()}}
	var end int64
	holeUpTo := func(offset int64) {
		if offset > end {
			e.Data.Holes = append(e.Data.Holes, tree.Span{Offset: end, Length: offset - end})
		}
	}
	for _, offset := range offsets {
		holeUpTo(offset)
		must(source.WriteAt(noise(seeded(uint64(offset)), int(min(tree.BlockSize, size-offset))), offset))(t)
		end = offset + tree.BlockSize
	}
	holeUpTo(size / tree.BlockSize * tree.BlockSize)
	return e
}

func everyOtherBlock(n int) []int64 {
	offsets := make([]int64, n)
	for i := range offsets {
		offsets[i] = int64(i) * 2 * tree.BlockSize
	}
	return offsets
}
