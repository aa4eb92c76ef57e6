package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/nodebake/nodebake/internal/limit"
)

// plainBundle returns an index and then members without content, not yet compressed.
func plainBundle(t testing.TB, members ...tar.Header) []byte {
	const index = `{"apiVersion": "nodebake/v1", "kind": "` + Kind + `", "manifest": {}}`
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	err := w.WriteHeader(&tar.Header{Name: IndexMember, Size: int64(len(index))})
	_, _ = io.WriteString(w, index)
	for _, h := range members {
		err = errors.Join(err, w.WriteHeader(&h))
	}
	if err != nil {
		t.Fatal(err)
	}
	_ = w.Close() // a member that claims a size leaves the archive without its end
	return buf.Bytes()
}

func open(t *testing.T, plain []byte) (*Reader, error) {
	return NewReader(t.Context(), bytes.NewReader(zstd.EncodeTo(nil, plain)))
}

func TestLimits(t *testing.T) {
	two := plainBundle(t, tar.Header{Name: "root/a"}, tar.Header{Name: "root/b"})
	for want, c := range map[error]struct {
		plain  []byte
		before int64
	}{
		io.EOF:           {two, limit.Entries - 2},
		limit.ErrEntries: {two, limit.Entries - 1},
		limit.ErrContent: {plainBundle(t, tar.Header{Name: "root/a", Size: limit.Content + 1}), 0},
		errTrailingData:  {append(two, make([]byte, maxPadding)...), 0},
	} {
		r, err := open(t, c.plain)
		if err != nil {
			t.Fatal(err)
		}
		for r.entries = c.before; err == nil; {
			_, err = r.Next()
		}
		r.Close()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// No member that the reader gives out leads out of the directory that it is unpacked in.
func FuzzReader(f *testing.F) {
	f.Add(plainBundle(f, tar.Header{Name: "root/a"}, tar.Header{Name: "root/b", Typeflag: tar.TypeLink, Linkname: "root/a"},
		tar.Header{Name: "root/../../c"}))
	f.Fuzz(func(t *testing.T, plain []byte) {
		r, err := open(t, plain)
		if err != nil {
			return
		}
		defer r.Close()
		for h, err := r.Next(); err == nil; h, err = r.Next() {
			if strings.HasPrefix(h.Name, "/") || strings.Contains("/"+h.Name+"/", "/../") ||
				h.Typeflag == tar.TypeLink && strings.Contains(h.Linkname, "/../") {
				t.Errorf("got %q, linked to %q", h.Name, h.Linkname)
			}
		}
	})
}
