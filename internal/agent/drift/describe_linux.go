package drift

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// describe returns all of a name but its digest.
func describe(real, p string) (f found, err error) {
	var st unix.Stat_t
	if err := unix.Lstat(real, &st); err != nil {
		return f, &fs.PathError{Op: "lstat", Path: real, Err: err}
	}
	e := &mtree.Entry{Path: p, Mode: st.Mode &^ unix.S_IFMT, UID: st.Uid, GID: st.Gid}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		e.Type = mtree.Dir
	case unix.S_IFREG:
		e.Type, e.Size = mtree.File, st.Size
	case unix.S_IFLNK:
		e.Type = mtree.Symlink
		e.Target, err = os.Readlink(real)
	case unix.S_IFCHR:
		e.Type = mtree.CharDevice
		e.SetDevice(unix.Major(st.Rdev), unix.Minor(st.Rdev))
	case unix.S_IFBLK:
		e.Type = mtree.BlockDevice
		e.SetDevice(unix.Major(st.Rdev), unix.Minor(st.Rdev))
	case unix.S_IFIFO:
		e.Type = mtree.FIFO
	default:
		e.Type = mtree.Socket
	}
	// An image's change times are its whole-second modification times. Any change sets the clock's time, which no program can set back.
	return found{Entry: e, device: st.Dev, untouched: st.Ctim == st.Mtim && st.Ctim.Nsec == 0}, errors.Join(err, addXattrs(e, real))
}

func addXattrs(e *mtree.Entry, real string) error {
	const most = 64 << 10 // of Linux, for the names and for a value
	if size, err := unix.Llistxattr(real, nil); err == nil && size == 0 || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	buffer := make([]byte, most)
	size, err := unix.Llistxattr(real, buffer)
	names := strings.FieldsFunc(string(buffer[:max(size, 0)]), func(r rune) bool { return r == 0 })
	slices.Sort(names)
	for i := 0; i < len(names) && err == nil; i++ {
		if size, err = unix.Lgetxattr(real, names[i], buffer); err == nil {
			e.AddXattr(names[i], buffer[:size])
		}
	}
	if err != nil {
		return &fs.PathError{Op: "read the xattrs of", Path: real, Err: err}
	}
	return nil
}

// openQuietly leaves the access time alone where it may. A symlink or pipe that has just taken the name does no harm.
func openQuietly(real string) (*os.File, error) {
	const flags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK
	f, err := os.OpenFile(real, flags|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		return os.OpenFile(real, flags, 0)
	}
	return f, err
}
