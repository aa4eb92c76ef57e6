package tree

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
)

func TestTreeThatUsesAnothersData(t *testing.T) {
	dir, content := t.TempDir(), holeyContent()
	var warnings strings.Builder
	open := func() *cache.Cache {
		c, err := cache.Open(dir)
		noError(t, err)
		t.Cleanup(func() { _ = c.Close() })
		c.SetLog(slog.New(slog.NewTextHandler(&warnings, nil)))
		return c
	}
	var source *Entry
	check := func(when string, wantHit bool, wantWarning string) {
		t.Helper()
		c := open()
		warnings.Reset()
		got, hit, err := Cached(t.Context(), c, "user", func(b *Builder) error {
			source, _ = cachedFile(t, c, "source", content)
			return b.Add(*source)
		})
		noError(t, err)
		read, err := got.Entries[1].ReadAll()
		if err != nil || hit != wantHit || !bytes.Equal(read, content) {
			t.Errorf("%s: hit is %t, want %t; the content is right: %t (%v)", when, hit, wantHit, bytes.Equal(read, content), err)
		}
		if got := warnings.String(); !strings.Contains(got, wantWarning) || wantWarning == "" && got != "" {
			t.Errorf("%s: the warnings are %q, want %q", when, got, wantWarning)
		}
	}
	check("at first", false, "")
	if own, err := os.Stat(open().Path(cache.Trees, Name("user"), dataFile)); err != nil || own.Size() != 0 {
		t.Errorf("the tree has a copy of the data: %v, %v", own, err)
	}
	check("again", true, "")

	flipBit(t, source.Data.File, 5)
	check("with a corrupt source", false, "checksum")

	noError(t, os.RemoveAll(filepath.Dir(source.Data.File)))
	check("with the source pruned", false, "")

	noError(t, os.RemoveAll(filepath.Dir(source.Data.File)))
	content = bytes.Repeat([]byte("x"), len(content))
	cachedFile(t, open(), "source", content)
	check("with the source made again in another way", false, "")

	moved := filepath.Join(t.TempDir(), "moved")
	noError(t, os.Rename(dir, moved))
	dir = moved
	check("in a cache that has moved", true, "")
}

func TestCachedTreeCannotUseTemporaryData(t *testing.T) {
	c := tempCache(t)
	temporary, err := Temporary(c, func(b *Builder) error { return b.AddFile(Entry{Path: "/f"}, strings.NewReader("x")) })
	noError(t, err)
	if _, _, err := Cached(t.Context(), c, "key", func(b *Builder) error { return b.Graft(temporary) }); err == nil {
		t.Error("it was stored")
	}
}
