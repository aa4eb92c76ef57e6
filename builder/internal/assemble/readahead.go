package assemble

import (
	"maps"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/bootfiles"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/verity"
	"github.com/nodebake/nodebake/internal/spec/readlist"
	"github.com/nodebake/nodebake/manifests"
)

// probedEnd is how much of each end of a partition udev reads, to see what is on it.
const probedEnd = mib

// volume is a file system on the disk.
type volume struct {
	fs *ext4.Layout
	// visit takes ranges of the file system, and passes on those of the disk.
	visit ext4.Visit
}

// blockQueue collects the blocks of ranges of the disk, each block once.
type blockQueue struct {
	pending, taken map[int64]bool
	extents        []readlist.Extent
}

func (q *blockQueue) add(offset, length int64) {
	for block := offset / readlist.BlockSize; block*readlist.BlockSize < offset+length; block++ {
		if !q.taken[block] {
			q.taken[block], q.pending[block] = true, true
		}
	}
}

// flush lists what was added since the last call, in the order of the disk.
func (q *blockQueue) flush() {
	for _, block := range slices.Sorted(maps.Keys(q.pending)) {
		q.extents = readlist.Append(q.extents, block)
	}
	clear(q.pending)
}

// readList returns the blocks that the first boot reads ahead.
func (img *Image) readList(files bootfiles.Files) readlist.List {
	q := &blockQueue{pending: map[int64]bool{}, taken: map[int64]bool{}}
	l := img.Layout
	offset, size := l.Last()
	growing := volume{img.growing, func(at, length int64) { q.add(offset+at, length) }}
	volumes := []volume{growing}
	if img.sealed != nil {
		root := volume{img.sealed.fs, func(at, length int64) {
			q.add(l.RootOffset+at, length)
			verity.Locate(l.RootSize, at, length, func(at, length int64) { q.add(l.HashOffset+at, length) })
		}}
		volumes = []volume{root, growing}
		root.fs.LocateMount(root.visit)
		root.fs.LocateFile(manifests.ManifestPath, root.visit) // /init reads it
	}
	growing.fs.LocateMount(growing.visit)
	growing.fs.LocateBackups(size, growing.visit)
	q.flush()

	each := func(locate func(v volume)) {
		for _, v := range volumes {
			locate(v)
		}
		q.flush()
	}
	addFiles := func(paths []string) {
		for _, p := range paths {
			each(func(v volume) { v.fs.LocateFile(p, v.visit) })
		}
	}
	addFiles(files.Init)
	// Any path may be looked up, and all inodes and directories together are small.
	each(func(v volume) { v.fs.LocateMetadata(files.Images, v.visit) })
	// A write waits for its block too.
	growing.fs.LocateFirstWrites(size, growing.visit)
	for _, boundary := range []int64{l.ESPOffset, l.RootOffset, l.RootOffset + l.RootSize, offset, offset + size} {
		q.add(boundary-probedEnd, 2*probedEnd) // the disk has that much before the first partition and after the last
	}
	q.flush()
	addFiles(files.System)
	list := readlist.List{Writable: offset / readlist.BlockSize, Boot: q.extents}

	q.extents = nil
	addFiles(files.Images)
	list.Images = q.extents
	return list
}
