package ext4

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

const (
	recordSize = 8
	// A block of names ends in a record of tailType that holds its checksum.
	tailSize = recordSize + 4
	tailType = 0xde
	leafRoom = blockSize - tailSize
	dotSize  = recordSize + 4 // the record of "." or ".."

	// Index blocks look like blocks without names to a reader that knows no index.
	rootIndexAt = 2*dotSize + indexInfoSize
	nodeIndexAt = recordSize
	// indexSize is that of an indexEntry, and of the tail that holds an index block's checksum.
	indexSize     = 8
	indexInfoSize = 8
	rootLimit     = (blockSize-rootIndexAt)/indexSize - 1
	nodeLimit     = (blockSize-nodeIndexAt)/indexSize - 1
	// maxDirectoryBlocks is what two levels of index reach.
	maxDirectoryBlocks = 1 + rootLimit + rootLimit*nodeLimit
)

// record is struct ext4_dir_entry_2 without the name that follows it.
type record struct {
	Inode      uint32
	Length     uint16
	NameLength uint8
	Type       uint8
}

// indexInfo is struct dx_root_info.
type indexInfo struct {
	_           uint32
	HashVersion uint8
	Length      uint8
	Levels      uint8 // of index below the root
	_           uint8
}

// indexEntry is struct dx_entry.
type indexEntry struct{ Hash, Block uint32 }

// indexCount is struct dx_countlimit. It lies over the hash of a block's first indexEntry.
type indexCount struct{ Limit, Count uint16 }

// child is a name in a directory.
type child struct {
	name string
	hash uint32
	node *node
}

func (c child) size() int { return recordSize + pad4(len(c.name)) }

// directory is what only a directory's node has.
type directory struct {
	parent   *node
	children []child // by hash, once placed
	// reserved is the blocks that the names from the directory's own group would take,
	// shadowed or not. Unlike its size, that does not depend on other groups.
	reserved int64
}

func sortChildren(children []child) {
	slices.SortFunc(children, func(a, b child) int {
		if a.hash != b.hash {
			return cmp.Compare(a.hash, b.hash)
		}
		return strings.Compare(a.name, b.name)
	})
}

// leaves splits sorted children into the blocks of a hashed directory. It returns
// nil if they fit in one block with "." and "..", which needs no index.
func leaves(children []child) [][]child {
	var full [][]child
	first, used := 0, 0
	for i, c := range children {
		if used+c.size() > leafRoom {
			full = append(full, children[first:i])
			first, used = i, 0
		}
		used += c.size()
	}
	if full == nil && used+2*dotSize <= leafRoom {
		return nil
	}
	return append(full, children[first:])
}

// directoryBlocks returns the size of a directory of sorted children.
func directoryBlocks(children []child) int64 {
	n := int64(len(leaves(children)))
	if n > rootLimit {
		n += ceilDiv(n, nodeLimit)
	}
	return 1 + n
}

// encodeDirectory passes a directory's blocks to emit in order: the root of the index,
// the leaves, and the index's second level. emit must not keep a block.
func encodeDirectory(n *node, seed uint32, emit func(block []byte) error) error {
	block := make([]byte, blockSize)
	dots := []child{{name: ".", node: n}, {name: "..", node: n.directory.parent}}
	parts := leaves(n.directory.children)
	if parts == nil {
		return emit(encodeLeaf(block, append(dots, n.directory.children...), seed))
	}

	index := make([]indexEntry, len(parts))
	for i, part := range parts {
		index[i] = indexEntry{Hash: part[0].hash, Block: uint32(1 + i)}
		if i > 0 && parts[i-1][len(parts[i-1])-1].hash == part[0].hash {
			index[i].Hash |= 1 // a search for this hash must start in the leaf before
		}
	}
	top, info := index, indexInfo{HashVersion: hashHalfMD4, Length: indexInfoSize}
	var second [][]indexEntry
	if len(index) > rootLimit {
		second, top, info.Levels = slices.Collect(slices.Chunk(index, nodeLimit)), nil, 1
		for i, entries := range second {
			top = append(top, indexEntry{Hash: entries[0].Hash, Block: uint32(1 + len(parts) + i)})
		}
	}

	encodeRecords(block, dots)
	encode(block[2*dotSize:], &info)
	if err := emit(encodeIndex(block, rootIndexAt, top, seed)); err != nil {
		return err
	}
	for _, part := range parts {
		if err := emit(encodeLeaf(block, part, seed)); err != nil {
			return err
		}
	}
	for _, entries := range second {
		clear(block)
		encode(block, &record{Length: blockSize})
		if err := emit(encodeIndex(block, nodeIndexAt, entries, seed)); err != nil {
			return err
		}
	}
	return nil
}

// encodeRecords fills b with children; the last one's record takes what is left.
func encodeRecords(b []byte, children []child) {
	for i, c := range children {
		length := c.size()
		if i == len(children)-1 {
			length = len(b)
		}
		_, kind := typeCodes(c.node.entry.Type)
		encode(b, &record{Inode: c.node.number, Length: uint16(length), NameLength: uint8(len(c.name)), Type: kind})
		copy(b[recordSize:], c.name)
		b = b[length:]
	}
}

func encodeLeaf(block []byte, children []child, seed uint32) []byte {
	clear(block)
	encodeRecords(block[:leafRoom], children)
	encode(block[leafRoom:], &record{Length: tailSize, Type: tailType})
	binary.LittleEndian.PutUint32(block[blockSize-4:], crc(seed, block[:leafRoom]))
	return block
}

func encodeIndex(block []byte, at int, entries []indexEntry, seed uint32) []byte {
	count := indexCount{Limit: uint16((blockSize-at)/indexSize - 1), Count: uint16(len(entries))}
	encode(block[at:], entries)
	encode(block[at:], &count)
	binary.LittleEndian.PutUint32(block[blockSize-4:], indexChecksum(block, at, count, seed))
	return block
}

// indexChecksum covers the entries in use and the tail that ends the block.
func indexChecksum(block []byte, at int, count indexCount, seed uint32) uint32 {
	return crcWithout(crc(seed, block[:at+int(count.Count)*indexSize]), block[len(block)-indexSize:], 4, 4)
}
