package uki

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/nodebake/nodebake/internal/spec/readlist"
)

// The read-ahead list is known only once the disk is laid out, which takes the UKI's size. So it is the
// initramfs's last archive, whose length is fixed, and is filled in afterwards.

// listArchive returns that archive, and the list's offset in it. It is gzip with one stored block (RFCs 1952 and 1951),
// since the kernel takes a plain archive only at a multiple of four bytes.
func listArchive(list []byte) (archive []byte, offset int) {
	plain, _ := writeCPIO([]member{{path: readlist.Path, mode: modeFile | 0o644, data: list}}) // it fails for no member
	const deflate, unknownOS, lastStoredBlock = 8, 255, 1
	archive = []byte{0x1f, 0x8b, deflate, 0, 0, 0, 0, 0, 0, unknownOS, lastStoredBlock}
	archive = binary.LittleEndian.AppendUint16(archive, uint16(len(plain)))
	archive = binary.LittleEndian.AppendUint16(archive, ^uint16(len(plain)))
	offset = len(archive) + bytes.Index(plain, list)
	archive = binary.LittleEndian.AppendUint32(append(archive, plain...), crc32.ChecksumIEEE(plain))
	return binary.LittleEndian.AppendUint32(archive, uint32(len(plain))), offset
}

// emptyListArchive holds the place until SetReadList is called.
var emptyListArchive, listOffset = listArchive(readlist.List{}.Encode())

// cutReadList splits the list's archive off an initramfs. list is nil if there is none, as in release 0.1.0.
func cutReadList(initramfs []byte) (rest, list []byte) {
	at := len(initramfs) - len(emptyListArchive)
	if at < 0 {
		return initramfs, nil
	}
	list = initramfs[at+listOffset:][:readlist.Size]
	if archive, _ := listArchive(list); !bytes.Equal(initramfs[at:], archive) {
		return initramfs, nil
	}
	return initramfs[:at], list
}

// SetReadList puts a list in an image from Build, in place.
func SetReadList(image []byte, list readlist.List) error {
	p, err := parsePE(image)
	if err != nil {
		return err
	}
	if !p.replaceReadList(image, list) {
		return errors.New("the UKI has no read-ahead list to replace")
	}
	p.setChecksum(image)
	return nil
}

// replaceReadList reports whether the image had a list.
func (p *peImage) replaceReadList(image []byte, list readlist.List) bool {
	i := p.find(sectionInitramfs)
	if i < 0 {
		return false
	}
	initramfs := sectionData(image, p.sections[i])
	rest, old := cutReadList(initramfs)
	if old == nil {
		return false
	}
	archive, _ := listArchive(list.Encode())
	copy(initramfs[len(rest):], archive)
	return true
}
