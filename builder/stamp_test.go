package builder

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/cache"
)

func TestStampIsNotForAParallelBuildsFile(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := cache.Open(t.TempDir())
	must(err)
	defer c.Close()
	s, path := newStamps(c), filepath.Join(t.TempDir(), "node.raw")
	write := func() *os.File {
		f, err := atomicfile.Create(path)
		must(err)
		t.Cleanup(f.Discard)
		must(atomicfile.Commit(f))
		return f.File
	}
	ours, theirs := write(), write()
	s.note(&output{File: File{Path: path}, inputs: "ours", sha256: "our digest"}, ours)
	if _, current := s.untouched(path, "ours"); current {
		t.Error("the other build's file counts as made from this one's inputs")
	}
	s.note(&output{File: File{Path: path}, inputs: "theirs", sha256: "their digest"}, theirs)
	if st, current := s.untouched(path, "theirs"); !current || st.SHA256 != "their digest" {
		t.Error("a file that was just written is not current")
	}
}
