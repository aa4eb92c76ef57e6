package scan

import (
	"archive/tar"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/builder/internal/source/sourcetest"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/manifests"
)

// goBinary compiles the module example.com/tool, which records no version of its own, as many releases do not.
func goBinary(t *testing.T) []byte {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/tool\n"), 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o644))
	build := exec.Command("go", "build", "-C", dir, "-buildvcs=false", "-ldflags", "-s -w")
	build.Env = append(os.Environ(), "GOFLAGS=-trimpath", "GOTOOLCHAIN="+runtime.Version())
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	binary, err := os.ReadFile(filepath.Join(dir, "tool"))
	check(t, err)
	return binary
}

func TestGoBinaries(t *testing.T) {
	binary, m := goBinary(t), sourcetest.Manifest()
	m.Components = []manifests.Component{
		{Name: "tool", Version: "1.2.0", Path: "/opt/a/tool"}, {Name: "packed", Version: "1.0.0", Path: "/opt/a/packed"},
	}
	m.Packages = []manifests.Package{{Name: "sudo", Version: "1"}}
	files := map[string][]byte{
		"/opt/a/tool": binary, "/opt/a/sibling": binary, "/opt/b/unversioned": binary, "/opt/a/packed": make([]byte, 1<<20),
	}
	var archive bytes.Buffer
	w, err := bundle.NewWriter(&archive, bundle.Index{Manifest: m}, time.Unix(tree.Epoch, 0))
	check(t, err)
	entries := []tree.Entry{tree.NewFile("/var/lib/containerd/snapshot/tool", 0o755, binary)}
	for name, content := range files {
		entries = append(entries, tree.NewFile(name, 0o755, content))
		check(t, w.Start(bundle.RootMembers+name[1:], 0o755, int64(len(content))))
		_, err := w.Write(content)
		check(t, err)
	}
	check(t, w.Close())
	disk := imagetest.Described(t, m, imagetest.Tree(t, entries...))

	records := []fakeosv.Record{
		{ID: "GO-1", Aliases: []string{"CVE-1", "GHSA-1"}, Affected: []fakeosv.Affected{fakeosv.Until("Go", "example.com/tool", "1.3.0")}},
		{ID: "GHSA-1", Aliases: []string{"CVE-1"}, Affected: []fakeosv.Affected{fakeosv.Until("Go", "example.com/tool", "1.3.0")}},
		{ID: "GO-2", Affected: []fakeosv.Affected{fakeosv.Until("Go", "stdlib", "")}},
		{ID: "GO-3", Affected: []fakeosv.Affected{fakeosv.Until("Go", "stdlib", "1.20.0")}},
	}
	for _, path := range []string{disk, sourcetest.Save(t, "bundle", archive.Bytes())} {
		r := scanOf(t, open(t, path), records...)
		wantFindings(t, r.Findings,
			"GO-1 example.com/tool v1.2.0>v1.3.0 [/opt/a/sibling /opt/a/tool]",
			"GO-2 stdlib "+strings.Replace(runtime.Version(), "go", "v", 1)+"> [/opt/a/sibling /opt/a/tool /opt/b/unversioned]",
		)
		wantNotScanned(t, r.NotScanned, "no record for Debian:13", "packed (")
	}

	// A manifest cannot show its binaries, which does not fix them.
	c, err := newScanner(t, append(records, fakeosv.Debian("A", "sudo", ""))...).Compare(t.Context(), open(t, disk), manifestOf(t, m.Packages...))
	check(t, err)
	wantFindings(t, c.Fixed)
	wantFindings(t, c.Open, "A sudo 1> [sudo]")
}

func TestAReplacedComponentIsNotFixed(t *testing.T) {
	binary := goBinary(t)
	diskWith := func(version string, content []byte) *source.File {
		m := sourcetest.Manifest()
		m.Components = []manifests.Component{{Name: "tools", Version: version, Path: "/opt/tool"}}
		return open(t, imagetest.Described(t, m, imagetest.Tree(t, tree.NewFile("/opt/tool", 0o755, content))))
	}
	s := newScanner(t, fakeosv.Record{ID: "GO-1", Affected: []fakeosv.Affected{fakeosv.Until("Go", "example.com/tool", "1.3.0")}})
	from := diskWith("1.2.0", binary)
	for _, content := range [][]byte{binary, []byte("packed")} {
		c, err := s.Compare(t.Context(), from, diskWith(manifests.VersionUnknown, content))
		check(t, err)
		wantFindings(t, c.Fixed)
		wantNotScanned(t, c.NotScanned, "tools (")
	}
	c, err := s.Compare(t.Context(), from, diskWith("1.3.0", binary))
	check(t, err)
	wantFindings(t, c.Fixed, "GO-1 example.com/tool v1.2.0>v1.3.0 [/opt/tool]")
}

// A bundle has the CNI plugins in this way.
func TestAComponentThatIsAHardLinkInABundle(t *testing.T) {
	binary, m := goBinary(t), sourcetest.Manifest()
	m.Components = []manifests.Component{{Name: "tool", Version: "1.2.0", Path: "/usr/tool"}}
	var archive bytes.Buffer
	w, err := bundle.NewWriter(&archive, bundle.Index{Manifest: m}, time.Unix(tree.Epoch, 0))
	check(t, err)
	check(t, w.Start(bundle.RootMembers+"opt/tool", 0o755, int64(len(binary))))
	_, err = w.Write(binary)
	check(t, err)
	check(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: bundle.RootMembers + "usr/tool", Linkname: bundle.RootMembers + "opt/tool"}))
	check(t, w.Close())
	r := scanOf(t, open(t, sourcetest.Save(t, "bundle", archive.Bytes())),
		fakeosv.Record{ID: "GO-1", Affected: []fakeosv.Affected{fakeosv.Until("Go", "example.com/tool", "1.3.0")}})
	wantFindings(t, r.Findings, "GO-1 example.com/tool v1.2.0>v1.3.0 [/usr/tool]")
}
