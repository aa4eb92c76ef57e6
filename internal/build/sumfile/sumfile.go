// Package sumfile maintains a directory's SHA256SUMS, which the builds of several images may share.
package sumfile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/checksums"
	"github.com/nodebake/nodebake/internal/retry"
)

const (
	// Name is the name of the file.
	Name = "SHA256SUMS"
	// Format is what a build's result calls it.
	Format = "checksums"
)

// List is the file's content.
type List struct {
	sums map[string]string
	// other are the lines that do not give a file's SHA-256. They are kept unchanged.
	other []string
}

// Read returns a directory's list, which is empty if there is no file.
func Read(dir string) (*List, error) {
	data, err := os.ReadFile(filepath.Join(dir, Name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l := &List{sums: map[string]string{}}
	for _, line := range checksums.Parse(data) {
		if len(line.Digest) == 2*sha256.Size && line.Name != "" {
			l.sums[path.Clean(line.Name)] = line.Digest
		} else {
			l.other = append(l.other, line.Text)
		}
	}
	delete(l.sums, Name) // A file cannot hold its own digest.
	return l, nil
}

// Sum returns a file's digest, or "".
func (l *List) Sum(name string) string { return l.sums[name] }

// Set lists a file. Its name must have no backslash or line break.
func (l *List) Set(name, sum string) { l.sums[name] = sum }

// Drop removes files from the list, and reports whether any was listed.
func (l *List) Drop(names ...string) bool {
	before := len(l.sums)
	for _, name := range names {
		delete(l.sums, name)
	}
	return len(l.sums) < before
}

// DropMissing removes the files that no longer exist, on which "sha256sum -c" would fail.
func (l *List) DropMissing(dir string) {
	maps.DeleteFunc(l.sums, func(name, _ string) bool {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		_, err := os.Stat(name)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// Empty reports whether the list has no lines.
func (l *List) Empty() bool { return len(l.sums)+len(l.other) == 0 }

// Bytes returns the file's content, sorted by name so that it does not depend on the order of builds.
func (l *List) Bytes() []byte {
	var text []byte
	for _, line := range l.other {
		text = append(text, line+"\n"...)
	}
	for _, name := range slices.Sorted(maps.Keys(l.sums)) {
		text = fmt.Appendf(text, "%s  %s\n", l.sums[name], name)
	}
	return text
}

// Lock waits until no other process is changing a directory's list. If the file system cannot lock a directory, it does not wait.
func Lock(ctx context.Context, dir string) (unlock func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	_, err = retry.Poll(ctx, retry.Every(10*time.Millisecond), retry.Forever, func() (bool, error) {
		return !errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK), nil
	})
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return func() { _ = f.Close() }, nil
}

// Prune removes the files that no longer exist from a directory's list, and removes the list if it is then empty.
func Prune(ctx context.Context, dir string) error {
	file := filepath.Join(dir, Name)
	_, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	unlock, err := Lock(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	l, err := Read(dir)
	if err != nil {
		return err
	}
	l.DropMissing(dir)
	if l.Empty() {
		return os.RemoveAll(file)
	}
	return atomicfile.Replace(file, l.Bytes())
}
