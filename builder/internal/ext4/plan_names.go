package ext4

import (
	"errors"
	"fmt"
	"path"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const lostAndFound = "/lost+found"

// nodeTree turns entries into nodes, and fills the directories.
type nodeTree struct {
	top         string           // the path of the root directory
	directories map[string]*node // that are not shadowed
	// names are those that are not shadowed, by the path of their directory, which may come in a later group.
	names map[string][]child
	// parents has the first entry of each directory in names, in order, for error messages.
	parents []*tree.Entry
}

func (t *nodeTree) lostAndFound() string { return path.Join(t.top, lostAndFound) }

func entryError(e *tree.Entry, err error) error {
	return fmt.Errorf("store %q in ext4: %w", e.Path, err)
}

// addGroup returns a group's nodes, in the order of their first names.
func (t *nodeTree) addGroup(entries []*tree.Entry) ([]*node, error) {
	nodes := make([]*node, 0, len(entries))
	linked := map[uint32]*node{}
	own := map[string][]child{}
	for _, e := range entries {
		n := linked[e.LinkID]
		if n == nil {
			var err error
			n, err = newNode(e)
			if err != nil && e.Shadowed {
				continue // replacing it is how a user gets rid of what cannot be stored
			}
			if err != nil {
				return nil, entryError(e, err)
			}
			nodes = append(nodes, n)
			if e.LinkID != 0 {
				linked[e.LinkID] = n
			}
		}
		c := child{name: path.Base(e.Path), node: n}
		c.hash = nameHash(c.name)
		if e.Path != t.top {
			dir := path.Dir(e.Path)
			own[dir] = append(own[dir], c)
		}
		if !e.Shadowed {
			if err := t.addName(e, c); err != nil {
				return nil, entryError(e, err)
			}
		}
	}
	for _, n := range nodes {
		if n.directory != nil {
			sortChildren(own[n.entry.Path])
			n.directory.reserved = directoryBlocks(own[n.entry.Path])
		}
	}
	return nodes, nil
}

func (t *nodeTree) addName(e *tree.Entry, c child) error {
	if err := validatePath(e.Path); err != nil {
		return err
	}
	c.node.names++
	if c.node.names > maxLinks {
		return fmt.Errorf("it is one of more than %d hard links to a file", maxLinks)
	}
	switch {
	case e.Type != c.node.entry.Type:
		return fmt.Errorf("a %s cannot be a hard link to a %s", e.Type, c.node.entry.Type)
	case e.Type == tree.Dir && t.directories[e.Path] != nil:
		return errors.New("it is given twice")
	case e.Type == tree.Dir:
		t.directories[e.Path] = c.node
	case e.Path == t.top || e.Path == t.lostAndFound():
		return fmt.Errorf("it must be a directory, not a %s", e.Type)
	}
	if e.Path != t.top {
		dir := path.Dir(e.Path)
		if t.names[dir] == nil {
			t.parents = append(t.parents, e)
		}
		t.names[dir] = append(t.names[dir], c)
	}
	return nil
}

// finish puts every name in its directory.
func (t *nodeTree) finish() error {
	root := t.directories[t.top]
	if root == nil {
		return errors.New("plan ext4: no group has the root directory")
	}
	root.number, root.directory.parent = rootInode, root
	for _, first := range t.parents {
		dir := path.Dir(first.Path)
		n, children := t.directories[dir], t.names[dir]
		if n == nil {
			return entryError(first, fmt.Errorf("no group has a directory %q", dir))
		}
		sortChildren(children)
		for i, c := range children {
			if i > 0 && c.name == children[i-1].name {
				return entryError(&tree.Entry{Path: path.Join(dir, c.name)}, errors.New("it is given twice"))
			}
			if c.node.directory != nil {
				c.node.directory.parent = n
			}
		}
		if directoryBlocks(children) > maxDirectoryBlocks {
			return entryError(n.entry, fmt.Errorf("%d names are too many for one directory", len(children)))
		}
		n.directory.children = children
	}
	return nil
}
