package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Policy says what Prune removes, beside what killed builds left. A zero field removes nothing.
type Policy struct {
	All bool
	// UnusedSince removes the entries whose last use was before it.
	UnusedSince time.Time
	// MaxSize removes entries, from the least recently used, until the rest fit. Temporary directories do not count.
	MaxSize int64
	// DryRun only reports.
	DryRun bool
}

// Pruned is the outcome of Prune.
type Pruned struct {
	// Kept entries that are InUse would have been removed otherwise.
	Removed, Kept []Entry
}

// Prune removes entries from the cache in dir. It does not wait for running builds, and leaves them all that they use.
// It writes nothing, and so works on a full disk.
func Prune(ctx context.Context, dir string, p Policy) (Pruned, error) {
	var out Pruned
	contents, err := Survey(dir)
	if err != nil {
		return out, err
	}
	var size int64
	for _, e := range contents.Entries {
		if e.Subdir != Temporary {
			size += e.Size
		}
	}
	for _, e := range contents.Entries {
		if ctx.Err() != nil {
			return out, context.Cause(ctx)
		}
		unwanted := e.Subdir == Temporary || p.All || e.LastUsed.Before(p.UnusedSince) || p.MaxSize > 0 && size > p.MaxSize
		gone := unwanted && !e.InUse
		if gone && !p.DryRun {
			if gone, err = remove(&e); err != nil {
				return out, err
			}
		}
		if !gone {
			e.InUse = e.InUse && unwanted
			out.Kept = append(out.Kept, e)
			continue
		}
		out.Removed = append(out.Removed, e)
		if e.Subdir != Temporary {
			size -= e.Size
		}
	}
	return out, nil
}

// remove looks again, under a lock, at whether the entry is in use.
func remove(e *Entry) (gone bool, err error) {
	root := filepath.Dir(filepath.Dir(e.Path))
	gate, how := root, removeEntry
	if e.Subdir == Temporary {
		gate, how = filepath.Dir(e.Path), removeTemporary
	}
	err = withLockedDir(gate, func() error {
		running, err := runningBuilds(root)
		if err != nil {
			return err
		}
		gone, err = how(e, running)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil // another Prune came first
	}
	return gone, err
}

func withLockedDir(dir string, do func() error) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return withFlock(f, unix.LOCK_EX, do)
}

func (e *Entry) name() string { return filepath.Join(e.Subdir, filepath.Base(e.Path)) }

// removeEntry needs no temporary name: a tree that has lost a file counts as absent.
func removeEntry(e *Entry, running builds) (bool, error) {
	info, err := os.Lstat(e.Path)
	if err != nil {
		return false, err
	}
	// A build may also have come and gone since the survey.
	e.InUse = running.used[e.name()] || !info.ModTime().Equal(e.LastUsed)
	if e.InUse {
		return false, nil
	}
	return true, os.RemoveAll(e.Path)
}

// removeTemporary keeps a directory whose files belong to subordinate ids. Only a sandbox can remove those.
func removeTemporary(e *Entry, running builds) (bool, error) {
	e.InUse = running.used[e.name()]
	return !e.InUse && os.RemoveAll(e.Path) == nil, nil
}
