package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// root is the directory that a sandbox's commands see as /.
//
// It is a plain copy of the tree and not an overlay: without privilege
// overlayfs cannot rename a lower directory, which dpkg does.
type root struct {
	dir     string
	options Options
	mounts  []string
	session *session
	// binfmt is this namespace's table of interpreters, if it has an emulator. The kernel empties it once it is closed.
	binfmt *os.File
	// before describes each loaded path, and started is a time between the load and the first command.
	before  map[string]fileState
	started time.Time
	// origins has, by inode, the loaded and staged files whose content is in the cache.
	origins map[uint64]*tree.Entry
}

func (r *root) path(p string) string { return filepath.Join(r.dir, p) }

// load writes the entries out. Their parents are directories, never links, so no write can leave r.dir.
func (r *root) load(entries []tree.Entry, closed <-chan struct{}) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("cannot mount in a user namespace: %w%s", err, userNamespaceHelp)
	}
	if err := r.prepare(); err != nil {
		return err
	}
	if e := r.options.Emulator; e != nil {
		if err := r.registerEmulator(e, make([]byte, copyBuffer)); err != nil {
			return err
		}
	}
	r.origins = map[uint64]*tree.Entry{}
	if err := r.stage(entries, closed); err != nil {
		return err
	}
	for _, dir := range mountPoints {
		if err := os.Mkdir(r.path(dir), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	// Directories come last, so that nothing inherits their default ACLs or moves their times.
	for i := range entries {
		if e := &entries[i]; e.Type == tree.Dir {
			if err := r.setAttributes(e); err != nil {
				return fmt.Errorf("write %s: %w", e.Path, err)
			}
		}
	}
	return r.snapshot()
}

// stage adds entries to the root, and notes which inodes have their content.
func (r *root) stage(entries []tree.Entry, closed <-chan struct{}) error {
	if err := r.create(entries, closed); err != nil {
		return err
	}
	for i := range entries {
		var st unix.Stat_t
		if e := &entries[i]; e.Data.Sums != nil && unix.Lstat(r.path(e.Path), &st) == nil {
			r.origins[st.Ino] = e
		}
	}
	return nil
}

// unstage removes what a command's Staged added.
func (r *root) unstage(entries []tree.Entry) error {
	for _, e := range entries {
		if path.Dir(e.Path) != "/" {
			continue
		}
		if err := os.RemoveAll(r.path(e.Path)); err != nil {
			return err
		}
	}
	return nil
}

// prepare keeps the tree from inheriting anything from the host's directory.
func (r *root) prepare() error {
	if r.options.InMemory {
		if err := unix.Mount("tmpfs", r.dir, "tmpfs", unix.MS_STRICTATIME, ""); err != nil {
			return fmt.Errorf("mount a tmpfs as the sandbox's root: %w", err)
		}
	}
	_ = unix.Removexattr(r.dir, "system.posix_acl_default")
	_ = unix.Removexattr(r.dir, "system.posix_acl_access")
	return errors.Join(os.Chown(r.dir, 0, 0), os.Chmod(r.dir, 0o755))
}

func (r *root) remove() {
	r.endSession()
	r.unmount()
	if r.options.InMemory {
		_ = unix.Unmount(r.dir, unix.MNT_DETACH)
	}
	_ = os.RemoveAll(r.dir)
}
