package ext4_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
)

func TestLookUp(t *testing.T) {
	fsys := open(t, write(t, rooted(
		tree.NewDir("/usr", 0o755), tree.NewDir("/usr/bin", 0o755), tree.NewFile("/usr/bin/sh", 0o755, []byte("sh")),
		tree.NewSymlink("/bin", "usr/bin"), tree.NewSymlink("/usr/bin/absolute", "/bin/sh"),
		tree.NewSymlink("/usr/out", "../../../bin/sh"), tree.NewSymlink("/loop", "loop"), tree.NewSymlink("/host", "/etc/passwd"),
		sparseFile(t, "/huge", 5*gib),
	), 0, ext4.Options{}))

	for _, p := range []string{"/bin/sh", "bin//./sh", "/bin/absolute", "/usr/out", "/bin/../bin/sh"} {
		if got, path := must(fsys.ReadFile(p))(t), must(fsys.Stat(p))(t).Path; string(got) != "sh" || path != "/usr/bin/sh" {
			t.Errorf("%s leads to %s, with %q", p, path, got)
		}
	}
	if got := must(fsys.ReadDir("/bin"))(t)[0]; got.Target != "/bin/sh" {
		t.Errorf("the symlink is listed as %+v", got)
	}
	for _, p := range []string{"/none", "/host", "/bin/sh/below", "/bin/../usr"} {
		if _, err := fsys.Stat(p); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v", p, err)
		}
	}
	for p, cause := range map[string]string{"/loop": "too many levels", "/usr": "not a file", "/huge": "memory"} {
		_, err := fsys.ReadFile(p)
		wantIn(t, fmt.Sprint(err), p, cause)
	}

	var paths []string
	for _, info := range must(fsys.ReadDir("/bin"))(t) {
		paths = append(paths, info.Path)
	}
	check(t, fsys.Walk(t.Context(), "/usr", func(info *ext4.Info) error {
		paths = append(paths, info.Path)
		if info.Path == "/usr/bin" {
			return fs.SkipDir
		}
		return nil
	}))
	if want := []string{"/usr/bin/absolute", "/usr/bin/sh", "/usr", "/usr/bin", "/usr/out"}; !slices.Equal(paths, want) {
		t.Errorf("listed and walked %q, want %q", paths, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := fsys.Walk(ctx, "/", func(*ext4.Info) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled walk gave %v", err)
	}
}

// mke2fs returns an image that mke2fs made of some files, and their content.
func mke2fs(t testing.TB, size int64, options string) (*os.File, map[string][]byte) {
	t.Helper()
	files := map[string][]byte{
		"/plain":  noise(seeded(1), 70*kib+1),
		"/sparse": slices.Concat(make([]byte, 64*kib), []byte("middle"), make([]byte, 5*mib), []byte("end")),
	}
	for i := range 150 {
		files[fmt.Sprintf("/many/%040d", i)] = []byte(fmt.Sprint(i))[:i%2]
	}
	dir := t.TempDir()
	check(t, os.Mkdir(dir+"/many", 0o755))
	for p, content := range files {
		check(t, os.WriteFile(filepath.Join(dir, p), content, 0o644))
	}
	check(t, os.Symlink(strings.Repeat("./", 40)+"plain", dir+"/link"))
	files["/link"] = files["/plain"]

	image := emptyFile(t, size)
	run(t, "mke2fs", append(strings.Fields(options), "-q", "-d", dir, image.Name())...)
	run(t, "debugfs", "-w", "-R", "ea_set /plain user.a "+strings.Repeat("v", 300), image.Name())
	run(t, "e2fsck", "-fyD", image.Name()) // adds the index
	return image, files
}

func TestReadsWhatMke2fsWrites(t *testing.T) {
	for _, options := range []string{
		"-t ext4 -b 4096",
		"-t ext4 -b 1024 -O ^metadata_csum_seed,^64bit",
		"-t ext4 -b 1024 -g 1024 -N 512 -O meta_bg,^resize_inode",
		"-t ext4 -b 2048 -I 128",
		"-t ext2 -b 1024",
	} {
		t.Run(options, func(t *testing.T) {
			image, files := mke2fs(t, 64*mib, options)
			fsys := open(t, image)
			check(t, readEverything(t.Context(), fsys))
			for p, want := range files {
				if !bytes.Equal(must(fsys.ReadFile(p))(t), want) {
					t.Errorf("%s has the wrong content", p)
				}
			}
			if x := must(fsys.Stat("/link"))(t).Xattrs; !slices.ContainsFunc(x, func(x tree.Xattr) bool {
				return x.Name == "user.a" && string(x.Value) == strings.Repeat("v", 300)
			}) {
				t.Errorf("xattrs are %q", x)
			}
		})
	}
}

func TestReservedBlocksReadAsZeros(t *testing.T) {
	image := write(t, rooted(sparseFile(t, "/f", 8*kib)), gib, ext4.Options{})
	run(t, "debugfs", "-w", "-R", "fallocate /f 0 1", image.Name())
	must(image.WriteAt([]byte("stale"), locate(t, image, "bmap /f 0", "%d")))(t)
	if !bytes.Equal(must(open(t, image).ReadFile("/f"))(t), make([]byte, 8*kib)) {
		t.Error("read stale data")
	}
}

// readEverything reads all metadata, and the start of each file.
func readEverything(ctx context.Context, fsys *ext4.FS) error {
	return fsys.Walk(ctx, "/", func(info *ext4.Info) error {
		if info.Type != tree.File {
			return nil
		}
		f, err := fsys.Open(info.Path)
		if err != nil {
			return err
		}
		f.Holes()
		_, err = io.Copy(io.Discard, io.LimitReader(f, 128*kib))
		return err
	})
}

func openAndRead(ctx context.Context, r io.ReaderAt) error {
	fsys, err := ext4.Open(r)
	if err != nil {
		return err
	}
	return readEverything(ctx, fsys)
}

// locate returns the offset of a block whose number debugfs prints where pattern has %d.
func locate(t *testing.T, image *os.File, command, pattern string) int64 {
	t.Helper()
	_, rest, _ := strings.Cut(debugfs(t, image.Name(), command)[0], strings.TrimSuffix(pattern, "%d"))
	var block int64
	must(fmt.Sscanf(rest, "%d", &block))(t)
	return block * tree.BlockSize
}

// everyStructure returns an image with each kind of metadata once.
func everyStructure(t testing.TB) *os.File {
	t.Helper()
	return write(t, rooted(append(
		numbered(30, tree.NewFile("/hashed/"+strings.Repeat("n", 200), 0o644, nil)),
		tree.NewDir("/hashed", 0o755), tree.NewSymlink("/link", strings.Repeat("t", 99)),
		withXattrs(sparseFile(t, "/f", 48*kib, everyOtherBlock(6)...),
			tree.Xattr{Name: "system.posix_acl_access", Value: acl(1)},
			tree.Xattr{Name: "user.block", Value: make([]byte, kib)},
			tree.Xattr{Name: "user.inode", Value: make([]byte, 5*kib)}),
	)...), 0, ext4.Options{})
}

func TestEveryChecksumIsChecked(t *testing.T) {
	image := everyStructure(t)
	check(t, openAndRead(t.Context(), image))
	holder := must(open(t, image).Stat("/f"))(t).Inode + 1
	// Each of these bytes means nothing to the reader, so only a checksum can give it away.
	for name, at := range map[string]int64{
		"superblock":      1024 + 0x90,
		"descriptor":      tree.BlockSize + 0x3c,
		"inode":           locate(t, image, "imap /", "at block %d") + 256 + 8,
		"plain directory": locate(t, image, "bmap / 0", "%d") + 4000,
		"index":           locate(t, image, "bmap /hashed 0", "%d") + 40,
		"leaf":            locate(t, image, "bmap /hashed 1", "%d") + 7,
		"extent block":    locate(t, image, "stat /f", "(ETB0):%d") + 4000,
		"xattr block":     locate(t, image, "stat /f", "File ACL: %d") + 2000,
		"xattr inode":     locate(t, image, fmt.Sprintf("bmap <%d> 0", holder), "%d"),
	} {
		if err := openAndRead(t.Context(), patched{image, map[int64]byte{at: 0x10}}); !errors.Is(err, ext4.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestReaderRefuses(t *testing.T) {
	for command, cause := range map[string]string{
		"link /hashed /hashed-again": "two names",
		"feature needs_recovery":     "e2fsck",
		"feature inline_data":        "not supported",
		"ssv inodes_per_group 0":     "contradict",
		"sif /link size 0x7fffffff":  "target",
		"sif /f block[0] 0":          "invalid block map",
	} {
		image := everyStructure(t)
		run(t, "debugfs", "-w", "-R", command, image.Name())
		wantIn(t, fmt.Sprint(openAndRead(t.Context(), image)), cause)
	}
	wantIn(t, fmt.Sprint(openAndRead(t.Context(), emptyFile(t, mib))), "no ext4 superblock")
	if err := openAndRead(t.Context(), io.NewSectionReader(everyStructure(t), 0, mib)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a short image gave %v", err)
	}
}
