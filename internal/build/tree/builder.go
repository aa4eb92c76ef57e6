package tree

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// Limits of Linux and ext4.
const (
	maxName   = 255
	maxTarget = BlockSize - 1
)

// Tree is a set of entries in walk order: the root first, a directory before its
// content, and names in byte order. Every entry's parent is a directory in the tree.
type Tree struct {
	Entries []Entry
	// Note is data that the caller wants cached with the tree.
	Note []byte
}

// Size returns the bytes of file content, counting hard links once.
func (t *Tree) Size() int64 {
	var size int64
	seen := map[uint32]bool{}
	for i := range t.Entries {
		if e := &t.Entries[i]; e.LinkID == 0 || !seen[e.LinkID] {
			seen[e.LinkID] = true
			size += e.Size
		}
	}
	return size
}

// Under returns the tree moved into the directory dir, whose parents are implied.
func (t *Tree) Under(dir string) *Tree {
	dir = path.Clean("/" + dir)
	var entries []Entry
	for p := dir; p != "/"; {
		p = path.Dir(p)
		entries = append(entries, impliedDir(p))
	}
	slices.Reverse(entries)
	entries = slices.Grow(entries, len(t.Entries))
	for _, e := range t.Entries {
		if e.Path == "/" {
			e.Path = dir
		} else if dir != "/" {
			e.Path = dir + e.Path
		}
		entries = append(entries, e)
	}
	return &Tree{Entries: entries, Note: t.Note}
}

// Builder collects entries in any order, as unpacking an archive would: a later
// entry replaces an earlier one, missing parents are implied, and a symlink
// among the parents is followed inside the tree. It is not safe for concurrent use.
type Builder struct {
	// Note becomes the tree's.
	Note []byte

	root   *node
	pack   *pack
	links  uint32
	budget budget
}

// NewBuilder returns a builder that keeps the content given to AddFile in
// memory. Cached gives one that keeps it in the cache.
func NewBuilder() *Builder {
	root := impliedDir("/")
	return &Builder{root: &node{Entry: &root}}
}

// Add puts an entry in the tree. A directory over a directory keeps the content.
func (b *Builder) Add(e Entry) error {
	if err := validate(&e); err != nil {
		return fmt.Errorf("%q: %w", e.Path, err)
	}
	e.Path = path.Clean("/" + e.Path)
	if e.Path == "/" {
		if e.Type != Dir {
			return fmt.Errorf("the root cannot be a %s", e.Type)
		}
		b.root.Entry = &e
		return nil
	}
	dir, err := b.makeParents(&e)
	if err != nil {
		return fmt.Errorf("%.300s: %w", e.Path, err)
	}
	name := path.Base(e.Path)
	if old := dir.children[name]; old != nil && old.Type == Dir && e.Type == Dir {
		if !e.Implied {
			e.Path = old.Path
			old.Entry = &e
		}
		return nil
	}
	dir.attach(name, &node{Entry: &e})
	return nil
}

// makeParents returns the directory that e goes in, and checks the limits.
func (b *Builder) makeParents(e *Entry) (*node, error) {
	dir, err := b.root.directory(path.Dir(e.Path), func(parent *node, name string) *node {
		implied := impliedDir("")
		n := parent.attach(name, &node{Entry: &implied})
		b.budget.count(n.Entry)
		return n
	})
	if err != nil {
		return nil, err
	}
	if len(strings.TrimSuffix(dir.Path, "/"))+1+len(path.Base(e.Path)) > maxPath {
		return nil, errPath
	}
	b.budget.count(e)
	return dir, b.budget.check()
}

// AddAll adds entries in order.
func (b *Builder) AddAll(entries ...Entry) error {
	for _, e := range entries {
		if err := b.Add(e); err != nil {
			return err
		}
	}
	return nil
}

// AddFile adds a file with all that r gives as its content.
func (b *Builder) AddFile(e Entry, r io.Reader) error {
	e.Type = File
	if err := b.store(&e, r); err != nil {
		return err
	}
	return b.Add(e)
}

// store keeps content, and notes its size, digest and place in e.
func (b *Builder) store(e *Entry, r io.Reader) error {
	if b.pack != nil {
		if err := b.pack.add(e, r); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
		return nil
	}
	content, err := io.ReadAll(r)
	if err != nil {
		return fmt.Errorf("%s: %w", e.Path, err)
	}
	held := NewFile(e.Path, e.Mode, content)
	e.Size, e.SHA256, e.Data = held.Size, held.SHA256, held.Data
	return nil
}

// Link adds p as a hard link to an entry that is already in the tree.
func (b *Builder) Link(p, target string) error {
	n := b.root.find(target)
	if n == nil {
		return fmt.Errorf("%s is a hard link to %s, which is not in the same archive or layer", p, target)
	}
	if n.Type == Dir || n.Type == Deleted {
		return fmt.Errorf("%s is a hard link to %s, which is a %s", p, target, n.Type)
	}
	if n.LinkID == 0 {
		b.links++
		n.LinkID = b.links
	}
	e := *n.Entry
	e.Path = p
	return b.Add(e)
}

// Graft adds all of another tree, keeping its hard links apart from this one's.
func (b *Builder) Graft(t *Tree) error {
	first := b.links
	for _, e := range t.Entries {
		if e.Implied {
			if n, _ := b.root.follow(e.Path, nil); n != nil && n.Type == Dir {
				continue
			}
		}
		if e.LinkID != 0 {
			e.LinkID += first
			b.links = max(b.links, e.LinkID)
		}
		if err := b.Add(e); err != nil {
			return err
		}
	}
	return nil
}

// Find returns the entry at p, to read or change in place, or nil. It does not
// follow a symlink in the last name.
func (b *Builder) Find(p string) *Entry {
	if n := b.root.find(p); n != nil {
		return n.Entry
	}
	return nil
}

// Remove takes p, and all below it, out of the tree if it is there.
func (b *Builder) Remove(p string) {
	if n := b.root.find(p); n != nil && n.parent != nil {
		delete(n.parent.children, path.Base(n.Path))
	}
}

// Walk visits every entry in walk order. visit may change anything but Path and Type.
func (b *Builder) Walk(visit func(*Entry)) {
	b.root.walk(func(n *node) { visit(n.Entry) })
}

// Tree returns what has been added.
func (b *Builder) Tree() *Tree {
	count := 0
	b.Walk(func(*Entry) { count++ })
	t := &Tree{Note: b.Note, Entries: make([]Entry, 0, count)}
	b.Walk(func(e *Entry) { t.Entries = append(t.Entries, *e) })
	return t
}

func validate(e *Entry) error {
	if strings.ContainsRune(e.Path, 0) || strings.ContainsRune(e.Target, 0) {
		return errors.New("the name holds a NUL byte")
	}
	for name := range strings.SplitSeq(e.Path, "/") {
		if len(name) > maxName {
			return fmt.Errorf("a name is longer than %d bytes", maxName)
		}
	}
	if e.Type == Symlink && (e.Target == "" || len(e.Target) > maxTarget) {
		return fmt.Errorf("a symlink's target must be 1 to %d bytes long", maxTarget)
	}
	return nil
}
