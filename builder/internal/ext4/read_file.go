package ext4

import (
	"io"
	"slices"
	"sort"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// File is the content of a file. It holds nothing that needs closing.
type File struct {
	*io.SectionReader
	content *content
}

// Close does nothing. It makes a File an io.ReadCloser.
func (f *File) Close() error { return nil }

// Holes returns the ranges of the file that have no data on the disk.
func (f *File) Holes() []tree.Span {
	var holes []tree.Span
	var at int64
	upTo := func(end int64) {
		end = min(end, f.Size())
		if end > at {
			holes = append(holes, tree.Span{Offset: at, Length: end - at})
		}
	}
	size := f.content.fs.blockSize
	for _, e := range f.content.extents {
		upTo(e.logical * size)
		at = (e.logical + e.length) * size
	}
	upTo(f.Size())
	return holes
}

// content is an inode's blocks, and zeros where it has none.
type content struct {
	fs      *FS
	inode   *stored
	extents []extent

	next, total int64          // the first logical block not yet mapped, and how many are
	visited     map[int64]bool // blocks of the map, which must not loop
}

func (f *FS) content(s *stored) (*content, error) {
	c := &content{fs: f, inode: s, visited: map[int64]bool{}}
	if s.Flags&flagExtents != 0 {
		depth := decode[extentHeader](s.Map[:]).Depth
		return c, c.addTree(s.Map[:], min(depth, maxExtentDepth))
	}
	// Without extents, an inode lists 12 blocks and then three ever deeper trees of lists.
	const direct = 12
	for i, block := range decode[[inodeMapSize / 4]uint32](s.Map[:]) {
		if err := c.addIndirect(int64(block), max(i+1-direct, 0)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (f *FS) open(s *stored) (*File, error) {
	c, err := f.content(s)
	if err != nil {
		return nil, err
	}
	return &File{SectionReader: io.NewSectionReader(c, 0, s.size()), content: c}, nil
}

// readAll returns the content of an inode whose size the caller has checked.
func (f *FS) readAll(s *stored) ([]byte, error) {
	c, err := f.content(s)
	if err != nil {
		return nil, err
	}
	data := make([]byte, s.size())
	return data, readAt(c, data, 0)
}

func (c *content) invalid() error {
	return corrupt("inode %d has an invalid block map", c.inode.number)
}

func (c *content) add(e extent, hasData bool) error {
	c.total += e.length
	if e.length == 0 || e.logical < c.next || e.block == 0 || e.block+e.length > c.fs.blocks || c.total > c.fs.blocks {
		return c.invalid()
	}
	c.next = e.logical + e.length
	if hasData {
		c.extents = append(c.extents, e)
	}
	return nil
}

func (c *content) mapBlock(block int64) ([]byte, error) {
	if c.visited[block] {
		return nil, c.invalid()
	}
	c.visited[block] = true
	return c.fs.read(block, 0, c.fs.blockSize)
}

func (c *content) addTree(b []byte, depth uint16) error {
	h := decode[extentHeader](b)
	end := (1 + int(h.Max)) * extentSize
	if h.Magic != extentMagic || h.Depth != depth || h.Entries > h.Max || end > len(b) {
		return c.invalid()
	}
	if inBlock := len(b) > inodeMapSize; inBlock && c.fs.checksums && decode[uint32](b[end:]) != crc(c.inode.seed, b[:end]) {
		return corrupt("an extent block of inode %d has a wrong checksum", c.inode.number)
	}
	for range h.Entries {
		b = b[extentSize:]
		if depth == 0 {
			leaf := decode[extentLeaf](b)
			e := extent{logical: int64(leaf.Logical), block: join(uint32(leaf.BlockHi), leaf.BlockLo), length: int64(leaf.Length)}
			hasData := e.length <= maxExtentLength
			if !hasData {
				e.length -= maxExtentLength
			}
			if err := c.add(e, hasData); err != nil {
				return err
			}
			continue
		}
		index := decode[extentIndex](b)
		below, err := c.mapBlock(join(uint32(index.BlockHi), index.BlockLo))
		if err != nil {
			return err
		}
		if err := c.addTree(below, depth-1); err != nil {
			return err
		}
	}
	return nil
}

func (c *content) addIndirect(block int64, depth int) error {
	if block == 0 {
		span := int64(1)
		for range depth {
			span *= c.fs.blockSize / 4
		}
		c.next += span
		return nil
	}
	if depth == 0 {
		return c.add(extent{logical: c.next, block: block, length: 1}, true)
	}
	list, err := c.mapBlock(block)
	if err != nil {
		return err
	}
	for below := range slices.Chunk(list, 4) {
		if err := c.addIndirect(int64(decode[uint32](below)), depth-1); err != nil {
			return err
		}
	}
	return nil
}

func (c *content) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	size, end := c.fs.blockSize, offset+int64(len(p))
	first := sort.Search(len(c.extents), func(i int) bool { return (c.extents[i].logical+c.extents[i].length)*size > offset })
	for _, e := range c.extents[first:] {
		from, to := max(e.logical*size, offset), min((e.logical+e.length)*size, end)
		if from >= to {
			break
		}
		if err := readAt(c.fs.r, p[from-offset:to-offset], (e.block-e.logical)*size+from); err != nil {
			return int(from - offset), err
		}
	}
	return len(p), nil
}
