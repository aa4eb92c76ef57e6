package uki

import (
	"encoding/binary"
	"math"
)

// checksumField returns the bytes of the image that hold its checksum.
func (p *peImage) checksumField(image []byte) []byte { return image[p.checksumAt():][:checksumSize] }

// checksum is the ones' complement sum of an image's 16-bit words, without
// the checksum itself, plus its length. A change to any one byte changes it.
func (p *peImage) checksum(image []byte) uint32 {
	field := p.checksumField(image)
	stored := [4]byte(field)
	clear(field)
	defer copy(field, stored[:])

	var sum uint64
	rest := image
	for ; len(rest) >= 8; rest = rest[8:] {
		words := binary.LittleEndian.Uint64(rest)
		sum += words>>32 + words&math.MaxUint32
	}
	for i, b := range rest {
		sum += uint64(b) << (i % 2 * 8)
	}
	for sum > math.MaxUint16 {
		sum = sum>>16 + sum&math.MaxUint16
	}
	return uint32(sum) + uint32(len(image))
}

// setChecksum updates the checksum. Firmware ignores it, but Check uses it.
func (p *peImage) setChecksum(image []byte) {
	binary.LittleEndian.PutUint32(p.checksumField(image), p.checksum(image))
}
