package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Entry is a file of any type to put on a machine, with all its metadata.
type Entry struct {
	// Mode has the type: a file, directory, symlink, device or pipe.
	Mode     fs.FileMode
	UID, GID int
	ModTime  time.Time
	Xattrs   map[string]string
	// Content is a file's, Target a symlink's, and Major and Minor a device's.
	Content      io.Reader
	Target       string
	Major, Minor uint32
}

// Place puts e at name atomically, but does not wait for the disk. A directory that
// is there already, or that a link there leads to, stays as it is. There is no dry run of it.
func (h *Host) Place(name string, e Entry) error {
	if e.Mode.IsDir() {
		resolved, err := h.Resolve(name)
		if err != nil || h.IsDir(resolved) {
			return err
		}
		name = resolved
	}
	return h.replace(name, func(temp string) error {
		if err := e.create(temp); err != nil {
			return err
		}
		return e.setMetadata(temp)
	})
}

// Link makes name a hard link to the file existing or, across file systems, a copy of it.
func (h *Host) Link(existing, name string) error {
	from, err := h.resolve(existing)
	if err != nil {
		return err
	}
	if err := h.replace(name, func(temp string) error { return os.Link(from, temp) }); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return h.Place(name, Entry{Mode: info.Mode(), UID: int(owner.Uid), GID: int(owner.Gid), ModTime: info.ModTime(), Content: f})
}

func (e Entry) create(real string) error {
	switch e.Mode.Type() {
	case fs.ModeDir:
		return os.Mkdir(real, 0o700)
	case fs.ModeSymlink:
		return os.Symlink(e.Target, real)
	case fs.ModeNamedPipe:
		return unix.Mkfifo(real, 0o600)
	case fs.ModeDevice:
		return unix.Mknod(real, unix.S_IFBLK, int(unix.Mkdev(e.Major, e.Minor)))
	case fs.ModeDevice | fs.ModeCharDevice:
		return unix.Mknod(real, unix.S_IFCHR, int(unix.Mkdev(e.Major, e.Minor)))
	}
	f, err := os.OpenFile(real, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, e.Content)
	return errors.Join(err, f.Close())
}

// setMetadata sets the owner first, since that clears setuid bits and capabilities.
func (e Entry) setMetadata(real string) error {
	// In an ordinary user's directory, that user stands for root.
	if os.Geteuid() == 0 || e.UID != 0 || e.GID != 0 {
		if err := os.Lchown(real, e.UID, e.GID); err != nil {
			return err
		}
	}
	if e.Mode.Type() == fs.ModeSymlink {
		return nil
	}
	for name, value := range e.Xattrs {
		if err := unix.Lsetxattr(real, name, []byte(value), 0); err != nil {
			return fmt.Errorf("set the attribute %s: %w", name, err)
		}
	}
	return errors.Join(os.Chmod(real, e.Mode), os.Chtimes(real, e.ModTime, e.ModTime))
}
