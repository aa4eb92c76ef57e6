// Package ext4 writes a file tree as an ext4 file system in one pass, and reads one back.
//
// The same input gives the same bytes, and similar input gives mostly the same
// blocks: each tree.Group has its own range of inodes and its own area for data,
// both with room to spare, and nothing's place depends on the file system's size.
package ext4

import (
	"math/bits"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	// inodeUnit is the step in which a group's range of inodes grows, as chunkBlocks is for its area.
	inodeUnit = 256
	// The first roomyGroups groups each get at least a unit of both. Beyond them, small groups share
	// units, and get at least smallRoom inodes and blocks: a unit of inodes alone takes 4 MiB of the disk.
	roomyGroups = 64
	smallRoom   = 4
	// Files of largeBlocks or more come first in their group, where no small one can move them.
	largeBlocks = 64
	// Small files lie in rows of about rowFiles, each rounded up to rowUnit
	// blocks, so that one that comes or grows usually moves only its own row.
	rowFiles = 128
	rowUnit  = 32
)

// Layout is the place of every inode and block of a file system's content.
type Layout struct {
	nodes  []*node // that are written, by number
	groups []usage // block groups, up to the last with anything in it

	placed    int // groups so far
	nextInode int64
	next      slot
	end       int64 // the block after the last that is needed

	dataBlocks  int64
	contentSize int64
	valueInodes bool
}

// usage is what content takes of one block group.
type usage struct {
	blockMap, inodeMap bitmap
	blocks, inodes     int64
	folders            int64
	tableEnd           int64 // the inodes up to the last in use
}

// Plan places groups in order, and adds /lost+found unless they have it. The
// layout refers to their entries, which must not change while it is in use.
func Plan(groups []tree.Group) (*Layout, error) { return PlanUnder("/", groups) }

// PlanUnder is Plan for a file system that is to be mounted on the folder top. No entry lies outside that.
func PlanUnder(top string, groups []tree.Group) (*Layout, error) {
	m := namer{top: top, folders: map[string]*node{}, names: map[string][]child{}}
	members := make([][]*node, len(groups))
	for i, g := range groups {
		var err error
		if members[i], err = m.addGroup(g.Entries); err != nil {
			return nil, err
		}
	}
	journal := &node{number: journalInode, names: 1, entry: &tree.Entry{
		Path: "the journal", Type: tree.File, Mode: 0o600, Size: journalBlocks * blockSize,
	}}
	builtIn := []*node{journal}
	if m.folders[m.lostAndFound()] == nil {
		nodes, err := m.addGroup([]*tree.Entry{new(tree.NewDir(m.lostAndFound(), 0o700))})
		if err != nil {
			return nil, err
		}
		builtIn = append(builtIn, nodes...)
	}
	if err := m.finish(); err != nil {
		return nil, err
	}

	l := &Layout{nodes: []*node{m.folders[top], journal}, nextInode: firstInode}
	for number := uint32(1); number < firstInode; number++ {
		l.useInode(number, number == rootInode)
	}
	outgrown := l.placeGroup(builtIn)
	for _, nodes := range members {
		outgrown = append(outgrown, l.placeGroup(nodes)...)
	}
	for _, n := range outgrown {
		l.reserve(n, folderBlocks(n.folder.children))
		l.useBlocks(n.start, n.span())
	}
	return l, nil
}

// placeGroup gives nodes the next range of inodes and the next area. It returns
// the folders that other groups have filled beyond their room, which go after all areas.
func (l *Layout) placeGroup(nodes []*node) (outgrown []*node) {
	fewInodes, fewBlocks := false, false
	if l.placed++; l.placed > roomyGroups {
		fewInodes, fewBlocks = len(nodes) <= inodeUnit/2, roomFor(nodes) <= chunkBlocks/2
	}
	// Small groups before a large one move it only when they take another unit.
	if !fewInodes {
		l.nextInode = firstInode + roundUp(l.nextInode-firstInode, inodeUnit)
	}
	if !fewBlocks {
		l.next = slot(roundUp(int64(l.next), chunkBlocks))
	}
	first, start := l.nextInode, l.next
	for _, n := range nodes {
		l.number(n)
	}
	l.placeFiles(nodes)
	for _, n := range nodes {
		if n.folder != nil && !l.placeFolder(n) {
			outgrown = append(outgrown, n)
		}
	}
	// These come last because a later layer can change the xattrs of a folder here.
	for _, n := range nodes {
		if n.xattrs != nil {
			l.placeXattrs(n)
		}
	}
	l.nextInode = first + withHeadroom(l.nextInode-first, inodeUnit, fewInodes)
	l.next = start + slot(withHeadroom(int64(l.next-start), chunkBlocks, fewBlocks))
	return outgrown
}

