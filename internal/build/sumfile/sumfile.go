// Package sumfile keeps a folder's SHA256SUMS, which the builds of several images may share.
package sumfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/atomicfile"
)

const (
	// Name is the file's, and Format what a build's result calls it.
	Name   = "SHA256SUMS"
	Format = "checksums"
)

// List is the file's content.
type List struct {
	sums map[string]string
	// foreign are the lines that are not "DIGEST  NAME". They stay as they are.
	foreign []string
}

// Read returns a folder's list, which is empty if there is no file.
func Read(dir string) (*List, error) {
	data, err := os.ReadFile(filepath.Join(dir, Name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l := &List{sums: map[string]string{}}
	entry := regexp.MustCompile(`^([0-9A-Fa-f]{64}) [ *](.+)$`)
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if m := entry.FindStringSubmatch(line); m != nil {
			l.sums[path.Clean(m[2])] = m[1]
		} else if line != "" {
			l.foreign = append(l.foreign, line)
		}
	}
	delete(l.sums, Name) // no file holds its own digest
	return l, nil
}

// Sum returns a file's digest, or "".
func (l *List) Sum(name string) string { return l.sums[name] }

// Set lists a file, whose name has no backslash or line break.
func (l *List) Set(name, sum string) { l.sums[name] = sum }

// Drop takes a file out, and reports whether it was listed.
func (l *List) Drop(name string) bool {
	_, listed := l.sums[name]
	delete(l.sums, name)
	return listed
}

// DropMissing takes out the files that have left the folder, over which "sha256sum -c" would fail.
func (l *List) DropMissing(dir string) {
	maps.DeleteFunc(l.sums, func(name, _ string) bool {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		_, err := os.Stat(name)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// Empty reports whether there is no line.
func (l *List) Empty() bool { return len(l.sums)+len(l.foreign) == 0 }

// Bytes returns the file, sorted by name so that the order of builds does not show.
func (l *List) Bytes() (text []byte) {
	for _, line := range l.foreign {
		text = append(text, line+"\n"...)
	}
	for _, name := range slices.Sorted(maps.Keys(l.sums)) {
		text = fmt.Appendf(text, "%s  %s\n", l.sums[name], name)
	}
	return text
}

// Lock waits until no one else is changing a folder's list. Where the file system cannot lock a folder, it does not wait.
func Lock(ctx context.Context, dir string) (unlock func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		if time.Sleep(10 * time.Millisecond); ctx.Err() != nil {
			return nil, errors.Join(context.Cause(ctx), f.Close())
		}
	}
	return func() { _ = f.Close() }, nil
}

// Prune takes the files that have left a folder out of its list, and removes a list that is then empty.
func Prune(ctx context.Context, dir string) error {
	file := filepath.Join(dir, Name)
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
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
	if l.DropMissing(dir); l.Empty() {
		return os.RemoveAll(file)
	}
	return atomicfile.Replace(file, l.Bytes())
}
