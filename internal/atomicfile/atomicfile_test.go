package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestNothingIsReplacedUnlessAllCanBe(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "first"), filepath.Join(dir, "second")
	if err := Write(first, []byte("old"), 0o640); err != nil {
		t.Fatal(err)
	}
	commit := func() error {
		var files []*Pending
		for _, path := range []string{first, second} {
			p, err := Create(path)
			if err != nil {
				t.Fatal(err)
			}
			defer p.Discard()
			if _, err := p.WriteString("new"); err != nil {
				t.Fatal(err)
			}
			files = append(files, p)
		}
		return Commit(files...)
	}
	check := func(want string) {
		t.Helper()
		got, _ := os.ReadFile(first)
		if names, _ := os.ReadDir(dir); string(got) != want || len(names) != 2 {
			t.Errorf("first holds %q, want %q; the directory holds %v", got, want, names)
		}
	}
	if err := os.Mkdir(second, 0o755); err != nil {
		t.Fatal(err)
	}
	if commit() == nil {
		t.Error("replaced a directory")
	}
	check("old")
	if err := os.Remove(second); err != nil {
		t.Fatal(err)
	}
	if err := commit(); err != nil {
		t.Error(err)
	}
	check("new")
}
