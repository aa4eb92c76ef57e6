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

// stat describes the file at hostPath as the entry for p, without its digest.
func stat(hostPath, p string) (f file, err error) {
	var st unix.Stat_t
	if err := unix.Lstat(hostPath, &st); err != nil {
		return f, &fs.PathError{Op: "lstat", Path: hostPath, Err: err}
	}
	e := &mtree.Entry{Path: p, Mode: st.Mode &^ unix.S_IFMT, UID: st.Uid, GID: st.Gid}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		e.Type = mtree.Dir
	case unix.S_IFREG:
		e.Type, e.Size = mtree.File, st.Size
	case unix.S_IFLNK:
		e.Type = mtree.Symlink
		e.Target, err = os.Readlink(hostPath)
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
	// In an image, change times equal the whole-second modification times. Any change
	// sets the change time from the clock, and no system call sets it back.
	untouched := st.Ctim == st.Mtim && st.Ctim.Nsec == 0
	return file{Entry: e, device: st.Dev, untouched: untouched}, errors.Join(err, addXattrs(e, hostPath))
}

func addXattrs(e *mtree.Entry, hostPath string) error {
	const maxSize = 64 << 10 // Linux's limit, for the list of names and for a value
	if size, err := unix.Llistxattr(hostPath, nil); err == nil && size == 0 || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	buffer := make([]byte, maxSize)
	size, err := unix.Llistxattr(hostPath, buffer)
	if err != nil {
		return &fs.PathError{Op: "list the xattrs of", Path: hostPath, Err: err}
	}
	names := strings.FieldsFunc(string(buffer[:size]), func(r rune) bool { return r == 0 })
	slices.Sort(names)
	for _, name := range names {
		size, err := unix.Lgetxattr(hostPath, name, buffer)
		if err != nil {
			return &fs.PathError{Op: "read the xattrs of", Path: hostPath, Err: err}
		}
		e.AddXattr(name, buffer[:size])
	}
	return nil
}

// openNoAtime keeps the access time if it is allowed to. It is safe even if a symlink or pipe has just replaced the file.
func openNoAtime(hostPath string) (*os.File, error) {
	const flags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK
	f, err := os.OpenFile(hostPath, flags|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		return os.OpenFile(hostPath, flags, 0)
	}
	return f, err
}
