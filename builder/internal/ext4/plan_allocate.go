package ext4

import "math/bits"

const (
	// inodeUnit is the step in which a group's range of inodes grows, as chunkBlocks is for its area.
	inodeUnit = 256
	// The first paddedGroups groups each get at least a unit of both. Beyond them, small groups share
	// units, and get at least minAllocation inodes and blocks: a unit of inodes alone takes 4 MiB of the disk.
	paddedGroups  = 64
	minAllocation = 4
	// Files of largeBlocks or more come first in their group, where no small one can move them.
	largeBlocks = 64
	// Small files lie in rows of about rowFiles, each rounded up to rowUnit
	// blocks, so that one that is added or grows usually moves only its own row.
	rowFiles = 128
	rowUnit  = 32
)

// allocator fills a Layout, handing out inodes and blocks in order.
type allocator struct {
	*Layout
	placed    int // groups so far
	nextInode int64
	next      slot
}

func allocate(root, journal *node, groups [][]*node) *Layout {
	a := &allocator{Layout: &Layout{nodes: []*node{root, journal}}, nextInode: firstInode}
	for number := uint32(1); number < firstInode; number++ {
		a.useInode(number, number == rootInode)
	}
	var overflowed []*node
	for _, nodes := range groups {
		overflowed = append(overflowed, a.placeGroup(nodes)...)
	}
	for _, n := range overflowed {
		a.reserve(n, directoryBlocks(n.directory.children))
		a.useBlocks(n.start, n.span())
	}
	return a.Layout
}

// placeGroup gives nodes the next range of inodes and the next area. It returns
// the directories that other groups have filled beyond their reserved blocks, which go after all areas.
func (a *allocator) placeGroup(nodes []*node) (overflowed []*node) {
	fewInodes, fewBlocks := false, false
	a.placed++
	if a.placed > paddedGroups {
		fewInodes, fewBlocks = len(nodes) <= inodeUnit/2, blocksFor(nodes) <= chunkBlocks/2
	}
	// Small groups before a large one move it only when they take another unit.
	if !fewInodes {
		a.nextInode = firstInode + roundUp(a.nextInode-firstInode, inodeUnit)
	}
	if !fewBlocks {
		a.next = slot(roundUp(int64(a.next), chunkBlocks))
	}
	first, start := a.nextInode, a.next
	for _, n := range nodes {
		a.assignInode(n)
	}
	a.placeFiles(nodes)
	for _, n := range nodes {
		if n.directory != nil && !a.placeDirectory(n) {
			overflowed = append(overflowed, n)
		}
	}
	// These come last because a later layer can change the xattrs of a directory here.
	for _, n := range nodes {
		if n.xattrs != nil {
			a.placeXattrs(n)
		}
	}
	a.nextInode = first + withHeadroom(a.nextInode-first, inodeUnit, fewInodes)
	a.next = start + slot(withHeadroom(int64(a.next-start), chunkBlocks, fewBlocks))
	return overflowed
}

// blocksFor returns the blocks of the nodes' content.
func blocksFor(nodes []*node) (blocks int64) {
	for _, n := range nodes {
		if n.directory != nil {
			blocks += n.directory.reserved
		} else {
			blocks += n.contentBlocks()
		}
	}
	return blocks
}

// withHeadroom rounds what a group has taken up to whole units, or that of a small one to a power of two.
func withHeadroom(taken, unit int64, small bool) int64 {
	if !small || taken > unit {
		return sizeClass(taken, unit)
	}
	return 1 << bits.Len64(uint64(max(taken, minAllocation)-1))
}

// placeFiles places the content of all but directories.
func (a *allocator) placeFiles(nodes []*node) {
	for _, n := range nodes {
		if n.directory == nil && n.contentBlocks() >= largeBlocks {
			a.placeContent(n)
		}
	}
	row := a.next
	for _, n := range nodes {
		if n.directory != nil || n.contentBlocks() >= largeBlocks {
			continue
		}
		// Paths say where rows start, since a count would shift with each new file.
		if crc(checksumSeed, []byte(n.entry.Path))%rowFiles == 0 {
			a.next = row + slot(roundUp(int64(a.next-row), rowUnit))
		}
		a.placeContent(n)
	}
}

// assignInode gives n the next inode, unless it has a reserved one.
func (a *allocator) assignInode(n *node) {
	if n.number != 0 {
		return
	}
	n.number = uint32(a.nextInode)
	a.nextInode++
	if n.live() {
		a.nodes = append(a.nodes, n)
		a.useInode(n.number, n.directory != nil)
	}
}

// reserve gives n the next slots, for so many blocks and their extent tree.
func (a *allocator) reserve(n *node, blocks int64) {
	n.start, n.blocks = a.next, blocks
	a.next += slot(n.span())
}

func (a *allocator) placeContent(n *node) {
	a.reserve(n, n.contentBlocks())
	if !n.live() {
		return
	}
	a.useBlocks(n.start, n.span())
	if n.hasContent() {
		for _, e := range n.extents() {
			a.contentSize += n.bytesIn(e)
		}
	}
}

// placeDirectory reserves a directory's blocks, and reports whether they are enough.
func (a *allocator) placeDirectory(n *node) bool {
	a.reserve(n, n.directory.reserved)
	if !n.live() {
		return true
	}
	n.blocks = directoryBlocks(n.directory.children)
	if n.blocks > n.directory.reserved {
		return false
	}
	a.useBlocks(n.start, n.span())
	return true
}

func (a *allocator) placeXattrs(n *node) {
	if len(n.xattrs.inBlock) > 0 {
		n.xattrs.block = a.next
		a.next++
		if n.live() {
			a.useBlocks(n.xattrs.block, 1)
		}
	}
	for _, holder := range n.xattrs.holders {
		if n.live() {
			holder.names, a.valueInodes = 1, true
		}
		a.assignInode(holder)
		a.placeContent(holder)
	}
}

func (a *allocator) group(number int64) *usage {
	for int64(len(a.groups)) <= number {
		a.groups = append(a.groups, usage{})
	}
	a.end = max(a.end, number*blocksPerGroup+dataAt+1)
	return &a.groups[number]
}

func (a *allocator) useInode(number uint32, directory bool) {
	g, i := a.group(int64(number-1)/inodesPerGroup), int64(number-1)%inodesPerGroup
	g.inodeMap.set(i, 1)
	g.inodes++
	g.tableEnd = max(g.tableEnd, i+1)
	if directory {
		g.directories++
	}
}

func (a *allocator) useBlocks(at slot, n int64) {
	a.dataBlocks += n
	for n > 0 {
		block, length := at.block(), at.run(n)
		g := a.group(block / blocksPerGroup)
		g.blockMap.set(block%blocksPerGroup, length)
		g.blocks += length
		a.end = max(a.end, block+length)
		at, n = at+slot(length), n-length
	}
}
