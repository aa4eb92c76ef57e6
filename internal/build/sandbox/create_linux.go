package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	copyBuffer = 256 << 10
	maxWriters = 4
)

var errCancelled = errors.New("cancelled")

// create writes entries that are in walk order, but for the attributes of directories. It fails on a name that is there already.
// The names are made in order, since a tmpfs lists them so. The content is written on several cores.
func (r *root) create(entries []tree.Entry, closed <-chan struct{}) error {
	named := make(chan *tree.Entry, len(entries))
	var g errgroup.Group
	g.Go(func() error {
		defer close(named)
		firstName := map[uint32]string{}
		for i := range entries {
			e := &entries[i]
			isNew, err := r.makeName(e, firstName)
			if err != nil {
				return fmt.Errorf("write %s: %w", e.Path, err)
			}
			if isNew {
				named <- e
			}
		}
		return nil
	})
	for range min(runtime.GOMAXPROCS(0), maxWriters) {
		g.Go(func() error {
			buf := make([]byte, copyBuffer)
			for e := range named {
				select {
				case <-closed:
					return errCancelled
				default:
				}
				if err := r.fill(e, buf); err != nil {
					return fmt.Errorf("write %s: %w", e.Path, err)
				}
			}
			return nil
		})
	}
	return g.Wait()
}

// makeName reports whether it made an inode for fill.
func (r *root) makeName(e *tree.Entry, firstName map[uint32]string) (isNew bool, _ error) {
	p := r.path(e.Path)
	if first, ok := firstName[e.LinkID]; ok {
		return false, os.Link(first, p)
	}
	var err error
	switch e.Type {
	case tree.Dir:
		if e.Path == "/" {
			return false, nil
		}
		return false, os.Mkdir(p, 0o755)
	case tree.File:
		err = unix.Mknod(p, unix.S_IFREG|0o600, 0)
	case tree.Symlink:
		err = os.Symlink(e.Target, p)
	case tree.FIFO:
		err = unix.Mkfifo(p, 0o600)
	default:
		return false, nil // devices take privilege; they stay in the image, but commands do not see them
	}
	if e.LinkID != 0 {
		firstName[e.LinkID] = p
	}
	return true, err
}

func (r *root) fill(e *tree.Entry, buf []byte) error {
	if e.Size > 0 {
		if err := writeContent(r.path(e.Path), e, buf); err != nil {
			return err
		}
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
	dst, err := os.OpenFile(p, os.O_WRONLY|os.O_CREATE, 0o600)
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
	if len(e.Data.Holes) == 0 {
		return nil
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
