package verify_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/assemble"
	"github.com/nodebake/nodebake/builder/internal/assemble/assembletest"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

// smallDisk is an image that passes every check and has every kind of region, with binaries that are only noise.
type smallDisk struct {
	*assemble.Image
	document, uki []byte
	t             testing.TB
	file          *os.File
}

const (
	mib          = 1 << 20
	snapshotFile = imagestore.Root + "/snapshots/1/fs/app"
)

func check(t testing.TB, err error) {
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
	data := imagetest.NoiseFile("/data", 5000)
	data.LinkID = 1
	hardLink := data
	hardLink.Path = "/second name"
	entries := []tree.Entry{
		holey, data, hardLink, imagetest.NoiseFile(snapshotFile, 100),
		tree.NewSymlink("/long", strings.Repeat("t", 99)), tree.NewSymlink("/short", "data"),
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
	withArgs := func(m *manifests.Manifest) {
		m.KernelArgs = []string{"a=b"}
		edit(m)
	}
	// The root has two groups, and a rest that is too short for a third.
	image, m, err := assembletest.Plan(t, "323MiB", withArgs, append(everyStructure(), extra...)...)
	check(t, err)
	d := smallDisk{Image: image, t: t}
	d.document, err = m.Marshal()
	check(t, err)
	d.file, err = os.Create(filepath.Join(t.TempDir(), "small.raw"))
	check(t, err)
	t.Cleanup(func() { d.file.Close() })
	check(t, d.Write(t.Context(), d.file, nil))
	written, err := format.FromFile(d.file)
	check(t, err)
	d.uki, err = written.UKI()
	check(t, err)
	return d
}

// debugfs runs requests on the root, which they may change.
func (d smallDisk) debugfs(requests ...string) string {
	d.t.Helper()
	root := fmt.Sprintf("%s?offset=%d", d.file.Name(), d.Layout.RootOffset)
	cmd := exec.CommandContext(d.t.Context(), "/sbin/debugfs", "-w", "-f", "-", root)
	cmd.Stdin = strings.NewReader(strings.Join(requests, "\n") + "\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatalf("debugfs: %v\n%s", err, out)
	}
	return string(out)
}

func (d smallDisk) verify(allowed ...string) error {
	patterns, err := verify.ParseAllowed(allowed)
	if err != nil {
		return err
	}
	file, _, err := verify.Image(d.t.Context(), d.file.Name(), verify.Options{AllowSecrets: patterns})
	if err != nil {
		return err
	}
	file.Close()
	return nil
}

// failures returns the error of each check that failed, by the check's name.
func failures(err error) map[string]error {
	byName := map[string]error{}
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		for _, err := range joined.Unwrap() {
			if failed, ok := errors.AsType[*verify.CheckError](err); ok {
				byName[failed.Name] = failed.Err
			}
		}
	}
	return byName
}

// wantFailure requires that a check failed, and mentioned each of the parts.
func wantFailure(t testing.TB, err error, name string, parts ...string) {
	t.Helper()
	failure := failures(err)[name]
	if failure == nil {
		t.Errorf("the check %q did not fail; the error is: %v", name, err)
		return
	}
	for _, part := range parts {
		if !strings.Contains(failure.Error(), part) {
			t.Errorf("the check %q does not mention %q:\n%v", name, part, failure)
		}
	}
}

func (d smallDisk) flip(at int64, bits byte) {
	var b [1]byte
	_, err := d.file.ReadAt(b[:], at)
	check(d.t, err)
	_, err = d.file.WriteAt([]byte{b[0] ^ bits}, at)
	check(d.t, err)
}
