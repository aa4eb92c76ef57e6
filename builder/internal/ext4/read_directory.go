package ext4

import (
	"fmt"
	"slices"
	"strings"
)

// maxListedNames bounds the memory that cached listings take.
const maxListedNames = 1 << 20

// maxNames bounds a directory, and a walk. Directories that share their blocks could make a small file system list any number.
const maxNames = 20_000_000

var errNames = fmt.Errorf("there are more than %d names, which is the limit", maxNames)

// entry is a name as read from a directory.
type entry struct {
	name  string
	inode uint32
}

// list returns a directory's entries by name, without "." and "..". It reads every
// block rather than follow the index, and caches the result for later lookups.
func (f *FS) list(s *stored) ([]entry, error) {
	f.mu.Lock()
	entries, ok := f.listings[s.number]
	f.mu.Unlock()
	if ok {
		return entries, nil
	}
	entries, err := f.readDirectory(s)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listedNames > maxListedNames {
		clear(f.listings)
		f.listedNames = 0
	}
	f.listings[s.number] = entries
	f.listedNames += 1 + len(entries)
	return entries, nil
}

func (f *FS) readDirectory(s *stored) ([]entry, error) {
	c, err := f.content(s)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, e := range c.extents {
		for i := range min(e.length, s.size()/f.blockSize-e.logical) {
			block, err := c.mapBlock(e.block + i)
			if err != nil {
				return nil, err
			}
			if f.checksums && !directoryBlockIntact(block, s, e.logical+i == 0) {
				return nil, corrupt("block %d of directory inode %d has a wrong checksum", e.logical+i, s.number)
			}
			var ok bool
			entries, ok = appendRecords(entries, block)
			if !ok {
				return nil, corrupt("block %d of directory inode %d has an invalid record", e.logical+i, s.number)
			}
			if len(entries) > maxNames {
				return nil, errNames
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	for i := 1; i < len(entries); i++ {
		if entries[i].name == entries[i-1].name {
			return nil, corrupt("directory inode %d has %q twice", s.number, entries[i].name)
		}
	}
	return entries, nil
}

// indexAt returns where the index starts in a block of a directory, or 0 if it is a block of names.
func indexAt(block []byte, s *stored, first bool) int {
	switch {
	case s.Flags&flagIndexed == 0:
		return 0
	case first:
		return rootIndexAt
	case int(decode[record](block).Length) == len(block):
		return nodeIndexAt
	}
	return 0
}

func directoryBlockIntact(block []byte, s *stored, first bool) bool {
	sum, at := decode[uint32](block[len(block)-4:]), indexAt(block, s, first)
	if at == 0 {
		names := len(block) - tailSize
		return decode[record](block[names:]) == record{Length: tailSize, Type: tailType} && sum == crc(s.seed, block[:names])
	}
	count := decode[indexCount](block[at:])
	return int(count.Limit) == (len(block)-at)/indexSize-1 && count.Count <= count.Limit &&
		sum == indexChecksum(block, at, count, s.seed)
}

func appendRecords(entries []entry, b []byte) (_ []entry, ok bool) {
	for len(b) > 0 {
		r := decode[record](b)
		length := int(r.Length)
		if length < recordSize+int(r.NameLength) || length > len(b) || length%4 != 0 {
			return nil, false
		}
		if name := string(b[recordSize:][:r.NameLength]); r.Inode != 0 && name != "." && name != ".." {
			if name == "" || strings.ContainsAny(name, "/\x00") {
				return nil, false
			}
			entries = append(entries, entry{name: name, inode: r.Inode})
		}
		b = b[length:]
	}
	return entries, true
}
