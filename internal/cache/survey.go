package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

var digestName = lazyregexp.New(`^(sha[0-9]+-)?[0-9a-f]{40,128}$`)

// Entry is one thing in the cache, which is kept or removed whole.
type Entry struct {
	Subdir, Path string
	// Size is the space that it takes on the disk.
	Size     int64
	LastUsed time.Time
	InUse    bool
}

// Contents is what a cache holds.
type Contents struct {
	// Entries start with the one that was used longest ago.
	Entries []Entry
	// Builds counts those that are running.
	Builds int
}

// ErrNotACache is the error for a directory that holds other things and no cache.
var ErrNotACache = errors.New("it is not a nodebake cache")

// Exists reports whether a build has used dir as its cache. It goes by the directories that nobody deletes to free space.
func Exists(dir string) bool {
	return !slices.ContainsFunc([]string{Partial, Locks, Temporary}, func(sub string) bool {
		info, err := os.Lstat(filepath.Join(dir, layout, sub))
		return err != nil || !info.IsDir()
	})
}

// Survey lists the cache in dir without changing it. It leaves out whatever nodebake did not put there.
// A directory that is missing or empty is an empty cache.
func Survey(dir string) (Contents, error) {
	var c Contents
	top, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return c, err
	}
	root := filepath.Join(dir, layout)
	if _, err := os.Lstat(filepath.Join(root, Temporary)); errors.Is(err, fs.ErrPermission) {
		return c, fmt.Errorf("%w; a cache is private to its owner", err)
	}
	if !Exists(dir) {
		// A file system of its own starts with lost+found.
		if slices.ContainsFunc(top, func(e fs.DirEntry) bool { return e.Name() != "lost+found" }) {
			return c, ErrNotACache
		}
		return c, nil
	}
	if err := c.addEntries(root); err != nil {
		return c, err
	}
	slices.SortStableFunc(c.Entries, func(a, b Entry) int { return a.LastUsed.Compare(b.LastUsed) })
	return c, nil
}

func (c *Contents) addEntries(root string) error {
	running, err := runningBuilds(root)
	if err != nil {
		return err
	}
	c.Builds = running.count
	for _, subdir := range []string{Blobs, Trees, Partial, Spare, Aliases, Stamps, Locks, Temporary} {
		names, err := os.ReadDir(filepath.Join(root, subdir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		ours := digestName
		if subdir == Temporary {
			ours = scratchName
		}
		for _, name := range names {
			info, err := name.Info()
			if err != nil || !ours.MatchString(name.Name()) {
				continue
			}
			entry := filepath.Join(subdir, name.Name())
			path := filepath.Join(root, entry)
			c.Entries = append(c.Entries, Entry{
				Subdir: subdir, Path: path, Size: diskUsage(path), LastUsed: info.ModTime(), InUse: running.used[entry],
			})
		}
	}
	return nil
}

// diskUsage skips what it cannot read, and what goes away meanwhile.
func diskUsage(path string) (size int64) {
	_ = filepath.WalkDir(path, func(name string, _ fs.DirEntry, _ error) error {
		var st syscall.Stat_t
		if syscall.Lstat(name, &st) == nil {
			size += st.Blocks * 512
		}
		return nil
	})
	return size
}
