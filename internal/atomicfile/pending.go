package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Pending is a file that takes its name only once it is whole. Where the system
// allows, it has no name at all until then, so that even a kill leaves nothing.
type Pending struct {
	*os.File
	path, temp string
	named      bool
	flushed    bool
	// from is where a file that is reused has its name until Commit.
	from string
}

// Create starts a file that Commit will put at path, or where a symlink there leads. It takes the owner, group, mode,
// ACL and xattrs of the file that it replaces, whose other hard links keep the old content. A new file's mode follows the umask.
// A symlink to a read-only file is itself replaced, by a new file.
func Create(path string) (*Pending, error) {
	old, _ := os.Stat(path)
	if old != nil && !old.Mode().IsRegular() {
		return create(path, 0o600) // for Commit to refuse
	}
	if old != nil && old.Mode()&0o200 == 0 && isSymlink(path) {
		return create(path, 0o666)
	}
	path, err := resolve(path)
	if err != nil {
		return nil, err
	}
	if old == nil {
		return create(path, 0o666)
	}
	p, err := create(path, 0o600)
	if err != nil {
		return nil, err
	}
	if err := inherit(p.File, old, readXattrs(path)); err != nil {
		p.Discard()
		return nil, err
	}
	return p, nil
}

func create(path string, mode os.FileMode) (*Pending, error) {
	p := &Pending{path: path, temp: tempName(path)}
	var err error
	if p.File, err = openUnnamed(path, mode); err != nil {
		p.File, err = os.OpenFile(p.temp, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
		p.named = true
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Replace is Write for a file that a user owns: it gets its attributes as from Create.
func Replace(path string, data []byte) error {
	p, err := Create(path)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer p.Discard()
	if _, err := p.Write(data); err != nil {
		return err
	}
	return Commit(p)
}

// Path is where Commit puts the file.
func (p *Pending) Path() string { return p.path }

// Reuse is Create with a file that exists already, without xattrs and under a temporary name in another directory, and that
// it takes over. It returns nil if the file cannot be moved to path, or be given the attributes that Create would give.
func Reuse(f *os.File, path string) *Pending {
	fresh, err := Create(path)
	if err != nil {
		_ = f.Close()
		return nil
	}
	defer fresh.Discard()
	p := &Pending{File: f, path: fresh.path, temp: tempName(fresh.path), from: f.Name()}
	if os.Link(p.from, p.temp) != nil || os.Remove(p.temp) != nil || !copyAttributes(f, fresh.File) {
		p.Discard()
		return nil
	}
	return p
}

// copyAttributes reports whether f could be given all of model's attributes.
func copyAttributes(f, model *os.File) bool {
	want, err := model.Stat()
	if err != nil || inherit(f, want, readOpenXattrs(model)) != nil {
		return false
	}
	got, err := f.Stat()
	if err != nil {
		return false
	}
	a, b := got.Sys().(*syscall.Stat_t), want.Sys().(*syscall.Stat_t)
	return a.Uid == b.Uid && a.Gid == b.Gid && a.Mode == b.Mode
}

func tempName(path string) string { return filepath.Join(filepath.Dir(path), ".nodebake-"+rand.Text()) }

// takeTempName puts the file in its directory.
func (p *Pending) takeTempName() error {
	if p.from != "" {
		return os.Rename(p.from, p.temp)
	}
	return giveName(p.File, p.temp)
}

// Finish flushes the file, which spares Commit that. Nothing may be written after it.
func (p *Pending) Finish() error {
	if p.flushed {
		return nil
	}
	err := p.Sync()
	p.flushed = err == nil
	return err
}

// Commit puts the files in place. All that can fail for lack of space is done
// for every one of them before the first replaces anything.
func Commit(files ...*Pending) error {
	for _, p := range files {
		if err := p.Finish(); err != nil {
			return err
		}
	}
	for _, p := range files {
		if err := checkReplaceable(p.path); err != nil {
			return &os.PathError{Op: "replace", Path: p.path, Err: err}
		}
		if !p.named {
			if err := p.takeTempName(); err != nil {
				return err
			}
			p.named = true
		}
	}
	for _, p := range files {
		if err := os.Rename(p.temp, p.path); err != nil {
			return err
		}
	}
	return nil
}

func checkReplaceable(path string) error {
	switch info, _ := os.Stat(path); {
	case info == nil || info.Mode().IsRegular():
		return nil
	case info.IsDir():
		return errors.New("it is a directory")
	}
	return errors.New("it is a device, pipe or socket")
}

// Discard closes the file, and removes it unless it was committed.
func (p *Pending) Discard() {
	_ = p.Close()
	_ = os.Remove(p.temp)
}
