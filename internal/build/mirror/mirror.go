// Package mirror writes the directory from which a build can do without the network. Package fetch reads it.
//
// A file appears there whole or not at all, and no intact file is ever
// lost: when two locks want different files in one path, the earlier file
// moves to the directory of files by digest.
package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
)

const (
	lockFile = ".lock"
	// tempPrefix starts the temporary names of package atomicfile.
	tempPrefix = ".nodebake-"
)

// File is a file that a lock needs.
type File struct {
	// Name is its own path, with slashes.
	Name   string
	SHA256 string
}

// Totals count the files that a Writer was asked for, each once.
type Totals struct {
	Files int
	Size  int64
	// Copied counts those that had to be written, and Repaired those of them that were there but corrupt.
	Copied, Repaired int
	CopiedSize       int64
}

// Writer fills a mirror. It is safe for concurrent use.
type Writer struct {
	dir    string
	unlock func()

	mu       sync.Mutex
	sums     sums
	verified map[File]string // where each file is that has been checked or written
	totals   Totals
}

// Open takes the mirror in the directory dir for this writer alone. It calls waiting if another has it.
func Open(ctx context.Context, dir string, waiting func()) (*Writer, error) {
	unlock, err := cache.LockFile(ctx, filepath.Join(dir, lockFile), 0o666, waiting)
	if err != nil {
		return nil, err
	}
	w := &Writer{dir: dir, unlock: unlock, verified: map[File]string{}}
	if w.sums, err = readSums(dir); err != nil {
		unlock()
		return nil, err
	}
	w.sweep()
	return w, nil
}

// sweep removes the temporary files of a run that was killed.
func (w *Writer) sweep() {
	for _, sub := range []string{fetch.MirrorFiles, fetch.MirrorDebs, fetch.MirrorImages, fetch.MirrorByDigest} {
		_ = filepath.WalkDir(w.Path(sub), func(name string, d fs.DirEntry, err error) error {
			if err == nil && d.Type().IsRegular() && strings.HasPrefix(d.Name(), tempPrefix) {
				_ = os.Remove(name)
			}
			return nil
		})
	}
}

// Close writes the list of digests, and lets the next writer in.
func (w *Writer) Close() error {
	defer w.unlock()
	return w.writeSums()
}

func (w *Writer) writeSums() error { return w.Replace(sumsFile, w.sums.marshal(w.dir)) }

// Totals returns the counts so far.
func (w *Writer) Totals() Totals {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.totals
}

// Path returns the host's path of a path in the mirror.
func (w *Writer) Path(name string) string { return filepath.Join(w.dir, name) }

// Find reads the mirror's copy of f, and returns its path if it is intact.
func (w *Writer) Find(f File) (name string, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name, _ = w.find(f)
	return name, w.verified[f] != ""
}

// find returns the path for f, and what is there now if that is another file.
func (w *Writer) find(f File) (name string, other cache.Blob) {
	if name := w.verified[f]; name != "" {
		return name, cache.Blob{}
	}
	name = f.Name
	if _, err := os.Lstat(w.Path(byDigest(f.SHA256))); !f.isBlob() && (err == nil || !w.canHold(name)) {
		name = byDigest(f.SHA256)
	}
	there, err := cache.HashFile(w.Path(name))
	switch {
	case err != nil:
		return name, cache.Blob{}
	case there.SHA256 != f.SHA256:
		return name, there
	}
	w.note(f, name, there.Size)
	return name, cache.Blob{}
}

// isBlob reports whether f is part of an image, and so has a path that no other file can want.
func (f File) isBlob() bool { return strings.HasPrefix(f.Name, fetch.MirrorImages+"/") }

func byDigest(sum string) string { return path.Join(fetch.MirrorByDigest, sum) }

