package sandbox

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/retry"
)

// fileState is enough to tell that a path has not changed: for a directory its
// attributes, and for anything else its inode's change time.
type fileState struct {
	mode, uid, gid uint32
	xattrs         string
	inode          uint64
	changed        int64
}

func (r *root) state(p string, st *syscall.Stat_t) (fileState, error) {
	s := fileState{mode: st.Mode, uid: st.Uid, gid: st.Gid}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		s.inode, s.changed = st.Ino, st.Ctim.Nano()
		return s, nil
	}
	records, err := xattrRecords(r.path(p))
	s.xattrs = fmt.Sprint(records)
	return s, err
}

// walk visits everything in the root, a directory before its content and by name.
func (r *root) walk(visit func(p string, info fs.FileInfo, state fileState) error) error {
	return filepath.Walk(r.dir, func(hostPath string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		p := path.Clean("/" + strings.TrimPrefix(hostPath, r.dir))
		state, err := r.state(p, info.Sys().(*syscall.Stat_t))
		if err != nil {
			return err
		}
		return visit(p, info, state)
	})
}

// snapshot records every path's state, then waits for the file system's clock to
// tick, so that any later change has a later change time.
func (r *root) snapshot() error {
	r.before = map[string]fileState{}
	var newest int64
	err := r.walk(func(p string, _ fs.FileInfo, state fileState) error {
		r.before[p], newest = state, max(newest, state.changed)
		return nil
	})
	if err != nil {
		return err
	}
	_, err = retry.Poll(context.Background(), retry.Every(time.Millisecond), retry.Forever, func() (bool, error) {
		var st unix.Stat_t
		err := errors.Join(unix.Chmod(r.dir, r.before["/"].mode&0o7777), unix.Stat(r.dir, &st))
		r.started = time.Unix(st.Ctim.Unix())
		return st.Ctim.Nano() > newest, err
	})
	return err
}

// changes writes all, or what is new or changed, as a tar stream. It returns the topmost deleted paths, and the files that were read.
func (r *root) changes(w io.Writer, all bool) (deleted, accessed []string, err error) {
	out := sender{root: r, tw: tar.NewWriter(w), firstName: map[uint64]string{}, buf: make([]byte, copyBuffer)}
	if all {
		out.origins = r.origins
	}
	isDir := map[string]bool{}
	err = r.walk(func(p string, info fs.FileInfo, state fileState) error {
		if info.Mode()&(fs.ModeSocket|fs.ModeDevice) != 0 {
			return nil
		}
		isDir[p] = info.IsDir()
		if r.options.InMemory && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Atim.Nsec != 0 {
			accessed = append(accessed, p)
		}
		if !all && r.before[p] == state {
			return nil
		}
		return out.send(p, info, r.before[p] == state)
	})
	if err != nil {
		return nil, nil, err
	}
	for _, p := range slices.Sorted(maps.Keys(r.before)) {
		if _, exists := isDir[p]; !exists && isDir[path.Dir(p)] {
			deleted = append(deleted, p)
		}
	}
	return deleted, accessed, out.tw.Close()
}

// sender writes a root's files as a tar stream.
type sender struct {
	root      *root
	tw        *tar.Writer
	firstName map[uint64]string
	// origins has the inodes whose content need not be sent, unless it has changed.
	origins map[uint64]*tree.Entry
	buf     []byte
}

func (s *sender) send(p string, info fs.FileInfo, unchanged bool) error {
	r := s.root
	st := info.Sys().(*syscall.Stat_t)
	h := &tar.Header{
		Format: tar.FormatPAX, Name: "." + p,
		Mode: int64(st.Mode & 0o7777), Uid: int(st.Uid), Gid: int(st.Gid), ModTime: r.stableTime(info),
	}
	var err error
	if h.PAXRecords, err = xattrRecords(r.path(p)); err != nil {
		return err
	}
	first, linked := s.firstName[st.Ino]
	switch {
	case info.IsDir():
		h.Typeflag = tar.TypeDir
	case linked:
		h.Typeflag, h.Linkname = tar.TypeLink, first
	case info.Mode()&fs.ModeSymlink != 0:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = os.Readlink(r.path(p)); err != nil {
			return err
		}
	case info.Mode()&fs.ModeNamedPipe != 0:
		h.Typeflag = tar.TypeFifo
	default:
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
	}
	if !info.IsDir() && !linked && st.Nlink > 1 {
		s.firstName[st.Ino] = p
	}
	if h.Size == 0 {
		return s.tw.WriteHeader(h)
	}
	origin := s.origins[st.Ino]
	if origin != nil && unchanged {
		return s.sendSameAs(h, origin)
	}
	return s.sendFile(h, r.path(p), origin)
}

func (s *sender) sendSameAs(h *tar.Header, origin *tree.Entry) error {
	h.Size, h.PAXRecords[sameAsRecord] = 0, origin.Path
	return s.tw.WriteHeader(h)
}

func (s *sender) sendFile(h *tar.Header, file string, origin *tree.Entry) error {
	// Without O_NOATIME, a file's other names would look as if a command had read them.
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NOATIME, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if origin != nil && origin.Size == h.Size {
		same, err := origin.Data.Matches(f, s.buf)
		if err != nil {
			return err
		}
		if same {
			return s.sendSameAs(h, origin)
		}
	}
	if err := s.tw.WriteHeader(h); err != nil {
		return err
	}
	_, err = io.CopyBuffer(s.tw, io.NewSectionReader(f, 0, h.Size), s.buf)
	return err
}

// stableTime keeps a time that came with a file, such as a package's, on which
// Python's byte code depends. One that the host's clock gave becomes the epoch.
func (r *root) stableTime(info fs.FileInfo) time.Time {
	const slack = time.Minute
	t := info.ModTime()
	if !info.Mode().IsRegular() || t.After(r.started.Add(-slack)) && t.Before(time.Now().Add(slack)) {
		return time.Unix(tree.Epoch, 0)
	}
	return t.Truncate(time.Second)
}

// xattrRecords reads a path's xattrs as PAX records, leaving out the labels that the host's security module adds.
func xattrRecords(p string) (map[string]string, error) {
	size, err := unix.Llistxattr(p, nil)
	if size <= 0 && (err == nil || errors.Is(err, unix.ENOTSUP)) {
		return map[string]string{}, nil
	}
	buf := make([]byte, 64<<10) // Linux's limit for the list and for a value
	if size, err = unix.Llistxattr(p, buf); err != nil {
		return nil, fmt.Errorf("list the xattrs of %s: %w", p, err)
	}
	records := map[string]string{}
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		if name != "security.capability" && !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
			continue
		}
		n, err := unix.Lgetxattr(p, name, buf)
		if err != nil {
			return nil, fmt.Errorf("read xattr %s of %s: %w", name, p, err)
		}
		records["SCHILY.xattr."+name] = string(buf[:n])
	}
	return records, nil
}
