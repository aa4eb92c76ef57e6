package ext4

import (
	"encoding/binary"
	"errors"
	"math"
)

// A POSIX ACL is a version and a list of aclEntry, both from getxattr
// (linux/posix_acl_xattr.h) and on disk (fs/ext4/acl.h). On disk, entries that
// name nobody have no ID.
const (
	aclXattrVersion = 2
	aclDiskVersion  = 1
	aclHeaderSize   = 4
	aclShortSize    = 4
	aclEntrySize    = 8

	aclOwner      = 0x01
	aclUser       = 0x02
	aclOwnerGroup = 0x04
	aclGroup      = 0x08
	aclMask       = 0x10
	aclOther      = 0x20
)

type aclEntry struct {
	Tag, Permissions uint16
	ID               uint32
}

func (e aclEntry) diskSize() int {
	if e.Tag == aclUser || e.Tag == aclGroup {
		return aclEntrySize
	}
	return aclShortSize
}

// aclToDisk converts from getxattr's form. It refuses what setxattr would,
// since Linux answers every access to a file with such an ACL with an error.
func aclToDisk(value []byte) ([]byte, error) {
	if len(value)%aclEntrySize != aclHeaderSize || decode[uint32](value) != aclXattrVersion {
		return nil, errors.New("it is not a POSIX ACL in the form that getxattr gives")
	}
	disk := binary.LittleEndian.AppendUint32(nil, aclDiskVersion)
	var last, seen uint16
	for b := value[aclHeaderSize:]; len(b) > 0; b = b[aclEntrySize:] {
		e := decode[aclEntry](b)
		known := e.Tag != 0 && e.Tag <= aclOther && e.Tag&(e.Tag-1) == 0
		if !known || e.Permissions > 0o7 || e.Tag < last || e.Tag == last && e.diskSize() == aclShortSize {
			return nil, errors.New("the ACL has an entry that is unknown, repeated or out of order")
		}
		last, seen = e.Tag, seen|e.Tag
		disk = append(disk, b[:e.diskSize()]...)
	}
	need := uint16(aclOwner | aclOwnerGroup | aclOther)
	if seen&(aclUser|aclGroup) != 0 {
		need |= aclMask
	}
	if seen != 0 && seen&need != need {
		return nil, errors.New("the ACL lacks its entry for the owner, the group, the mask or others")
	}
	return disk, nil
}

func aclFromDisk(disk []byte) ([]byte, error) {
	if len(disk) < aclHeaderSize || decode[uint32](disk) != aclDiskVersion {
		return nil, corrupt("an ACL has an unknown version")
	}
	value := binary.LittleEndian.AppendUint32(nil, aclXattrVersion)
	for b := disk[aclHeaderSize:]; len(b) > 0; {
		size := decode[aclEntry](b).diskSize()
		if len(b) < size {
			return nil, corrupt("an ACL is truncated")
		}
		value = append(value, b[:size]...)
		if size == aclShortSize {
			value = binary.LittleEndian.AppendUint32(value, math.MaxUint32)
		}
		b = b[size:]
	}
	return value, nil
}
