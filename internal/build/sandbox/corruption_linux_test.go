package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

func TestCorruptDataIsNotLoaded(t *testing.T) {
	c, err := cache.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	files, err := tree.Temporary(c, func(b *tree.Builder) error {
		return b.AddFile(tree.Entry{Path: "/f"}, strings.NewReader("right"))
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(files.Entries[1].Data.File, []byte("wrong"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Start(t.Context(), c, files.Entries, Options{})
	if err == nil {
		s.Close()
	}
	if !cache.IsCorrupt(err) {
		t.Errorf("got %v, want an error that a build recognises as corruption", err)
	}
}
