package spare

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/cache"
)

// Keep makes the file at output, which is about to be replaced, the cache's one spare.
// It does so only on ext4: on a file system that shares blocks, writing a new disk is faster than comparing one.
func Keep(c *cache.Cache, output string) {
	var fsInfo unix.Statfs_t
	if unix.Statfs(output, &fsInfo) != nil || fsInfo.Type != unix.EXT4_SUPER_MAGIC {
		return
	}
	spare, ok := pathFor(c, output)
	dir, err := c.TempDir("spare")
	if !ok || err != nil || unix.Linkat(unix.AT_FDCWD, output, unix.AT_FDCWD, filepath.Join(dir, "new"), unix.AT_SYMLINK_FOLLOW) != nil {
		return
	}
	// The previous spare moves into this build's temporary directory, and is removed with it.
	_ = os.Rename(filepath.Dir(spare), filepath.Join(dir, "old"))
	_ = os.Mkdir(filepath.Dir(spare), 0o700)
	_ = os.Rename(filepath.Join(dir, "new"), spare)
}

// Drop removes the spare that was kept for an output, if there is one.
func Drop(c *cache.Cache, output string) {
	if spare, ok := pathFor(c, output); ok {
		_ = os.Remove(spare)
	}
}

// Take returns the spare that was kept for an output, under a temporary name in the cache, or nil. It does not return
// a file that is still in use: a user may have hard-linked the old image elsewhere, or a VM may be running from it.
func Take(c *cache.Cache, output string) *os.File {
	spare, ok := pathFor(c, output)
	if !ok {
		return nil
	}
	if _, err := os.Lstat(spare); err != nil {
		return nil
	}
	dir, err := c.TempDir("spare")
	taken := filepath.Join(dir, "disk")
	if err != nil || os.Rename(spare, taken) != nil {
		return nil
	}
	f, err := os.OpenFile(taken, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	if !isReusable(int(f.Fd())) {
		_ = f.Close()
		return nil
	}
	return f
}

func isReusable(fd int) bool {
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Nlink != 1 || int(st.Uid) != os.Geteuid() {
		return false
	}
	// The new disk must get the xattrs of the one that it replaces, not those of the spare.
	if size, _ := unix.Flistxattr(fd, nil); size > 0 {
		return false
	}
	// The kernel grants this lease only if the file is open, or mapped, nowhere else.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}

func pathFor(c *cache.Cache, output string) (string, bool) {
	abs, err := filepath.Abs(output)
	return c.Path(cache.Spare, cache.Key(abs)), err == nil
}

func punch(f *os.File, offset, length int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
