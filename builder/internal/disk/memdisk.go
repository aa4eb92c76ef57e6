package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
)

const pageSize = 64 << 10

// memDisk is a sparse disk in memory, for go-diskfs to write to. The real target cannot take its place: it may
// be write-only, and go-diskfs would sync it and fill the unused part of each FAT with zeros instead of a hole.
type memDisk struct {
	*io.SectionReader
	pages
}

func newMemDisk(size int64) *memDisk {
	p := pages{}
	return &memDisk{io.NewSectionReader(p, 0, size), p}
}

func (m *memDisk) ReadAt(b []byte, offset int64) (int, error) {
	return m.SectionReader.ReadAt(b, offset)
}
func (m *memDisk) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }
func (m *memDisk) Close() error               { return nil }

// pages holds what was written, by page number.
type pages map[int64]*[pageSize]byte

func (p pages) ReadAt(b []byte, offset int64) (int, error) {
	clear(b)
	for at := offset; at < offset+int64(len(b)); at += pageSize - at%pageSize {
		if page := p[at/pageSize]; page != nil {
			copy(b[at-offset:], page[at%pageSize:])
		}
	}
	return len(b), nil
}

func (p pages) WriteAt(b []byte, offset int64) (int, error) {
	p.write(b, offset)
	return len(b), nil
}

func (p pages) write(b []byte, offset int64) {
	for at := offset; at < offset+int64(len(b)); at += pageSize - at%pageSize {
		if p[at/pageSize] == nil {
			p[at/pageSize] = new([pageSize]byte)
		}
		copy(p[at/pageSize][at%pageSize:], b[at-offset:])
	}
}

// piece returns a range, zeros included.
func (p pages) piece(offset, size int64) Piece {
	data := make([]byte, size)
	_, _ = p.ReadAt(data, offset) // it never fails
	return Piece{offset, data}
}

// nonZeroPieces returns each page, in order, without the zeros at its ends.
func (p pages) nonZeroPieces() []Piece {
	var pieces []Piece
	for _, number := range slices.Sorted(maps.Keys(p)) {
		data := bytes.TrimLeft(p[number][:], "\x00")
		if len(data) > 0 {
			pieces = append(pieces, Piece{(number+1)*pageSize - int64(len(data)), bytes.TrimRight(data, "\x00")})
		}
	}
	return pieces
}
