package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const copyBuffer = 256 << 10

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
	if err := r.createAll(entries, closed); err != nil {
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

func (r *root) createAll(entries []tree.Entry, closed <-chan struct{}) error {
	firstName, buf := map[uint32]string{}, make([]byte, copyBuffer)
	for i := range entries {
		select {
		case <-closed:
			return errors.New("cancelled")
		default:
		}
		e := &entries[i]
		if err := r.create(e, firstName, buf); err != nil {
			return fmt.Errorf("write %s: %w", e.Path, err)
		}
		var st unix.Stat_t
		if e.Data.Sums != nil && unix.Lstat(r.path(e.Path), &st) == nil {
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

func (r *root) create(e *tree.Entry, firstName map[uint32]string, buf []byte) error {
	p := r.path(e.Path)
	if first, ok := firstName[e.LinkID]; ok {
		return os.Link(first, p)
	}
	var err error
	switch e.Type {
	case tree.Dir:
		if e.Path == "/" {
			return nil
		}
		return os.Mkdir(p, 0o755)
	case tree.File:
		err = writeContent(p, e, buf)
	case tree.Symlink:
		err = os.Symlink(e.Target, p)
	case tree.FIFO:
		err = unix.Mkfifo(p, 0o600)
	default:
		return nil // devices take privilege; they stay in the image, but commands do not see them
	}
	if err != nil {
		return err
	}
	if e.LinkID != 0 {
		firstName[e.LinkID] = p
	}
	return r.setAttributes(e)
}

func writeContent(p string, e *tree.Entry, buf []byte) error {
	if e.Data.File == "" {
		return os.WriteFile(p, e.Data.Bytes, 0o600)
	}
	src, err := e.Open()
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.OpenFile(p, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer dst.Close()
	var at int64
	for _, hole := range append(e.Data.Holes, tree.Span{Offset: e.Size}) {
		if _, err := io.CopyBuffer(io.NewOffsetWriter(dst, at), io.NewSectionReader(src, at, hole.Offset-at), buf); err != nil {
			return err
		}
		at = hole.Offset + hole.Length
	}
	return dst.Truncate(e.Size)
}

// setAttributes sets owner, mode, xattrs and time, in the order in which none undoes another.
func (r *root) setAttributes(e *tree.Entry) error {
	p := r.path(e.Path)
	if err := os.Lchown(p, int(mappedID(e.UID)), int(mappedID(e.GID))); err != nil {
		return err
	}
	if e.Type != tree.Symlink {
		if err := unix.Chmod(p, e.Mode); err != nil {
			return err
		}
	}
	for _, x := range e.Xattrs {
		// What the host cannot hold stays in the image as long as nothing rewrites the file.
		if !strings.HasPrefix(x.Name, "trusted.") {
			_ = unix.Lsetxattr(p, x.Name, x.Value, 0)
		}
	}
	t := unix.NsecToTimespec(e.Seconds() * int64(time.Second))
	return unix.UtimesNanoAt(unix.AT_FDCWD, p, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}

func (r *root) remove() {
	r.endSession()
	r.unmount()
	if r.options.InMemory {
		_ = unix.Unmount(r.dir, unix.MNT_DETACH)
	}
	_ = os.RemoveAll(r.dir)
}
