package tree

import (
	"fmt"

	"github.com/nodebake/nodebake/internal/limit"
)

const (
	// maxPath is Linux's. It also bounds how deep folders nest.
	maxPath = 4095
	// maxText bounds the memory that one tree's paths, targets and xattrs take.
	maxText = 1 << 30
	// maxReadAll is the size of the largest file that is read into memory.
	maxReadAll = 512 << 20
)

var (
	errPath = fmt.Errorf("the path is longer than %d bytes", maxPath)
	errText = fmt.Errorf("its paths, link targets and xattrs take more than %d GiB, which is the limit", maxText>>30)
)

// spent is what a builder has been given, whether or not it was replaced later.
type spent struct{ entries, text, content int64 }

func (s *spent) note(e *Entry) {
	s.entries++
	s.text += int64(len(e.Path) + len(e.Target))
	for _, x := range e.Xattrs {
		const overhead = 40 // of an Xattr
		s.text += int64(overhead + len(x.Name) + len(x.Value))
	}
}

func (s *spent) check() error {
	switch {
	case s.entries > limit.Entries:
		return limit.ErrEntries
	case s.text > maxText:
		return errText
	}
	return nil
}

// reserve takes the size that an archive gives for a member, before any of it is read: a sparse one costs its archive nothing.
func (s *spent) reserve(name string, size uint64) error {
	if size > uint64(limit.Content-s.content) {
		return fmt.Errorf("at the archive entry %q: %w", name, limit.ErrContent)
	}
	s.content += int64(size)
	return nil
}
