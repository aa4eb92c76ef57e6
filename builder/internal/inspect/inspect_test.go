package inspect

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/internal/source/sourcetest"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const mib = 1 << 20

func fileOfKiB(path string, size int, link uint32) tree.Entry {
	e := tree.NewFile(path, 0o644, bytes.Repeat([]byte("x"), size<<10))
	e.LinkID = link
	return e
}

func TestInspectSortsTheSpace(t *testing.T) {
	t.Parallel()
	m := sourcetest.Manifest()
	m.KernelArgs = []string{"nosmt"}
	m.Features = []manifests.BakedFeature{{Name: "gpu", Packages: []string{"driver"}, Files: []string{"/opt/gpu"}}}
	sparse := tree.NewFile("/usr/lib/modules/sparse", 0o644, make([]byte, 8*mib))
	sparse.Data.Holes = []tree.Span{{Length: 8 * mib}}
	raw := imagetest.Described(t, m, imagetest.Tree(t,
		fileOfKiB(paths.Agent, 1, 0), fileOfKiB("/usr/bin/ctr", 40, 0), fileOfKiB("/opt/gpu", 100, 0), sparse,
		fileOfKiB("/opt/cni/bin/bridge", 400, 1), fileOfKiB("/usr/lib/cni/bridge", 400, 1),
		fileOfKiB(paths.MounterRoot+"/libc", 800, 2), fileOfKiB("/usr/lib/z/libc", 800, 2),
		tree.NewSymlink("/lib", "usr/lib"), fileOfKiB("/usr/lib/z/driver", 200, 0),
		tree.NewFile("/var/lib/dpkg/info/libc:amd64.list", 0o644, []byte("/usr/lib/z\n/usr/lib/z/libc\n")),
		tree.NewFile("/var/lib/dpkg/info/driver:amd64.list", 0o644, []byte("/lib/z\n/lib/z/driver\n")),
	))
	in := fakeregistry.Must(File(t.Context(), raw))
	space, got, sum := in.Disk.Space, map[string]int64{}, int64(0)
	for _, p := range space.Parts {
		got[p.Name], sum = p.Size>>10, sum+p.Size
	}
	// A directory takes 4 KiB.
	for name, want := range map[string]int64{
		"nodebake-agent": 4, "containerd and runc": 40, "feature gpu": 300, "kernel": 4,
		"CNI plugins": 408, "mounter": 8, "other packages": 804,
	} {
		if got[name] != want {
			t.Errorf("%s has %d KiB, want %d", name, got[name], want)
		}
	}
	// The journal, and an inode table for each of two groups.
	if overhead := got[partOverhead] >> 10; overhead != 64+2*2 || sum != space.Used || space.Used+space.Free != 190*mib {
		t.Errorf("the parts add up to %d in %+v", sum, space)
	}
	root := in.Disk.Partitions[1]
	if root.Name != "root" || root.Offset != 65*mib ||
		!strings.HasPrefix(in.Disk.CommandLine, "root=PARTUUID="+root.UUID) || !strings.HasSuffix(in.Disk.CommandLine, " nosmt") {
		t.Errorf("got %+v and %q", root, in.Disk.CommandLine)
	}
	other := fakeregistry.Must(File(t.Context(), imagetest.Export(t, raw, "qcow2")))
	if other.Format != "qcow2" || !reflect.DeepEqual(other.Disk, in.Disk) {
		t.Errorf("as %s: %+v", other.Format, other.Disk)
	}
}

func TestInspectSizesImagesThatShareALayer(t *testing.T) {
	t.Parallel()
	layer := func(name string, size int) v1.Layer {
		return fakeregistry.Plain(fakeregistry.File(name, strings.Repeat("x", size<<10)))
	}
	open := func(ref string, keep bool, layers ...v1.Layer) imagestore.Image {
		dir := t.TempDir()
		fakeregistry.AddToLayout(dir, ref, fakeregistry.Index(fakeregistry.Image("linux/amd64", layers...)))
		image := fakeregistry.Must(oci.New(fetch.Options{}).OpenLocal(t.Context(), ref, dir, "amd64"))
		return imagestore.Image{Image: image, KeepLayers: keep}
	}
	base := layer("base", 400)
	parts, cached, err := imagestore.Build(t.Context(), fakeregistry.Cache(t, t.TempDir()), []imagestore.Image{
		open("a.test/one:1", false, base, layer("one", 100)),
		open("a.test/two:1", false, base),
		open("a.test/kept:1", true, layer("kept", 200)),
	}, imagestore.Options{})
	fakeregistry.Check(err)
	var trees []*tree.Tree
	for _, p := range parts {
		trees = append(trees, p.Tree)
	}
	m := sourcetest.Manifest()
	m.Images = cached
	var got string
	for _, image := range fakeregistry.Must(File(t.Context(), imagetest.Described(t, m, trees...))).Disk.Images {
		got += fmt.Sprintln(image.Ref, image.Size>>10, image.Shared>>10)
	}
	// Each has three documents of 4 KiB, and each layer two directories. The kept archive is a block longer than its file.
	if want := "a.test/one:1 528 408\na.test/two:1 420 408\na.test/kept:1 424 0\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}

	m.Images[1].Digest = "sha256:" + strings.Repeat("0", 64)
	_, err = File(t.Context(), imagetest.Described(t, m, trees...))
	if err == nil || !strings.Contains(err.Error(), "does not hold a.test/two:1") {
		t.Errorf("an image that is not in the store gave %v", err)
	}
}

func TestInspectBundle(t *testing.T) {
	file := sourcetest.SaveBundle(t, bundle.Index{Manifest: sourcetest.Manifest(), Packages: []string{"socat"}, FileBytes: 5, ImageBytes: 7})
	in := fakeregistry.Must(File(t.Context(), file))
	want := &Bundle{Packages: []string{"socat"}, Scripts: []string{}, FileSize: 5, ImageSize: 7}
	if in.Format != "bundle" || in.Disk != nil || in.Manifest.Name != "worker" || !reflect.DeepEqual(in.Bundle, want) {
		t.Errorf("got %+v with %+v", in, in.Bundle)
	}
}

func TestInspectNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	cut := imagetest.Described(t, sourcetest.Manifest())
	fakeregistry.Check(os.Truncate(cut, 200*mib))
	for file, want := range map[string]error{
		cut: format.ErrNotImage,
		sourcetest.Save(t, "z", make([]byte, 4*mib)):     format.ErrNotImage,
		sourcetest.Save(t, "x"+bundle.Suffix, []byte{0}): bundle.ErrNotBundle,
	} {
		if _, err := File(t.Context(), file); !errors.Is(err, want) || !strings.HasPrefix(err.Error(), file) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}
