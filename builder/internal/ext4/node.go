package ext4

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// node is an inode to be written, or the space that a shadowed one keeps reserved.
type node struct {
	entry     *tree.Entry
	directory *directory
	xattrs    *xattrs

	number uint32
	names  uint32 // that are not shadowed
	// The node's content takes so many blocks from start, and its extent tree follows.
	start  slot
	blocks int64

	holdsValue bool // of another node's xattr
}

// newNode checks that ext4 can store e.
func newNode(e *tree.Entry) (*node, error) {
	if err := validateEntry(e); err != nil {
		return nil, err
	}
	n := &node{entry: e}
	if e.Type == tree.Dir {
		n.directory = &directory{}
	}
	var err error
	if len(e.Xattrs) > 0 {
		n.xattrs, err = planXattrs(e)
	}
	return n, err
}

func validatePath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) != p || strings.ContainsRune(p, 0) {
		return errors.New("the path is not absolute and clean")
	}
	if len(path.Base(p)) > maxName {
		return fmt.Errorf("the name is longer than %d bytes", maxName)
	}
	return nil
}

func validateEntry(e *tree.Entry) error {
	if mode, _ := typeCodes(e.Type); mode == 0 {
		return fmt.Errorf("ext4 has no inode for a %s", e.Type)
	}
	if e.Mode > modePermissions {
		return fmt.Errorf("mode %#o has more than permissions in it", e.Mode)
	}
	switch e.Type {
	case tree.Dir:
		if e.LinkID != 0 {
			return errors.New("a directory cannot have hard links")
		}
	case tree.Symlink:
		if e.Target == "" || len(e.Target) > maxTarget || strings.ContainsRune(e.Target, 0) {
			return fmt.Errorf("a symlink's target must be 1 to %d bytes, none of them NUL", maxTarget)
		}
	case tree.CharDevice, tree.BlockDevice:
		if e.Major > maxMajor || e.Minor > maxMinor {
			return fmt.Errorf("device %d:%d is beyond Linux's %d:%d", e.Major, e.Minor, maxMajor, maxMinor)
		}
	case tree.File:
		return validateContent(e)
	}
	return nil
}

func validateContent(e *tree.Entry) error {
	if e.Size < 0 || e.Size > maxFileSize {
		return fmt.Errorf("its size is %d bytes, and ext4's files are under 16 TiB", e.Size)
	}
	if e.Data.File == "" && int64(len(e.Data.Bytes)) != e.Size {
		return fmt.Errorf("its size is %d bytes, but its content has %d", e.Size, len(e.Data.Bytes))
	}
	var end int64
	for _, h := range e.Data.Holes {
		aligned := (h.Offset|h.Length)%blockSize == 0
		if !aligned || h.Offset < end || h.Length <= 0 || h.Length > roundUp(e.Size, blockSize)-h.Offset {
			return fmt.Errorf("the hole of %d bytes at %d is not whole blocks, in order and inside the file", h.Length, h.Offset)
		}
		end = h.Offset + h.Length
	}
	return nil
}

func (n *node) live() bool { return n.names > 0 }

// mapped reports whether the node has an extent tree.
func (n *node) mapped() bool { return hasBlockMap(n.entry.Type, int64(len(n.entry.Target))) }

// hasBlockMap reports whether an inode's content is in blocks. A short symlink's target is in the inode itself.
func hasBlockMap(t tree.Type, targetSize int64) bool {
	return t == tree.File || t == tree.Dir || t == tree.Symlink && targetSize >= inodeMapSize
}

func (n *node) size() int64 {
	switch n.entry.Type {
	case tree.File:
		return n.entry.Size
	case tree.Symlink:
		return int64(len(n.entry.Target))
	case tree.Dir:
		return n.blocks * blockSize
	}
	return 0
}

func (n *node) holes() []tree.Span {
	if n.entry.Type != tree.File {
		return nil
	}
	return n.entry.Data.Holes
}

// contentBlocks returns the blocks that a node other than a directory needs.
func (n *node) contentBlocks() int64 {
	if !n.mapped() {
		return 0
	}
	blocks := ceilDiv(n.size(), blockSize)
	for _, h := range n.holes() {
		blocks -= h.Length / blockSize
	}
	return blocks
}

// extents maps a placed node's content. They are computed each time rather than kept, to save memory.
func (n *node) extents() []extent {
	if n.blocks == 0 {
		return nil
	}
	var extents []extent
	at, logical := n.start, int64(0)
	mapUpTo := func(end int64) {
		for logical < end {
			length := at.run(end - logical)
			extents = append(extents, extent{logical: logical, block: at.block(), length: length})
			at, logical = at+slot(length), logical+length
		}
	}
	for _, h := range n.holes() {
		mapUpTo(h.Offset / blockSize)
		logical += h.Length / blockSize
	}
	mapUpTo(ceilDiv(n.size(), blockSize))
	return extents
}

// span returns the blocks of a placed node's content and extent tree.
func (n *node) span() int64 { return n.blocks + treeBlocks(len(n.extents())) }

func (n *node) links() uint16 {
	if n.directory == nil {
		return uint16(n.names)
	}
	links := 2
	for _, c := range n.directory.children {
		if c.node.directory != nil {
			links++
		}
	}
	if links > maxLinks {
		return 1 // dir_nlink: too many to count
	}
	return uint16(links)
}

// hasContent reports whether the node's blocks are copied from its entry.
func (n *node) hasContent() bool { return n.directory == nil && n.number != journalInode }

// bytesIn returns how much of one of the node's extents lies before its end.
func (n *node) bytesIn(e extent) int64 {
	return min(e.length*blockSize, n.size()-e.logical*blockSize)
}
