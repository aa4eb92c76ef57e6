package apt

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
)

// plainDeb returns a package whose two archives are not compressed, and are the same.
func plainDeb(control string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	_ = w.WriteHeader(&tar.Header{Name: "./control", Size: int64(len(control))})
	_, _ = io.WriteString(w, control)
	_ = w.Close()
	const member = "%-48s%-10d`\n%s"
	return fmt.Appendf(nil, arMagic+member+member, "control.tar", archive.Len(), &archive, "data.tar", archive.Len(), &archive)
}

func openBytes(t *testing.T, data []byte) (*Deb, error) {
	file := filepath.Join(t.TempDir(), "a.deb")
	if err := os.WriteFile(file, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return OpenDeb(file)
}

func TestDebLimits(t *testing.T) {
	if _, err := openBytes(t, plainDeb("Package: a\n"+strings.Repeat(" ", maxControl))); err == nil || !strings.Contains(err.Error(), "larger than 4 MiB") {
		t.Errorf("with a huge control file: %v", err)
	}
	d, err := OpenDeb(fakeapt.Package{Name: "app", Version: "1", Files: map[string]string{"f": strings.Repeat("x", 2<<20)}}.Build(t, t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := d.copyData(t.Context(), io.Discard, 1<<20); err == nil || !strings.Contains(err.Error(), "more than 1 MiB") {
		t.Errorf("with too much data: %v", err)
	}
}

func FuzzOpenDeb(f *testing.F) {
	f.Add(plainDeb("Package: a\nVersion: 1\nDepends: b (>= 1) | c,\n d\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := openBytes(t, data)
		if err != nil {
			return
		}
		if d.Package == "" || d.Size() < 0 {
			t.Errorf("opened %+v", d)
		}
		_ = d.Files(func(*tar.Header, io.Reader) error { return nil })
	})
}
