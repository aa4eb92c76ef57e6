package ext4

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	xattrMagic      = 0xea020000
	xattrHeaderSize = 32
	xattrEntrySize  = 16
	maxXattrValue   = 64 << 10

	// Both lists end in four zero bytes. In an inode, only the magic number comes before.
	xattrsAt       = inodeBaseSize + inodeExtraSize
	xattrInodeRoom = inodeSize - xattrsAt - 4 - 4
	xattrBlockRoom = blockSize - xattrHeaderSize - 4

	indexAccessACL  = 2
	indexDefaultACL = 3
)

// xattrPrefixes is the prefix that each name index stands for.
var xattrPrefixes = []string{
	1: "user.", indexAccessACL: "system.posix_acl_access", indexDefaultACL: "system.posix_acl_default",
	4: "trusted.", 6: "security.", 7: "system.", 10: "gnu.",
}

// xattrHeader is struct ext4_xattr_header.
type xattrHeader struct {
	Magic, References, Blocks, Hash, Checksum uint32
	_                                         [12]byte
}

// xattrEntry is struct ext4_xattr_entry without the name that follows it.
type xattrEntry struct {
	NameLength  uint8
	NameIndex   uint8
	ValueOffset uint16
	ValueInode  uint32
	ValueSize   uint32
	Hash        uint32
}

// xattr is an extended attribute in ext4's form.
type xattr struct {
	index  uint8
	name   string // without the prefix
	value  []byte
	holder *node // the inode that holds a value for which there is no room
}

func (x *xattr) size() int {
	size := xattrEntrySize + pad4(len(x.name))
	if x.holder == nil {
		size += pad4(len(x.value))
	}
	return size
}

// xattrs are those of one inode, by where they go.
type xattrs struct {
	inInode, inBlock []*xattr
	holders          []*node
	block            slot
}

func newXattr(x tree.Xattr) (*xattr, error) {
	switch {
	case len(x.Name) > maxName || strings.ContainsRune(x.Name, 0):
		return nil, fmt.Errorf("its name must be at most %d bytes, none of them NUL", maxName)
	case len(x.Value) > maxXattrValue:
		return nil, fmt.Errorf("its value has %d bytes, and Linux allows %d", len(x.Value), maxXattrValue)
	case x.Name == "system.data":
		return nil, errors.New("ext4 keeps that name for itself")
	}
	for index, prefix := range xattrPrefixes {
		name, found := strings.CutPrefix(x.Name, prefix)
		acl := index == indexAccessACL || index == indexDefaultACL
		if prefix == "" || !found || acl != (name == "") {
			continue
		}
		converted := &xattr{index: uint8(index), name: name, value: x.Value}
		var err error
		if acl {
			converted.value, err = aclToDisk(x.Value)
		}
		return converted, err
	}
	return nil, errors.New("its name is not in the user, trusted, security or system namespace")
}

// planXattrs distributes an entry's xattrs between its inode and one block.
// While they do not fit, it moves the largest remaining value to an inode of its own.
func planXattrs(e *tree.Entry) (*xattrs, error) {
	tooMany := func() error {
		return fmt.Errorf("the names of its %d xattrs do not fit in ext4's one block for them", len(e.Xattrs))
	}
	if len(e.Xattrs) > (xattrInodeRoom+xattrBlockRoom)/xattrEntrySize {
		return nil, tooMany()
	}
	all := make([]*xattr, len(e.Xattrs))
	for i, x := range e.Xattrs {
		converted, err := newXattr(x)
		if err != nil {
			return nil, fmt.Errorf("xattr %q: %w", x.Name, err)
		}
		all[i] = converted
		if slices.ContainsFunc(e.Xattrs[:i], func(y tree.Xattr) bool { return y.Name == x.Name }) {
			return nil, fmt.Errorf("xattr %q is given twice", x.Name)
		}
	}
	slices.SortStableFunc(all, func(a, b *xattr) int { return len(b.value) - len(a.value) })

	plan := &xattrs{}
	for !plan.distribute(all) {
		if len(plan.holders) == len(all) || len(all[len(plan.holders)].value) == 0 {
			return nil, tooMany()
		}
		// Linux assumes that a symlink with blocks charged to it has its target in a block.
		if e.Type == tree.Symlink && len(e.Target) < inodeMapSize {
			return nil, errors.New("the xattrs of a short symlink must fit in 4 KiB")
		}
		x := all[len(plan.holders)]
		x.holder = &node{holdsValue: true, entry: &tree.Entry{
			Path: e.Path, Type: tree.File, Mode: 0o600, Size: int64(len(x.value)), Data: tree.Data{Bytes: x.value},
		}}
		plan.holders = append(plan.holders, x.holder)
	}
	// Linux stops searching a block at the first entry that sorts after the one it wants.
	slices.SortFunc(plan.inBlock, func(a, b *xattr) int {
		return cmp.Or(cmp.Compare(a.index, b.index), len(a.name)-len(b.name), strings.Compare(a.name, b.name))
	})
	return plan, nil
}

