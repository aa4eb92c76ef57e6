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
		path, carried, self, search, want string
		err                               error
	}{
		{named, "carried", self, onPath, "named", nil},
		{named + "-absent", "carried", self, onPath, "", fs.ErrNotExist},
		{"", "carried", self, onPath, "carried", nil},
		{"", "", self, onPath, "beside", nil},
		{"", "", alone, onPath, "on PATH", nil},
		{"", "", alone, ".", "", ErrNotFound},
	} {
		t.Setenv("PATH", c.search)
		if got, err := read(c.path, c.carried, c.self); string(got) != c.want || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestTheRepositoryHoldsNoAgent(t *testing.T) {
	if carried != "" {
		t.Errorf("the file carried has %d bytes, and must be empty", len(carried))
	}
}