// roomFor returns the blocks of the nodes' content.
func roomFor(nodes []*node) (blocks int64) {
	for _, n := range nodes {
		if n.folder != nil {
			blocks += n.folder.room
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
	return 1 << bits.Len64(uint64(max(taken, smallRoom)-1))
}

// placeFiles places the content of all but folders.
func (l *Layout) placeFiles(nodes []*node) {
	for _, n := range nodes {
		if n.folder == nil && n.contentBlocks() >= largeBlocks {
			l.placeContent(n)
		}
	}
	row := l.next
	for _, n := range nodes {
		if n.folder != nil || n.contentBlocks() >= largeBlocks {
			continue
		}
		// Paths say where rows start, since a count would shift with each new file.
		if crc(checksumSeed, []byte(n.entry.Path))%rowFiles == 0 {
			l.next = row + slot(roundUp(int64(l.next-row), rowUnit))
		}
		l.placeContent(n)
	}
}

// number gives n the next inode, unless it has one of the reserved.
func (l *Layout) number(n *node) {
	if n.number != 0 {
		return
	}
	n.number = uint32(l.nextInode)
	l.nextInode++
	if n.live() {
		l.nodes = append(l.nodes, n)
		l.useInode(n.number, n.folder != nil)
	}
}

// reserve gives n the next slots, for so many blocks and their extent tree.
func (l *Layout) reserve(n *node, blocks int64) {
	n.start, n.blocks = l.next, blocks
	l.next += slot(n.span())
}

func (l *Layout) placeContent(n *node) {
	l.reserve(n, n.contentBlocks())
	if n.live() {
		l.useBlocks(n.start, n.span())
		if n.hasContent() {
			for _, e := range n.extents() {
				l.contentSize += n.bytesIn(e)
			}
		}
	}
}

// placeFolder reserves a folder's room, and reports whether that is enough.
func (l *Layout) placeFolder(n *node) bool {
	l.reserve(n, n.folder.room)
	if !n.live() {
		return true
	}
	if n.blocks = folderBlocks(n.folder.children); n.blocks > n.folder.room {
		return false
	}
	l.useBlocks(n.start, n.span())
	return true
}

func (l *Layout) placeXattrs(n *node) {
	if len(n.xattrs.inBlock) > 0 {
		n.xattrs.block = l.next
		l.next++
		if n.live() {
			l.useBlocks(n.xattrs.block, 1)
		}
	}
	for _, holder := range n.xattrs.holders {
		if n.live() {
			holder.names, l.valueInodes = 1, true
		}
		l.number(holder)
		l.placeContent(holder)
	}
}

func (l *Layout) group(number int64) *usage {
	for int64(len(l.groups)) <= number {
		l.groups = append(l.groups, usage{})
	}
	l.end = max(l.end, number*blocksPerGroup+dataAt+1)
	return &l.groups[number]
}

func (l *Layout) useInode(number uint32, folder bool) {
	g, i := l.group(int64(number-1)/inodesPerGroup), int64(number-1)%inodesPerGroup
	g.inodeMap.set(i, 1)
	g.inodes++
	g.tableEnd = max(g.tableEnd, i+1)
	if folder {
		g.folders++
	}
}

func (l *Layout) useBlocks(at slot, n int64) {
	l.dataBlocks += n
	for n > 0 {
		block, length := at.block(), at.run(n)
		g := l.group(block / blocksPerGroup)
		g.blockMap.set(block%blocksPerGroup, length)
		g.blocks += length
		l.end = max(l.end, block+length)
		at, n = at+slot(length), n-length
	}
}

// MinSize returns the size in bytes of the smallest file system that holds the
// layout. Every 8,192 inodes take 128 MiB of it, however small their files are.
func (l *Layout) MinSize() int64 { return l.end * blockSize }

// Used returns the bytes that are not free in a file system of the given size.
// That includes the journal and the inode tables, which df takes off the total
// instead, unless the file system is mounted with minixdf.
func (l *Layout) Used(size int64) int64 {
	blocks := l.dataBlocks
	for group := range ceilDiv(blocksIn(size), blocksPerGroup) {
		blocks += overhead(group)
	}
	return blocks * blockSize
}

// ContentSize returns the sum of what Write passes to its written function.
func (l *Layout) ContentSize() int64 { return l.contentSize }
