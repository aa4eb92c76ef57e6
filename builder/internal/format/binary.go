package format

import (
	"encoding/binary"
	"errors"
	"io"
)

// encode returns a value of fixed size in big-endian order, which VHD and qcow2 both use.
func encode(fixedSize any) []byte {
	b, err := binary.Append(nil, binary.BigEndian, fixedSize)
	if err != nil {
		panic(err) // only for a type that has no fixed size
	}
	return b
}

func decodeAt(r io.ReaderAt, offset int64, fixedSize any) error {
	err := binary.Read(io.NewSectionReader(r, offset, int64(binary.Size(fixedSize))), binary.BigEndian, fixedSize)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// ceilDiv returns how many parts of the given size hold n.
func ceilDiv(n, size int64) int64 { return (n + size - 1) / size }
