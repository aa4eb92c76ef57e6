package ext4

import (
	"bytes"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// xattrs returns an inode's xattrs by name, as getxattr would give them.
func (f *FS) xattrs(s *stored) (list []tree.Xattr, err error) {
	if len(s.rest) > 4 && decode[uint32](s.rest) == xattrMagic {
		if list, err = f.appendXattrs(list, s, s.rest[4:], 0); err != nil {
			return nil, err
		}
	}
	if number := join(uint32(s.XattrBlockHi), s.XattrBlockLo); number != 0 {
		block, err := f.read(number, 0, f.blockSize)
		if err != nil {
			return nil, err
		}
		h := decode[xattrHeader](block)
		if h.Magic != xattrMagic || f.checksums && h.Checksum != xattrBlockChecksum(f.seed, number, block) {
			return nil, corrupt("the xattr block of inode %d has a wrong magic number or checksum", s.number)
		}
		if list, err = f.appendXattrs(list, s, block, xattrHeaderSize); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(list, func(a, b tree.Xattr) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}

// appendXattrs reads the entries in b from at.
func (f *FS) appendXattrs(list []tree.Xattr, s *stored, b []byte, at int) ([]tree.Xattr, error) {
	for decode[uint32](b[at:]) != 0 {
		e := decode[xattrEntry](b[at:])
		name := at + xattrEntrySize
		at = name + pad4(int(e.NameLength))
		if at > len(b) || e.ValueSize > maxXattrValue {
			return nil, corrupt("inode %d has an invalid xattr", s.number)
		}
		value, err := f.xattrValue(s, e, b)
		if err != nil {
			return nil, err
		}
		if e.NameIndex == indexAccessACL || e.NameIndex == indexDefaultACL {
			value, err = aclFromDisk(value)
			if err != nil {
				return nil, err
			}
		}
		// Linux does not list a name whose prefix it does not know.
		if int(e.NameIndex) < len(xattrPrefixes) && xattrPrefixes[e.NameIndex] != "" {
			list = append(list, tree.Xattr{Name: xattrPrefixes[e.NameIndex] + string(b[name:][:e.NameLength]), Value: value})
		}
	}
	return list, nil
}

func (f *FS) xattrValue(s *stored, e xattrEntry, b []byte) ([]byte, error) {
	if e.ValueSize == 0 {
		return []byte{}, nil
	}
	if e.ValueInode == 0 {
		if int(e.ValueOffset)+int(e.ValueSize) > len(b) {
			return nil, corrupt("inode %d has an xattr whose value is out of bounds", s.number)
		}
		return bytes.Clone(b[e.ValueOffset:][:e.ValueSize]), nil
	}
	holder, err := f.inode(e.ValueInode)
	if err != nil {
		return nil, err
	}
	if holder.Flags&flagValue == 0 || holder.size() != int64(e.ValueSize) {
		return nil, corrupt("inode %d does not hold the xattr of inode %d", holder.number, s.number)
	}
	s.holders = append(s.holders, holder)
	value, err := f.readAll(holder)
	if err != nil {
		return nil, err
	}
	if f.checksums && crc(f.seed, value) != holder.Atime {
		return nil, corrupt("the xattr in inode %d has a wrong checksum", holder.number)
	}
	return value, nil
}
