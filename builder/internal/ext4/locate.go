package ext4

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Visit is given a range of bytes, counted from the start of the file system.
type Visit func(offset, length int64)

// LocateFile visits what Linux reads to open and read p: the inodes and directories on its path, and its content.
// For a directory, that is all that is in it. It follows no symlink, and visits nothing if p is missing.
func (l *Layout) LocateFile(p string, visit Visit) {
	chain := l.lookUp(p)
	for i, n := range chain {
		if i == len(chain)-1 {
			n.locateTree(visit, visit, nil)
			return
		}
		n.locateInode(visit)
		n.locateContent(visit)
	}
}

// LocateMetadata visits every inode and directory, except in the trees at the given paths.
func (l *Layout) LocateMetadata(except []string, visit Visit) {
	l.nodes[0].locateTree(visit, func(int64, int64) {}, except)
}

// LocateMount visits what Linux reads to mount the file system: its superblock and first descriptors,
// the root's inode, and the journal's superblock.
func (l *Layout) LocateMount(visit Visit) {
	root, journal := l.nodes[0], l.nodes[1]
	visit(0, headBlocks(0)*blockSize)
	root.locateInode(visit)
	locateSlots(journal.start, 1, visit)
}

// LocateBackups visits the copies of the superblock, and the descriptors, in a file system of size bytes.
// Linux updates the former when it first mounts that for writing.
func (l *Layout) LocateBackups(size int64, visit Visit) {
	for group := range ceilDiv(blocksIn(size), blocksPerGroup) {
		if sparseCopy(group) || group%groupsPerMeta == 0 {
			visit(group*blocksPerGroup*blockSize, headBlocks(group)*blockSize)
		}
	}
}

// LocateFirstWrites visits where a first boot is likely to write in a file system of size bytes:
// the start of the journal, the bitmaps of the first groups and of the last, and the space after the content.
func (l *Layout) LocateFirstWrites(size int64, visit Visit) {
	const firstGroups, journalWritten, spaceWritten = 16, 8 << 20, 4 << 20
	locateSlots(l.nodes[1].start, journalWritten/blockSize, visit)
	groups := ceilDiv(blocksIn(size), blocksPerGroup)
	for group := range groups {
		if group < firstGroups || group == groups-1 {
			visit((group*blocksPerGroup+blockBitmapAt)*blockSize, 2*blockSize)
		}
	}
	visit(l.MinSize(), min(spaceWritten, size-l.MinSize()))
}

// lookUp returns the nodes from the root to p, or nil if p is missing.
func (l *Layout) lookUp(p string) []*node {
	n := l.nodes[0]
	if !paths.Within(p, n.entry.Path) {
		return nil
	}
	chain := []*node{n}
	for name := range strings.FieldsFuncSeq(path.Clean(p)[len(n.entry.Path):], func(r rune) bool { return r == '/' }) {
		if n.directory == nil {
			return nil
		}
		i, found := slices.BinarySearchFunc(n.directory.children, child{name: name, hash: nameHash(name)}, func(a, b child) int {
			return cmp.Or(cmp.Compare(a.hash, b.hash), strings.Compare(a.name, b.name))
		})
		if !found {
			return nil
		}
		n = n.directory.children[i].node
		chain = append(chain, n)
	}
	return chain
}

func (n *node) locateTree(metadata, content Visit, except []string) {
	if n.directory == nil {
		n.locateInode(metadata)
		n.locateContent(content)
		return
	}
	if slices.Contains(except, n.entry.Path) {
		return
	}
	n.locateInode(metadata)
	n.locateContent(metadata)
	for _, c := range n.directory.children {
		c.node.locateTree(metadata, content, except)
	}
}

func (n *node) locateInode(visit Visit) {
	group, i := int64(n.number-1)/inodesPerGroup, int64(n.number-1)%inodesPerGroup
	visit((group*blocksPerGroup+inodeTableAt)*blockSize+i*inodeSize, inodeSize)
	if n.xattrs != nil && len(n.xattrs.inBlock) > 0 {
		locateSlots(n.xattrs.block, 1, visit)
	}
}

func (n *node) locateContent(visit Visit) { locateSlots(n.start, n.span(), visit) }

func locateSlots(at slot, n int64, visit Visit) {
	for n > 0 {
		length := at.run(n)
		visit(at.block()*blockSize, length*blockSize)
		at, n = at+slot(length), n-length
	}
}
