package disk

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat32"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const volumeLabel = "ESP"

// espTime is the time of every directory entry. FAT stores no zone, and go-diskfs takes the time's own.
var espTime = time.Unix(tree.Epoch, 0).UTC()

// formatESP returns a FAT32 file system at offset, with the UKI as EFI/BOOT/name.
func formatESP(offset, size int64, serial uint32, name string, uki []byte) ([]Piece, error) {
	// go-diskfs does not check this: it gives out clusters beyond the end of the volume.
	if len(uki) == 0 || int64(len(uki)) > espCapacity(size) {
		return nil, fmt.Errorf("a UKI of %d bytes does not fit a partition of %d MiB", len(uki), size/mib)
	}
	m := newMemDisk(offset + size)
	const reproducible = true
	fsys, err := fat32.Create(file.New(m, false), size, offset, sectorSize, volumeLabel, reproducible)
	if err != nil {
		return nil, err
	}
	if err := addUKI(fsys, "/EFI/BOOT/"+name, uki); err != nil {
		return nil, err
	}
	if err := completeVolume(m, Partition{Offset: offset, Size: size}, serial); err != nil {
		return nil, err
	}
	return m.nonZeroPieces(), nil
}

func addUKI(fsys *fat32.FileSystem, path string, uki []byte) error {
	if err := fsys.Mkdir("/EFI/BOOT"); err != nil {
		return err
	}
	f, err := fsys.OpenFile(path, os.O_CREATE|os.O_RDWR)
	if err != nil {
		return err
	}
	_, err = f.Write(uki)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := fsys.SetArchiveBit(path, true); err != nil {
		return err
	}
	// go-diskfs gives each entry the clock's time, even on a reproducible volume.
	for _, entry := range []string{"/" + volumeLabel, "/EFI", "/EFI/.", "/EFI/..", "/EFI/BOOT", "/EFI/BOOT/.", "/EFI/BOOT/..", path} {
		if err := fsys.Chtimes(entry, espTime, espTime, espTime); err != nil {
			return err
		}
	}
	return nil
}

// completeVolume fills in what go-diskfs leaves out: the serial number, which is 0 on
// every reproducible volume, and the count of free clusters, which fsck.vfat would remark on.
func completeVolume(m *memDisk, p Partition, serial uint32) error {
	v, err := openVolume(m, p)
	if err != nil {
		return err
	}
	infoAt := int64(v.boot.InfoSector)
	var info infoSector
	if err := decodeAt(m, v.sectorOffset(infoAt), &info); err != nil {
		return err
	}
	v.boot.Serial, info.FreeClusters = serial, 0
	for _, next := range v.fat[firstCluster:] {
		if next == 0 {
			info.FreeClusters++
		}
	}
	for _, copyAt := range []int64{0, int64(v.boot.BackupSector)} {
		m.write(encode(v.boot), v.sectorOffset(copyAt))
		m.write(encode(info), v.sectorOffset(copyAt+infoAt))
	}
	return nil
}
