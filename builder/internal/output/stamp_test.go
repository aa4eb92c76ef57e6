package output

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/cache"
)

func TestStampIsNotForAParallelBuildsFile(t *testing.T) {
	c, err := cache.Open(t.TempDir())
	check(t, err)
	defer c.Close()
	s, path := newStamps(c), filepath.Join(t.TempDir(), "node.raw")
	write := func() *os.File {
		f, err := atomicfile.Create(path)
		check(t, err)
		t.Cleanup(f.Discard)
		check(t, atomicfile.Commit(f))
		return f.File
	}
	ours, theirs := write(), write()
	s.save(&entry{File: File{Path: path}, inputs: "ours", sha256: "our digest"}, ours)
	if _, current := s.current(path, "ours"); current {
		t.Error("the other build's file counts as made from this one's inputs")
	}
	s.save(&entry{File: File{Path: path}, inputs: "theirs", sha256: "their digest"}, theirs)
	if st, current := s.current(path, "theirs"); !current || st.SHA256 != "their digest" {
		t.Error("a file that was just written is not current")
	}
}
