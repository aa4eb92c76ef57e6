package tree

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
)

// View is the result of a merge. Its lookups follow symlinks inside the tree.
type View struct {
	root   *node
	layers []mergedLayer
}

type mergedLayer struct {
	name    string
	replace bool
	nodes   []*node
}

// Stat returns what p leads to, or nil.
func (v *View) Stat(p string) *Entry {
	if n, _ := v.root.follow(p, nil); n != nil {
		return n.Entry
	}
	return nil
}

// Lstat is Stat, but returns a symlink in the last name as it is.
func (v *View) Lstat(p string) *Entry {
	if n := v.root.find(p); n != nil {
		return n.Entry
	}
	return nil
}

// ReadFile returns the content of the file that p leads to.
func (v *View) ReadFile(p string) ([]byte, error) {
	e := v.Stat(p)
	if e == nil {
		return nil, fmt.Errorf("%s: %w", p, fs.ErrNotExist)
	}
	return e.ReadAll()
}

// ReadDir returns the entries of the directory that p leads to, by name.
func (v *View) ReadDir(p string) []*Entry {
	n, _ := v.root.follow(p, nil)
	if n == nil {
		return nil
	}
	var entries []*Entry
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		entries = append(entries, n.children[name].Entry)
	}
	return entries
}

// Walk visits what p leads to and all below it, in walk order.
func (v *View) Walk(p string, visit func(*Entry)) {
	if n, _ := v.root.follow(p, nil); n != nil {
		n.walk(func(n *node) { visit(n.Entry) })
	}
}

// Groups returns what each layer gave, in the order of the merge.
func (v *View) Groups() []Group {
	groups := make([]Group, len(v.layers))
	for i, l := range v.layers {
		groups[i] = Group{Name: l.name, Entries: make([]*Entry, len(l.nodes))}
		for j, n := range l.nodes {
			groups[i].Entries[j] = n.Entry
		}
	}
	return groups
}

// Tree returns the merge as one tree.
func (v *View) Tree() *Tree {
	t := &Tree{}
	links := map[[2]uint32]uint32{}
	v.root.walk(func(n *node) {
		e := *n.Entry
		if e.LinkID != 0 {
			inode := [2]uint32{uint32(n.layer), e.LinkID}
			if links[inode] == 0 {
				links[inode] = uint32(len(links)) + 1
			}
			e.LinkID = links[inode]
		}
		t.Entries = append(t.Entries, e)
	})
	return t
}
