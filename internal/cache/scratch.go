package cache

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

const scratchPrefix = "build-"

// scratchName matches the directories that builds make. Anything else beside them is not ours to remove.
var scratchName = lazyregexp.New(`^` + scratchPrefix + `[0-9]+$`)

// scratch is one build's temporary directory. Its flock says that the build is alive.
type scratch struct {
	dir       string
	held      *os.File
	leftovers []string
}

func newScratch(parent string) (*scratch, error) {
	// Holding the parent keeps a sweep from taking a directory that is made but not yet locked.
	guard, err := os.Open(parent)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	if err := unix.Flock(int(guard.Fd()), unix.LOCK_EX); err != nil {
		return nil, err
	}
	leftovers := sweep(parent)
	dir, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	held, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(held.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, held.Close())
	}
	return &scratch{dir: dir, held: held, leftovers: leftovers}, nil
}

// sweep removes the directories of dead builds. It returns those that it cannot remove.
func sweep(parent string) (leftovers []string) {
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		if !scratchName.MatchString(e.Name()) {
			continue
		}
		f, err := os.Open(filepath.Join(parent, e.Name()))
		if err != nil {
			continue
		}
		if dead, _ := tryLock(f); dead && os.RemoveAll(f.Name()) != nil {
			leftovers = append(leftovers, f.Name())
		}
		_ = f.Close()
	}
	return leftovers
}

func (s *scratch) close() error {
	return errors.Join(os.RemoveAll(s.dir), s.held.Close())
}
