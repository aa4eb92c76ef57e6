package decompress

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"testing"

	"github.com/nodebake/nodebake/internal/limit"
)

func compress(t testing.TB, tool string, data []byte) []byte {
	cmd := exec.CommandContext(t.Context(), tool, "-1c")
	cmd.Stdin = bytes.NewReader(data)
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(tool, err)
	}
	return out
}

func TestExpansionIsBounded(t *testing.T) {
	zeros := make([]byte, 2<<20)
	for _, c := range []struct {
		tool   string
		before int64 // as if so much had been read already
		want   error
	}{
		{"zstd", 0, nil}, {"zstd", freeBytes, errBomb}, {"xz", freeBytes, errBomb},
		{"gzip", freeBytes, nil}, {"gzip", limit.Content, limit.ErrContent},
	} {
		r, err := NewReader(bytes.NewReader(compress(t, c.tool, zeros)))
		if err != nil {
			t.Fatal(err)
		}
		r.(*guard).out = c.before
		if _, err := io.Copy(io.Discard, r); !errors.Is(errors.Join(err, r.Close()), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// A stream is passed through as it is, or else starts like one of the formats.
func FuzzReader(f *testing.F) {
	f.Add([]byte("plain"))
	for _, tool := range []string{"gzip", "zstd", "xz"} {
		f.Add(compress(f, tool, []byte("some text, and some text")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := NewReader(bytes.NewReader(data))
		if err != nil {
			return
		}
		defer r.Close()
		const most = 1 << 20
		got, err := io.ReadAll(io.LimitReader(r, most))
		plain := len(data) > 0 && len(data) < most && bytes.IndexByte([]byte("\x1f\xfdB"), data[0]) < 0 && !isZstd(data)
		if plain && (err != nil || !bytes.Equal(got, data)) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
