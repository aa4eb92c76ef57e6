// Package ext4 writes a file tree as an ext4 file system in one pass, and reads one back.
//
// The same input gives the same bytes, and similar input gives mostly the same
// blocks: each tree.Group has its own range of inodes and its own area for data,
// both with headroom, and no position depends on the file system's size.
package ext4

import (
	"github.com/nodebake/nodebake/internal/build/tree"
)

// Layout is the position of every inode and block of a file system's content.
type Layout struct {
	nodes  []*node // that are written, by number
	groups []usage // block groups, up to the last with anything in it

	end int64 // the block after the last that is needed

	dataBlocks  int64
	contentSize int64
	valueInodes bool
}

// usage is what content takes of one block group.
type usage struct {
	blockMap, inodeMap bitmap
	blocks, inodes     int64
	directories        int64
	tableEnd           int64 // the inodes up to the last in use
}

// Plan places groups in order, and adds /lost+found unless they have it. The
// layout refers to their entries, which must not change while it is in use.
func Plan(groups []tree.Group) (*Layout, error) { return PlanUnder("/", groups) }

// PlanUnder is Plan for a file system that is to be mounted on the directory top. No entry lies outside that.
func PlanUnder(top string, groups []tree.Group) (*Layout, error) {
	t := nodeTree{top: top, directories: map[string]*node{}, names: map[string][]child{}}
	journal := &node{number: journalInode, names: 1, entry: &tree.Entry{
		Path: "the journal", Type: tree.File, Mode: 0o600, Size: journalBlocks * blockSize,
	}}
	// The first group has what every file system needs.
	nodeGroups := [][]*node{{journal}}
	for _, g := range groups {
		nodes, err := t.addGroup(g.Entries)
		if err != nil {
			return nil, err
		}
		nodeGroups = append(nodeGroups, nodes)
	}
	if t.directories[t.lostAndFound()] == nil {
		nodes, err := t.addGroup([]*tree.Entry{new(tree.NewDir(t.lostAndFound(), 0o700))})
		if err != nil {
			return nil, err
		}
		nodeGroups[0] = append(nodeGroups[0], nodes...)
	}
	if err := t.finish(); err != nil {
		return nil, err
	}
	return allocate(t.directories[top], journal, nodeGroups), nil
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