// canHold is false for a name that is empty or a directory's, leads through a file, or suits neither the file system nor the list of digests.
func (w *Writer) canHold(name string) bool {
	tooLong := func(part string) bool { return len(part) > 255 }
	if strings.ContainsAny(name, "\\\n\r") || strings.Contains(name, "/"+tempPrefix) || slices.ContainsFunc(strings.Split(name, "/"), tooLong) {
		return false
	}
	info, err := os.Stat(w.Path(name))
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular()
}

func (w *Writer) note(f File, name string, size int64) {
	w.verified[f], w.sums[name] = name, f.SHA256
	w.totals.Files++
	w.totals.Size += size
}

// Add copies content to the mirror as f, unless that is there, and returns its path.
func (w *Writer) Add(f File, content io.Reader) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name, other := w.find(f)
	if w.verified[f] != "" {
		return name, nil
	}
	// A file that the list does not know may be someone's only copy.
	listed, known := w.sums[name]
	corrupt := other.Path != "" && (f.isBlob() || name != f.Name || known && listed != other.SHA256)
	if other.Path != "" && !corrupt {
		if err := w.setAside(name, other); err != nil {
			return "", err
		}
	}
	size, err := w.write(name, f.SHA256, content)
	if err != nil {
		return "", err
	}
	w.note(f, name, size)
	w.totals.Copied++
	w.totals.CopiedSize += size
	if corrupt {
		w.totals.Repaired++
	}
	return name, nil
}

// AddFile is Add for a file of the host.
func (w *Writer) AddFile(f File, from string) (string, error) {
	content, err := os.Open(from)
	if err != nil {
		return "", err
	}
	defer content.Close()
	return w.Add(f, content)
}

// AddBytes is Add for a small file.
func (w *Writer) AddBytes(name string, data []byte) error {
	sum := sha256.Sum256(data)
	_, err := w.Add(File{name, hex.EncodeToString(sum[:])}, bytes.NewReader(data))
	return err
}

// setAside copies the file at name instead of moving it, so that a build that reads the mirror always finds it.
func (w *Writer) setAside(name string, file cache.Blob) error {
	content, err := os.Open(file.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	aside := byDigest(file.SHA256)
	if _, err := w.write(aside, file.SHA256, content); err != nil {
		return err
	}
	w.sums[aside] = file.SHA256
	if f := (File{name, file.SHA256}); w.verified[f] != "" {
		w.verified[f] = aside
	}
	// If this run is killed, a list that still had the old digest would call the new file corrupt.
	delete(w.sums, name)
	return w.writeSums()
}

// Replace writes a file that is not pinned, such as an index, unless it has that content already.
func (w *Writer) Replace(name string, data []byte) error {
	if old, err := os.ReadFile(w.Path(name)); err == nil && bytes.Equal(old, data) {
		return nil
	}
	sum := sha256.Sum256(data)
	_, err := w.write(name, hex.EncodeToString(sum[:]), bytes.NewReader(data))
	return err
}

// ReplaceFile is Replace for a large file of the host. It keeps no copy of the file that it replaces.
func (w *Writer) ReplaceFile(f File, from string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	content, err := os.Open(from)
	if err != nil {
		return err
	}
	defer content.Close()
	if old, err := cache.HashFile(w.Path(f.Name)); err != nil || old.SHA256 != f.SHA256 {
		if _, err := w.write(f.Name, f.SHA256, content); err != nil {
			return err
		}
	}
	w.sums[f.Name] = f.SHA256
	return nil
}

func (w *Writer) write(name, want string, content io.Reader) (size int64, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("write %s: %w", w.Path(name), err)
		}
	}()
	if err := os.MkdirAll(filepath.Dir(w.Path(name)), 0o777); err != nil {
		return 0, err
	}
	f, err := atomicfile.Create(w.Path(name))
	if err != nil {
		return 0, err
	}
	defer f.Discard()
	sum := sha256.New()
	if size, err = io.Copy(io.MultiWriter(f, sum), content); err != nil {
		return 0, err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != want {
		return 0, &fetch.MismatchError{Algorithm: "sha256", Want: want, Got: got}
	}
	return size, atomicfile.Commit(f)
}