// distribute fills the inode, puts the rest in the block, and reports whether they fit there.
func (p *xattrs) distribute(all []*xattr) bool {
	p.inInode, p.inBlock = nil, nil
	inodeRoom, blockRoom := xattrInodeRoom, xattrBlockRoom
	for _, x := range all {
		if x.size() <= inodeRoom {
			p.inInode, inodeRoom = append(p.inInode, x), inodeRoom-x.size()
		} else {
			p.inBlock, blockRoom = append(p.inBlock, x), blockRoom-x.size()
		}
	}
	return blockRoom >= 0
}

func (x *xattr) hash() uint32 {
	var hash uint32
	for _, c := range []byte(x.name) {
		hash = bits.RotateLeft32(hash, 5) ^ uint32(c)
	}
	if x.holder != nil {
		return bits.RotateLeft32(hash, 16) ^ crc(checksumSeed, x.value)
	}
	for part := range slices.Chunk(x.value, 4) {
		var word [4]byte
		copy(word[:], part)
		hash = bits.RotateLeft32(hash, 16) ^ binary.LittleEndian.Uint32(word[:])
	}
	return hash
}

// encodeXattrs puts entries in b from at, and their values at its end. It returns the hash of them all.
func encodeXattrs(b []byte, at int, list []*xattr) (hash uint32) {
	end := len(b)
	for _, x := range list {
		entry := xattrEntry{NameLength: uint8(len(x.name)), NameIndex: x.index, ValueSize: uint32(len(x.value)), Hash: x.hash()}
		if x.holder != nil {
			entry.ValueInode = x.holder.number
		} else {
			end -= pad4(len(x.value))
			entry.ValueOffset = uint16(end)
			copy(b[end:], x.value)
		}
		encode(b[at:], &entry)
		copy(b[at+xattrEntrySize:], x.name)
		at += xattrEntrySize + pad4(len(x.name))
		hash = bits.RotateLeft32(hash, 16) ^ entry.Hash
	}
	return hash
}

// encodeInode adds the xattrs that go in the inode to an encoded one.
func (p *xattrs) encodeInode(raw []byte) {
	if len(p.inInode) > 0 {
		binary.LittleEndian.PutUint32(raw[xattrsAt:], xattrMagic)
		encodeXattrs(raw[xattrsAt+4:], 0, p.inInode)
	}
}

func (p *xattrs) encodeBlock() []byte {
	block := make([]byte, blockSize)
	header := xattrHeader{Magic: xattrMagic, References: 1, Blocks: 1, Hash: encodeXattrs(block, xattrHeaderSize, p.inBlock)}
	encode(block, &header)
	header.Checksum = xattrBlockChecksum(checksumSeed, p.block.block(), block)
	encode(block, &header)
	return block
}

func xattrBlockChecksum(seed uint32, number int64, block []byte) uint32 {
	const at = 0x10
	return crcWithout(crc(seed, binary.LittleEndian.AppendUint64(nil, uint64(number))), block, at, 4)
}
