package ext4

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	// maxSymlinks is how many symlinks one lookup follows, as in Linux.
	maxSymlinks = 40
	// maxReadFile and maxPath keep a corrupt size or endlessly nested directories from taking all memory.
	maxReadFile = 256 << 20
	maxPath     = 16 << 10
)

// Info describes a name in a file system.
type Info struct {
	// Entry has the path with symlinks among its parents resolved, and the type,
	// mode, owner, time, xattrs, target, device and size. It has no digest and no
	// data: use FS.Open. A socket's type is 0.
	tree.Entry
	Inode     uint32
	Links     int
	Allocated int64 // bytes on the disk

	stored *stored
}

// Open returns the content of a file, without looking its path up again.
func (i *Info) Open() (*File, error) {
	if err := (resolved{stored: i.stored}).mustBe(tree.File); err != nil {
		return nil, &fs.PathError{Op: "open", Path: i.Path, Err: err}
	}
	return i.stored.fs.open(i.stored)
}

// Identity is the same for all hard links to one file, and for nothing else.
type Identity struct {
	fs    *FS
	inode uint32
}

// Identity tells files apart, even across file systems.
func (i *Info) Identity() Identity { return Identity{i.stored.fs, i.Inode} }

// resolved is an inode with the path that led to it.
type resolved struct {
	*stored
	path string
}

func (s *stored) kind() tree.Type {
	for t := tree.Dir; t < tree.Deleted; t++ {
		if mode, _ := typeCodes(t); mode == s.Mode&^modePermissions {
			return t
		}
	}
	return 0
}

// resolve looks p up as a chrooted process would.
func (f *FS) resolve(p string, followLast bool) (resolved, error) {
	root, err := f.inode(rootInode)
	if err != nil {
		return resolved{}, err
	}
	parents, names := []*stored{root}, []string{}
	for rest, links := strings.Split(p, "/"), 0; len(rest) > 0; {
		at, name := parents[len(parents)-1], rest[0]
		rest = rest[1:]
		if at.kind() != tree.Dir {
			return resolved{}, fmt.Errorf("/%s is not a directory: %w", strings.Join(names, "/"), fs.ErrNotExist)
		}
		if name == ".." && len(names) > 0 {
			parents, names = parents[:len(names)], names[:len(names)-1]
		}
		if name == "" || name == "." || name == ".." {
			continue
		}
		next, err := at.fs.lookUp(at, name)
		if err != nil {
			return resolved{}, err
		}
		if next.kind() != tree.Symlink || len(rest) == 0 && !followLast {
			parents, names = append(parents, next), append(names, name)
			continue
		}
		links++
		if links > maxSymlinks {
			return resolved{}, errors.New("too many levels of symbolic links")
		}
		target, err := next.fs.target(next)
		if err != nil {
			return resolved{}, err
		}
		if path.IsAbs(target) {
			parents, names = parents[:1], names[:0]
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved{parents[len(parents)-1], "/" + strings.Join(names, "/")}, nil
}

func (f *FS) lookUp(dir *stored, name string) (*stored, error) {
	entries, err := f.list(dir)
	if err != nil {
		return nil, err
	}
	i, ok := slices.BinarySearchFunc(entries, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
	if !ok {
		return nil, fs.ErrNotExist
	}
	return f.enter(entries[i].inode)
}

// Mount makes paths lead into other at the directory dir, as mount(8) does. It must come before any other use of f.
func (f *FS) Mount(dir string, other *FS) error {
	n, err := atPath(f, "mount on", dir, false, func(n resolved) (resolved, error) { return n, n.mustBe(tree.Dir) })
	if err != nil {
		return err
	}
	f.mounted = map[uint32]*FS{n.number: other}
	return nil
}

// enter returns an inode that a directory names, or the root of what is mounted on it.
func (f *FS) enter(number uint32) (*stored, error) {
	if other := f.mounted[number]; other != nil {
		return other.inode(rootInode)
	}
	return f.inode(number)
}

func (f *FS) target(s *stored) (string, error) {
	if s.size() == 0 || s.size() > maxTarget {
		return "", corrupt("symlink inode %d has a target of %d bytes", s.number, s.size())
	}
	if s.size() < inodeMapSize {
		return string(s.Map[:s.size()]), nil
	}
	target, err := f.readAll(s)
	return string(target), err
}

func (f *FS) info(n resolved) (info *Info, err error) {
	if n.fs != f {
		return n.fs.info(n)
	}
	unit := int64(sectorSize)
	if n.Flags&flagHugeFile != 0 {
		unit = f.blockSize
	}
	info = &Info{
		Entry: tree.Entry{
			Path: n.path, Type: n.kind(), Mode: uint32(n.Mode & modePermissions),
			UID: uint32(n.UIDHi)<<16 | uint32(n.UIDLo), GID: uint32(n.GIDHi)<<16 | uint32(n.GIDLo),
			ModTime: &tree.Time{Unix: joinTime(n.Mtime, n.MtimeExtra)},
		},
		Inode: n.number, Links: int(n.Links), Allocated: join(uint32(n.SectorsHi), n.SectorsLo) * unit,
		stored: n.stored,
	}
	switch info.Type {
	case tree.File:
		info.Size = n.size()
	case tree.CharDevice, tree.BlockDevice:
		info.Major, info.Minor = decode[deviceMap](n.Map[:]).numbers()
	case tree.Symlink:
		if info.Target, err = f.target(n.stored); err != nil {
			return nil, err
		}
	}
	if info.Xattrs, err = f.xattrs(n.stored); err != nil {
		return nil, err
	}
	return info, nil
}

// atPath resolves p and calls do, and names p in any error.
func atPath[T any](f *FS, op, p string, followLast bool, do func(resolved) (T, error)) (T, error) {
	var none T
	n, err := f.resolve(p, followLast)
	if err != nil {
		return none, &fs.PathError{Op: op, Path: p, Err: err}
	}
	result, err := do(n)
	if err != nil {
		return none, &fs.PathError{Op: op, Path: p, Err: err}
	}
	return result, nil
}

func (n resolved) mustBe(t tree.Type) error {
	if n.kind() != t {
		return fmt.Errorf("it is a %s, not a %s", n.kind(), t)
	}
	return nil
}

// Stat describes what p leads to. Symlinks are followed inside the file system.
// The error for a path that leads nowhere is fs.ErrNotExist.
func (f *FS) Stat(p string) (*Info, error) { return atPath(f, "stat", p, true, f.info) }

// Open returns the content of the file that p leads to.
func (f *FS) Open(p string) (*File, error) {
	return atPath(f, "open", p, true, func(n resolved) (*File, error) {
		if err := n.mustBe(tree.File); err != nil {
			return nil, err
		}
		return n.fs.open(n.stored)
	})
}

// ReadFile returns all of the file that p leads to. Files over 256 MiB need Open.
func (f *FS) ReadFile(p string) ([]byte, error) {
	return atPath(f, "read", p, true, func(n resolved) ([]byte, error) {
		if err := n.mustBe(tree.File); err != nil {
			return nil, err
		}
		if n.size() > maxReadFile {
			return nil, fmt.Errorf("its %d bytes are too many to hold in memory", n.size())
		}
		return n.fs.readAll(n.stored)
	})
}

// ReadDir describes the entries of the directory that p leads to, by name.
func (f *FS) ReadDir(p string) ([]*Info, error) {
	return atPath(f, "list", p, true, func(n resolved) ([]*Info, error) {
		if err := n.mustBe(tree.Dir); err != nil {
			return nil, err
		}
		entries, err := n.fs.list(n.stored)
		if err != nil {
			return nil, err
		}
		infos := make([]*Info, len(entries))
		for i, e := range entries {
			s, err := n.fs.enter(e.inode)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.name, err)
			}
			infos[i], err = f.info(resolved{s, path.Join(n.path, e.name)})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.name, err)
			}
		}
		return infos, nil
	})
}

