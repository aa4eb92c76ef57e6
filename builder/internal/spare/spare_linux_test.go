package spare

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPatchingGivesWhatAnEmptyFileWould(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	f, err := os.Create(filepath.Join(t.TempDir(), "disk"))
	check(t, err)
	defer f.Close()
	var old []byte
	for round := range 50 {
		want := make([]byte, 1<<20+random.IntN(1<<20))
		p, err := NewPatcher(f, int64(len(want)))
		check(t, err)
		for range random.IntN(60) {
			at := random.IntN(len(want))
			data := make([]byte, random.IntN(min(len(want)-at, 1<<random.IntN(20))+1))
			_, _ = source.Read(data)
			if at < len(old) && random.IntN(3) > 0 {
				copy(data[random.IntN(len(data)+1)*random.IntN(2):], old[at:])
			}
			copy(want[at:], data)
			_, err := p.WriteAt(data, int64(at))
			check(t, err)
		}
		check(t, p.Finish(t.Context()))
		if old, err = os.ReadFile(f.Name()); err != nil || !bytes.Equal(old, want) {
			t.Fatalf("round %d: the content differs (%v)", round, err)
		}
	}
}

func TestOnlyAnUnusedSpareIsTaken(t *testing.T) {
	dir := t.TempDir()
	c, err := cache.Open(dir)
	check(t, err)
	defer c.Close()
	output := filepath.Join(dir, "node.raw")
	spare, _ := pathFor(c, output)
	for name, use := range map[string]func(){
		"unused": nil,
		"linked": func() { check(t, os.Link(spare, filepath.Join(dir, "kept.raw"))) },
		"open": func() {
			f, err := os.Open(spare)
			check(t, err)
			t.Cleanup(func() { _ = f.Close() })
		},
		"a symlink": func() {
			check(t, os.Rename(spare, output))
			check(t, os.Symlink(output, spare))
		},
	} {
		check(t, os.MkdirAll(filepath.Dir(spare), 0o700))
		check(t, os.WriteFile(spare, []byte("old"), 0o600))
		if use != nil {
			use()
		}
		f := Take(c, output)
		_ = f.Close()
		if (f != nil) != (use == nil) || Take(c, output) != nil {
			t.Errorf("%s: taken is %t", name, f != nil)
		}
	}
}
