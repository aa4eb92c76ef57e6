package apt

import (
	"archive/tar"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
)

func TestExpand(t *testing.T) {
	dir := t.TempDir()
	content := strings.Repeat("text ", 10000)
	d, err := OpenDeb(fakeapt.Package{Name: "app", Version: "1", Fields: "Depends: a,\n b", Files: map[string]string{"etc/app": content}}.Build(t, dir))
	if err != nil || d.Depends != "a, b" {
		t.Fatalf("got %+v, %v", d, err)
	}
	plain, err := d.Expand(t.Context(), filepath.Join(dir, "plain.deb"))
	if err != nil || plain.Size() < int64(len(content)) {
		t.Fatalf("got %+v, %v", plain, err)
	}
	if out, err := exec.Command("dpkg-deb", "--contents", plain.Path).CombinedOutput(); err != nil || !strings.Contains(string(out), "./etc/app") {
		t.Errorf("dpkg-deb on the copy: %v\n%s", err, out)
	}
	var read []byte
	err = plain.Files(func(h *tar.Header, r io.Reader) (err error) {
		if h.Name == "./etc/app" {
			read, err = io.ReadAll(r)
		}
		return err
	})
	if err != nil || string(read) != content {
		t.Errorf("read %d bytes, %v", len(read), err)
	}

	whole, _ := os.ReadFile(d.Path)
	for _, size := range []int{0, 7, 70, 200} {
		if err := os.WriteFile(d.Path, whole[:size], 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := OpenDeb(d.Path)
		wantError(t, err, "not a Debian package")
	}
}

func TestWaves(t *testing.T) {
	var debs []*Deb
	for _, c := range []Control{
		{Package: "app", PreDepends: "interpreter (>= 3)"},
		{Package: "awk-impl", Provides: "awk"},
		{Package: "core", Essential: "yes", PreDepends: "awk", Depends: "libc:any"},
		{Package: "a-vendors-awk", Provides: "awk"},
		{Package: "a-vendors-agent", Depends: "plugin"},
		{Package: "a-vendors-libc", Provides: "libc"},
		{Package: "init", Depends: "tool"},
		{Package: "interpreter", Version: "3", Depends: "libx"},
		{Package: "libx", Depends: "interpreter"},
		{Package: "plugin", Depends: "app"},
		{Package: "tool", Depends: "absent | placeholder, libc"},
	} {
		debs = append(debs, &Deb{Control: c})
	}
	var got string
	slices.SortFunc(debs, func(a, b *Deb) int { return strings.Compare(a.Package, b.Package) })
	isVendor := func(d *Deb) bool { return strings.HasPrefix(d.Package, "a-vendors-") }
	stages := Stages(debs, isVendor, (*Deb).IsEssential, func(d *Deb) bool { return d.Package == "init" }, func(d *Deb) bool { return !isVendor(d) }, isVendor)
	essential, rest, added, vendors := stages[0], stages[1], stages[2], stages[3]
	for _, wave := range slices.Concat([][]*Deb{essential, rest}, Waves(added, slices.Concat(essential, rest)), [][]*Deb{vendors}) {
		for _, d := range wave {
			got += d.Package + " "
		}
		got += "| "
	}
	if want := "a-vendors-libc awk-impl core | init tool | interpreter libx | app plugin | a-vendors-agent a-vendors-awk | "; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
