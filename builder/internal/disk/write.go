package disk

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/internal/spec/arch"
)

// Piece is data to write at an offset. What lies between pieces stays a hole.
type Piece struct {
	Offset int64
	Data   []byte
}

// Write puts the partition tables and the ESP in f, which must be l.Size bytes long.
// f must read as zeros outside the other partitions, which Write leaves alone.
func Write(f io.WriterAt, l Layout, ids IDs, archName string, uki []byte) error {
	a, err := arch.Lookup(archName)
	if err != nil {
		return err
	}
	if err := checkFileSize(f, l.Size); err != nil {
		return err
	}
	primary, backup, err := encodeGPT(l.Size, uuid.UUID(ids.Disk).String(), l.partitions(ids, a))
	if err != nil {
		return err
	}
	esp, err := formatESP(l.ESPOffset, l.ESPSize, ids.ESPSerial, a.BootFile, uki)
	if err != nil {
		return fmt.Errorf("format the EFI system partition: %w", err)
	}
	for _, p := range append(esp, primary, backup) {
		if _, err := f.WriteAt(p.Data, p.Offset); err != nil {
			return fmt.Errorf("write the partition table and the EFI system partition: %w", err)
		}
	}
	return nil
}

func checkFileSize(w io.WriterAt, size int64) error {
	file, isFile := w.(*os.File)
	if !isFile {
		return nil
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() != size {
		return fmt.Errorf("%s is %d bytes long, but the layout is for %d", file.Name(), info.Size(), size)
	}
	return nil
}

// partitions returns the entries of the partition table.
func (l Layout) partitions(ids IDs, a arch.Arch) []Partition {
	esp := Partition{Number: 1, Name: "esp", Type: espType, UUID: uuid.UUID(ids.ESP).String(), Offset: l.ESPOffset, Size: l.ESPSize}
	root := Partition{
		Number: 2, Name: "root", Type: a.RootType, UUID: ids.RootPartUUID(),
		Offset: l.RootOffset, Size: l.RootSize, Attributes: growFileSystem,
	}
	if l.StateSize == 0 {
		return []Partition{esp, root}
	}
	root.Attributes = readOnly
	return []Partition{esp, root, {
		Number: 3, Name: "root-verity", Type: a.VerityType, UUID: ids.HashPartUUID(),
		Offset: l.HashOffset, Size: l.HashSize, Attributes: readOnly,
	}, {
		Number: 4, Name: "state", Type: stateType, UUID: ids.StatePartUUID(),
		Offset: l.StateOffset, Size: l.StateSize, Attributes: growFileSystem,
	}}
}

// Enlarge returns what to write, in order, over a disk that has grown from size to newSize bytes,
// so that its backup table is in the last sectors again. The partitions do not change.
func Enlarge(r io.ReaderAt, size, newSize int64) ([]Piece, error) {
	t, err := Read(r, size)
	if err != nil {
		return nil, err
	}
	for _, p := range t.Partitions {
		if p.Offset < primaryGPTSize || p.Offset+p.Size > size-backupGPTSize {
			return nil, errors.New("its partition table is not laid out as nodebake's")
		}
	}
	primary, backup, err := encodeGPT(newSize, t.UUID, t.Partitions)
	if err != nil {
		return nil, err
	}
	oldBackup := Piece{size - backupGPTSize, make([]byte, backupGPTSize)}
	return []Piece{oldBackup, primary, backup}, nil
}
