package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// usesFile lists, in a build's temporary directory, the entries that the build has asked for.
const usesFile = "uses"

// uses keeps Prune away from a build's entries.
//
// A build adds an entry to its list before it looks for it. Prune reads the
// lists and removes one entry while it holds the gate alone. So either Prune
// sees the name, or the build finds the entry gone and makes it again.
type uses struct {
	mu    sync.Mutex
	gate  *os.File
	list  string
	noted map[string]bool
}

// Use returns the path of an entry, which need not exist, and keeps Prune from removing it until Close.
func (c *Cache) Use(subdir, name string) (string, error) {
	if err := c.uses.note(filepath.Join(subdir, name)); err != nil {
		return "", err
	}
	path, now := c.Path(subdir, name), time.Now()
	_ = os.Chtimes(path, now, now) // its last use
	return path, nil
}

func (u *uses) note(entry string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.noted[entry] {
		return nil
	}
	err := withFlock(u.gate, unix.LOCK_SH, func() error {
		f, err := os.OpenFile(u.list, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		// The newline comes first, so that a name that a full disk cut short spoils no other.
		_, err = f.WriteString("\n" + entry)
		return errors.Join(err, f.Close())
	})
	u.noted[entry] = err == nil
	return err
}

// withFlock calls do with a flock on f. It is for locks that are only ever held briefly.
func withFlock(f *os.File, how int, do func() error) error {
	err := unix.Flock(int(f.Fd()), how)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err != nil {
		return &os.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	return errors.Join(do(), unix.Flock(int(f.Fd()), unix.LOCK_UN))
}

// builds are the builds that have a cache open.
type builds struct {
	count int
	// used holds their temporary directories and all that they have asked for.
	used map[string]bool
}

func runningBuilds(root string) (builds, error) {
	b := builds{used: map[string]bool{}}
	subdirs, err := os.ReadDir(filepath.Join(root, Temporary))
	if err != nil {
		return b, err
	}
	for _, f := range subdirs {
		dir := filepath.Join(root, Temporary, f.Name())
		if !scratchName.MatchString(f.Name()) || !isHeld(dir) {
			continue
		}
		list, err := os.ReadFile(filepath.Join(dir, usesFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return b, fmt.Errorf("find what a running build uses: %w", err)
		}
		for entry := range strings.FieldsSeq(string(list)) {
			b.used[entry] = true
		}
		b.count++
		b.used[filepath.Join(Temporary, f.Name())] = true
	}
	return b, nil
}

// isHeld reports whether a temporary directory's build is alive. In doubt, it is.
func isHeld(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	return unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}
