package builder

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// smallDisk is an image that passes Verify and has every kind of region, with programs that are only noise.
type smallDisk struct {
	*image
	t    testing.TB
	file *os.File
}

const snapshotFile = imagestore.Root + "/snapshots/1/fs/app"

func noFault(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func textFile(p, text string) tree.Entry { return tree.NewFile(p, 0o644, []byte(text)) }

// everyStructure gives ext4 a reason for each kind of block that it has.
func everyStructure() []tree.Entry {
	sparse := make([]byte, 12*tree.BlockSize)
	var holes []tree.Span
	for at := int64(0); at < int64(len(sparse)); at += 2 * tree.BlockSize {
		sparse[at], holes = 1, append(holes, tree.Span{Offset: at + tree.BlockSize, Length: tree.BlockSize})
	}
	holey := tree.NewFile("/holey", 0o644, sparse)
	holey.Data.Holes = holes
	holey.Xattrs = []tree.Xattr{{Name: "user.block", Value: make([]byte, 1000)}, {Name: "user.inode", Value: make([]byte, 5000)}}
	entries := []tree.Entry{
		holey, imagetest.NoiseFile("/data", 5000), imagetest.NoiseFile(snapshotFile, 100), tree.NewSymlink("/long", strings.Repeat("t", 99)), tree.NewSymlink("/short", "data"),
		{Path: "/odd name\n#", Type: tree.CharDevice, Major: 1, Minor: 3}, textFile("/etc/machine-id", "uninitialized\n"),
	}
	for i := range 25 {
		entries = append(entries, textFile(fmt.Sprintf("/indexed/%0200d", i), ""))
	}
	return entries
}

func newSmallDisk(t testing.TB, extra ...tree.Entry) smallDisk {
	t.Helper()
	return newEditedDisk(t, func(*manifests.Manifest) {}, extra...)
}

// newEditedDisk builds the disk from a manifest that edit has changed.
func newEditedDisk(t testing.TB, edit func(*manifests.Manifest), extra ...tree.Entry) smallDisk {
	t.Helper()
	m, entries := imagetest.Node(t)
	m.KernelArgs = []string{"a=b"}
	b := tree.NewBuilder()
	noFault(t, b.AddAll(slices.Concat(entries, everyStructure(), extra)...))
	noFault(t, b.Link("/second name", "/data"))
	view, err := tree.Merge(tree.Layer{Name: "all", Tree: b.Tree()})
	noFault(t, err)
	imagetest.RecordFiles(t, view, m)
	edit(m)
	imagetest.WriteManifest(t, view, m)

	c, err := cache.Open(t.TempDir())
	noFault(t, err)
	defer c.Close()
	// The root has two groups, and a rest that is too short for a third.
	in := bake.Input{Recipe: &manifests.Recipe{}, Agent: view.Stat(paths.Agent).Data.Bytes, Fetch: fetch.Options{Cache: c}}
	in.Recipe.Disk.Size = "323MiB"
	d := smallDisk{t: t}
	d.image, err = planImage(t.Context(), in, &bake.Root{View: view, Groups: view.Groups(), Manifest: m}, nil)
	noFault(t, err)
	d.file, err = os.Create(filepath.Join(t.TempDir(), "small.raw"))
	noFault(t, err)
	t.Cleanup(func() { d.file.Close() })
	noFault(t, d.writeRaw(t.Context(), d.file, nil))
	return d
}

// debugfs runs requests on the root, which they may change.
func (d smallDisk) debugfs(requests ...string) string {
	d.t.Helper()
	cmd := exec.CommandContext(d.t.Context(), "/sbin/debugfs", "-w", "-f", "-", fmt.Sprintf("%s?offset=%d", d.file.Name(), d.disk.RootOffset))
	cmd.Stdin = strings.NewReader(strings.Join(requests, "\n") + "\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatalf("debugfs: %v\n%s", err, out)
	}
	return string(out)
}

// faults returns what Verify finds wrong, or "".
func (d smallDisk) faults(allowed ...string) string {
	if _, err := Verify(d.t.Context(), d.file.Name(), VerifyOptions{AllowSecrets: allowed}); err != nil {
		return err.Error()
	}
	return ""
}

func (d smallDisk) wantFaults(parts ...string) {
	d.t.Helper()
	got := d.faults()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			d.t.Errorf("%q is not among the faults:\n%s", part, got)
		}
	}
}

func (d smallDisk) flip(at int64, bits byte) {
	var b [1]byte
	_, err := d.file.ReadAt(b[:], at)
	noFault(d.t, err)
	_, err = d.file.WriteAt([]byte{b[0] ^ bits}, at)
	noFault(d.t, err)
}
