package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/yamldoc"
)

// WriteFile atomically replaces a file, or a link in its place, and creates missing directories.
// The file gets exactly mode, whatever the umask, and never has a wider one on the way.
func (h *Host) WriteFile(name string, data []byte, mode fs.FileMode) error {
	h.recordChange(Change{Path: name, Data: data, Mode: mode})
	if h.Planned("write %s (%04o, %d bytes)", name, mode.Perm(), len(data)) {
		return nil
	}
	return h.replace(name, func(temp string) error {
		f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		return errors.Join(err, f.Chmod(mode), f.Sync(), f.Close())
	})
}

// WriteJSON is WriteFile for a value, as indented JSON that is valid YAML too.
func (h *Host) WriteJSON(name string, v any, mode fs.FileMode) error {
	data, err := yamldoc.JSON(v)
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return h.WriteFile(name, data, mode)
}

// Symlink atomically makes name a link to target, and creates missing directories.
func (h *Host) Symlink(target, name string) error {
	h.recordLink(target, name)
	if h.Planned("link %s to %s", name, target) {
		return nil
	}
	if old, _ := os.Readlink(filepath.Join(h.Root, h.ResolveParent(name))); old == target {
		return nil
	}
	return h.replace(name, func(temp string) error { return os.Symlink(target, temp) })
}

// MkdirAll creates a directory and its parents.
func (h *Host) MkdirAll(name string) error {
	if h.Exists(name) {
		return nil
	}
	h.record("", "mkdir", "-p", "--", name)
	if h.Planned("make %s/", name) {
		return nil
	}
	real, err := h.resolve(name)
	if err != nil {
		return err
	}
	return os.MkdirAll(real, 0o755)
}

// RemoveAll removes name and everything below it. A link is removed, not followed.
func (h *Host) RemoveAll(name string) error {
	dir, err := h.resolve(path.Dir(name))
	if err != nil {
		return err
	}
	real := filepath.Join(dir, path.Base(name))
	if _, err := os.Lstat(real); os.IsNotExist(err) {
		return nil
	}
	h.record(name, "rm", "-rf", "--", name)
	if h.Planned("remove %s", name) {
		return nil
	}
	return os.RemoveAll(real)
}

// RemoveEach calls RemoveAll for each name, and stops at the first error.
func (h *Host) RemoveEach(names ...string) error {
	for _, name := range names {
		if err := h.RemoveAll(name); err != nil {
			return err
		}
	}
	return nil
}

// SetOwner gives a file or directory an owner and a mode.
func (h *Host) SetOwner(name string, uid, gid int, mode fs.FileMode) error {
	h.recordOwner(name, uid, gid, mode)
	if h.Planned("give %s to %d:%d (%04o)", name, uid, gid, mode.Perm()) {
		return nil
	}
	real, err := h.resolve(name)
	if err != nil {
		return err
	}
	if err := os.Lchown(real, uid, gid); err != nil {
		return err
	}
	return os.Chmod(real, mode)
}

// replace calls create with a temporary path beside name, and then renames that to name.
func (h *Host) replace(name string, create func(temp string) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("write %s: %w", name, err)
		}
	}()
	real, err := h.prepare(name)
	if err != nil {
		return err
	}
	temp := tempName(real)
	_ = os.Remove(temp) // a killed run may have left it
	// A successful rename leaves it too, if both names are hard links to one file.
	defer os.Remove(temp)
	if err := create(temp); err != nil {
		return err
	}
	return os.Rename(temp, real)
}

// prepare creates name's directory, and returns the real path of name itself, not of what it links to.
func (h *Host) prepare(name string) (string, error) {
	name = path.Clean("/" + name)
	dir, err := h.resolve(path.Dir(name))
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, path.Base(name)), os.MkdirAll(dir, 0o755)
}

// tempName is where real is written before it is renamed. It is the same on
// every run, so the run after a kill removes what that left. It is hidden,
// so kubelet, sudo and others that read whole directories skip it.
func tempName(real string) string {
	sum := sha256.Sum256([]byte(filepath.Base(real)))
	return filepath.Join(filepath.Dir(real), fmt.Sprintf(".nodebake-%x", sum[:8]))
}

// specialBits are the Unix permission bits that fs.FileMode keeps elsewhere.
var specialBits = map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}

// FileMode converts Unix permission bits.
func FileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits) & fs.ModePerm
	for bit, flag := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// Octal formats a mode as chmod takes it.
func Octal(mode fs.FileMode) string {
	bits := uint32(mode.Perm())
	for bit, flag := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return fmt.Sprintf("0%03o", bits)
}
