package tree

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/limit"
)

// zipOf returns an archive of members that claim sizes, whatever they hold.
func zipOf(t testing.TB, headers ...zip.FileHeader) *bytes.Reader {
	var buf bytes.Buffer
	w := zip.NewWriter(&buf)
	for _, h := range headers {
		if _, err := w.CreateRaw(&h); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return bytes.NewReader(buf.Bytes())
}

func TestLimits(t *testing.T) {
	deep := strings.Repeat(strings.Repeat("d", 99)+"/", 30)
	fromTar := func(used budget, headers ...tar.Header) error {
		b := NewBuilder()
		b.budget = used
		return b.AddTar(t.Context(), archive(t, headers...))
	}
	fromZip := func(headers ...zip.FileHeader) error {
		r := zipOf(t, headers...)
		return NewBuilder().AddZip(t.Context(), r, r.Size())
	}
	xattr := map[string]string{paxXattr + "user.a": strings.Repeat("v", 100)}
	_, tooLarge := (&Entry{Type: File, Size: maxReadAll + 1}).ReadAll()
	for name, c := range map[string][2]error{
		"the longest path": {nil, fromTar(budget{}, tar.Header{Name: deep + deep[:1000] + strings.Repeat("f", 94)})},
		"a byte more":      {errPath, fromTar(budget{}, tar.Header{Name: deep + deep[:1000] + strings.Repeat("f", 95)})},
		"depth through symlinks": {errPath, fromTar(budget{}, tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: deep},
			tar.Header{Name: "l/" + deep + "f"})},
		"the last entry":            {nil, fromTar(budget{entries: limit.Entries - 2}, tar.Header{Name: "a/f"})},
		"implied directories count": {limit.ErrEntries, fromTar(budget{entries: limit.Entries - 2}, tar.Header{Name: "a/b/f"})},
		"xattrs count":              {errText, fromTar(budget{text: maxText - 100}, tar.Header{Name: "f", PAXRecords: xattr})},
		"replaced files count": {limit.ErrContent,
			fromTar(budget{content: limit.Content - 1}, tar.Header{Name: "f"}, tar.Header{Name: "f"})},
		"a zip's sizes": {limit.ErrContent, fromZip(zip.FileHeader{Name: "a", UncompressedSize64: limit.Content},
			zip.FileHeader{Name: "b", UncompressedSize64: 1})},
	} {
		if !errors.Is(c[1], c[0]) {
			t.Errorf("%s: got %.200v, want %v", name, c[1], c[0])
		}
	}
	for want, err := range map[string]error{
		"overlaps": fromZip(zip.FileHeader{Name: "a", CompressedSize64: 150},
			zip.FileHeader{Name: "b", CompressedSize64: 150}),
		"larger than 512 MiB": tooLarge,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// fuzzArchive requires that whatever add accepts is a well-formed tree.
func fuzzArchive(f *testing.F, seed *bytes.Reader, add func(*testing.T, *Builder, *bytes.Reader) error) {
	whole, _ := io.ReadAll(seed)
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Fuzz(func(t *testing.T, data []byte) {
		b := NewBuilder()
		b.budget.content = limit.Content - 1<<20 // this builder holds it in memory
		if add(t, b, bytes.NewReader(data)) != nil {
			return
		}
		directories := map[string]bool{"/": true}
		for _, e := range b.Tree().Entries {
			if e.Path != path.Clean("/"+e.Path) || len(e.Path) > maxPath || !directories[path.Dir(e.Path)] {
				t.Fatalf("%q is not a clean path in a directory of the tree", e.Path)
			}
			directories[e.Path] = e.Type == Dir
			if content, err := e.ReadAll(); e.Type == File && (err != nil || sha256.Sum256(content) != e.SHA256) {
				t.Fatalf("%q does not have its digest: %v", e.Path, err)
			}
		}
	})
}

func FuzzTar(f *testing.F) {
	seed := archive(f, tar.Header{Name: "d/f", PAXRecords: map[string]string{paxXattr + "user.a": "v"}},
		tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "../d"},
		tar.Header{Name: "l/h", Typeflag: tar.TypeLink, Linkname: "d/f"},
		tar.Header{Name: "d", Typeflag: tar.TypeDir}, tar.Header{Name: "c", Typeflag: tar.TypeChar})
	fuzzArchive(f, seed, func(t *testing.T, b *Builder, r *bytes.Reader) error { return b.AddTar(t.Context(), r) })
}

func FuzzZip(f *testing.F) {
	seed := zipOf(f, zip.FileHeader{Name: "d/"}, zip.FileHeader{Name: "d/../e/f"})
	fuzzArchive(f, seed, func(t *testing.T, b *Builder, r *bytes.Reader) error { return b.AddZip(t.Context(), r, r.Size()) })
}
