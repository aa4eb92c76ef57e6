package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// resolve returns the file that a write to path would reach, which need not exist.
func resolve(path string) (string, error) {
	// This fails on a loop, and on a link that the kernel refuses to follow, such as another user's in /tmp.
	if _, err := os.Stat(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for {
		if !isSymlink(path) {
			return path, nil
		}
		target, err := os.Readlink(path)
		if err != nil {
			return "", err
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(path)
			target = dir + target // Join would take ".." without regard to symlinks
		}
		dir, name := filepath.Split(target)
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
	}
}

func isSymlink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// inherit gives f the owner, group and permissions in info, and xattrs, as if the file that has them had been written in place.
// Only root can give a file away. If the group cannot be kept either, the new group gets no more than others have.
func inherit(f *os.File, info fs.FileInfo, xattrs map[string][]byte) error {
	st, mode := info.Sys().(*syscall.Stat_t), info.Mode().Perm()
	if f.Chown(-1, int(st.Gid)) != nil {
		mode &^= 0o070 &^ (mode << 3)
	}
	if err := setXattrs(f, xattrs); err != nil {
		return err
	}
	// File systems without permissions refuse a chmod, and need none.
	if now, err := f.Stat(); err != nil || now.Mode() != mode {
		if err := f.Chmod(mode); err != nil {
			return err
		}
	}
	_ = f.Chown(int(st.Uid), -1)
	return nil
}
