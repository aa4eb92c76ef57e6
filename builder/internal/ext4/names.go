package ext4

import (
	"errors"
	"fmt"
	"path"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const lostAndFound = "/lost+found"

// namer turns entries into nodes, and gives folders their names.
type namer struct {
	top     string           // the path of the root folder
	folders map[string]*node // that are not shadowed
	// names are those that are not shadowed, by the path of their folder, which may come in a later group.
	names map[string][]child
	// parents are the keys of names in the order they came, with an entry to blame for each.
	parents []*tree.Entry
}

func (m *namer) lostAndFound() string { return path.Join(m.top, lostAndFound) }

func entryError(e *tree.Entry, err error) error {
	return fmt.Errorf("store %q in ext4: %w", e.Path, err)
}

// addGroup returns a group's nodes, in the order of their first names.
func (m *namer) addGroup(entries []*tree.Entry) ([]*node, error) {
	nodes := make([]*node, 0, len(entries))
	linked := map[uint32]*node{}
	own := map[string][]child{}
	for _, e := range entries {
		n := linked[e.LinkID]
		if n == nil {
			var err error
			if n, err = newNode(e); err != nil && e.Shadowed {
				continue // replacing it is how a user gets rid of what cannot be stored
			} else if err != nil {
				return nil, entryError(e, err)
			}
			nodes = append(nodes, n)
			if e.LinkID != 0 {
				linked[e.LinkID] = n
			}
		}
		c := child{name: path.Base(e.Path), node: n}
		c.hash = nameHash(c.name)
		if e.Path != m.top {
			dir := path.Dir(e.Path)
			own[dir] = append(own[dir], c)
		}
		if !e.Shadowed {
			if err := m.addName(e, c); err != nil {
				return nil, entryError(e, err)
			}
		}
	}
	for _, n := range nodes {
		if n.folder != nil {
			sortChildren(own[n.entry.Path])
			n.folder.room = folderBlocks(own[n.entry.Path])
		}
	}
	return nodes, nil
}

func (m *namer) addName(e *tree.Entry, c child) error {
	if err := checkPath(e.Path); err != nil {
		return err
	}
	if c.node.names++; c.node.names > maxLinks {
		return fmt.Errorf("it is one of more than %d hard links to a file", maxLinks)
	}
	switch {
	case e.Type != c.node.entry.Type:
		return fmt.Errorf("a %s cannot be a hard link to a %s", e.Type, c.node.entry.Type)
	case e.Type == tree.Dir && m.folders[e.Path] != nil:
		return errors.New("it is given twice")
	case e.Type == tree.Dir:
		m.folders[e.Path] = c.node
	case e.Path == m.top || e.Path == m.lostAndFound():
		return fmt.Errorf("it must be a folder, not a %s", e.Type)
	}
	if e.Path != m.top {
		dir := path.Dir(e.Path)
		if m.names[dir] == nil {
			m.parents = append(m.parents, e)
		}
		m.names[dir] = append(m.names[dir], c)
	}
	return nil
}

// finish puts every name in its folder.
func (m *namer) finish() error {
	root := m.folders[m.top]
	if root == nil {
		return errors.New("plan ext4: no group has the root folder")
	}
	root.number, root.folder.parent = rootInode, root
	for _, first := range m.parents {
		dir := path.Dir(first.Path)
		n, children := m.folders[dir], m.names[dir]
		if n == nil {
			return entryError(first, fmt.Errorf("no group has a folder %q", dir))
		}
		sortChildren(children)
		for i, c := range children {
			if i > 0 && c.name == children[i-1].name {
				return entryError(&tree.Entry{Path: path.Join(dir, c.name)}, errors.New("it is given twice"))
			}
			if c.node.folder != nil {
				c.node.folder.parent = n
			}
		}
		if folderBlocks(children) > maxFolderBlocks {
			return entryError(n.entry, fmt.Errorf("%d names are too many for one folder", len(children)))
		}
		n.folder.children = children
	}
	return nil
}