// Walk visits what p leads to and all below it: a directory before its content,
// and names in byte order. If visit returns fs.SkipDir, what is below that entry
// is left out; any other error ends the walk.
func (f *FS) Walk(ctx context.Context, p string, visit func(*Info) error) error {
	n, err := f.resolve(p, true)
	if err != nil {
		return &fs.PathError{Op: "walk", Path: p, Err: err}
	}
	names := 0
	return f.walk(ctx, Identity{n.fs, n.number}, n.path, map[Identity]bool{}, func(info *Info) error {
		names++
		if names > maxNames {
			return &fs.PathError{Op: "walk", Path: p, Err: errNames}
		}
		return visit(info)
	})
}

func (f *FS) walk(ctx context.Context, at Identity, p string, directories map[Identity]bool, visit func(*Info) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	fail := func(err error) error { return &fs.PathError{Op: "walk", Path: p, Err: err} }
	if directories[at] {
		return fail(corrupt("directory inode %d has two names", at.inode))
	}
	if len(p) > maxPath {
		return fail(fmt.Errorf("the path is longer than %d bytes", maxPath))
	}
	s, err := at.fs.enter(at.inode)
	if err != nil {
		return fail(err)
	}
	info, err := f.info(resolved{s, p})
	if err != nil {
		return fail(err)
	}
	err = visit(info)
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	if err != nil || s.kind() != tree.Dir {
		return err
	}
	directories[at] = true
	entries, err := s.fs.list(s)
	if err != nil {
		return fail(err)
	}
	for _, e := range entries {
		if err := f.walk(ctx, Identity{s.fs, e.inode}, path.Join(p, e.name), directories, visit); err != nil {
			return err
		}
	}
	return nil
}
