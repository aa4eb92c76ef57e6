package agentfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestOrder(t *testing.T) {
	place := func(content string) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
		return path
	}
	named, self, alone := place("named"), filepath.Dir(place("beside"))+"/nodebake", t.TempDir()+"/nodebake"
	onPath := filepath.Dir(place("on PATH"))
	t.Chdir(onPath)
	for _, c := range []struct {
		path, embedded, self, search, want string
		err                                error
	}{
		{named, "embedded", self, onPath, "named", nil},
		{named + "-absent", "embedded", self, onPath, "", fs.ErrNotExist},
		{"", "embedded", self, onPath, "embedded", nil},
		{"", "", self, onPath, "beside", nil},
		{"", "", alone, onPath, "on PATH", nil},
		{"", "", alone, ".", "", ErrNotFound},
	} {
		t.Setenv("PATH", c.search)
		if got, err := read(c.path, c.embedded, c.self); string(got) != c.want || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestTheRepositoryHoldsNoAgent(t *testing.T) {
	if embedded != "" {
		t.Errorf("the file carried has %d bytes, and must be empty", len(embedded))
	}
}
