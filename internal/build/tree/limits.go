package tree

import (
	"fmt"

	"github.com/nodebake/nodebake/internal/limit"
)

const (
	// maxPath is Linux's. It also bounds how deep directories nest.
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

// budget counts what a builder has been given against the limits, including what was replaced later.
type budget struct{ entries, text, content int64 }

func (b *budget) count(e *Entry) {
	b.entries++
	b.text += int64(len(e.Path) + len(e.Target))
	for _, x := range e.Xattrs {
		const overhead = 40 // of an Xattr
		b.text += int64(overhead + len(x.Name) + len(x.Value))
	}
}

func (b *budget) check() error {
	switch {
	case b.entries > limit.Entries:
		return limit.ErrEntries
	case b.text > maxText:
		return errText
	}
	return nil
}

// reserve counts the size that an archive gives for a member before any of it is read, since a sparse one takes no space in the archive.
func (b *budget) reserve(name string, size uint64) error {
	if size > uint64(limit.Content-b.content) {
		return fmt.Errorf("at the archive entry %q: %w", name, limit.ErrContent)
	}
	b.content += int64(size)
	return nil
}
