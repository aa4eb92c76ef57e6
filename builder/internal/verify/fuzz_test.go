package verify_test

import (
	"encoding/binary"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
)

// FuzzVerify corrupts a disk in several places at once, which reaches the readers of the GPT, FAT, PE, cpio and ext4.
func FuzzVerify(f *testing.F) {
	d := newSmallDisk(f)
	regions := d.regions()
	for seed := range 4 {
		f.Add(imagetest.NoiseFile(string(rune(seed)), 12).Data.Bytes)
	}
	f.Fuzz(func(t *testing.T, edits []byte) {
		flipped := map[int64]byte{}
		for ; len(edits) >= 4; edits = edits[4:] {
			r := regions[int(edits[0])%len(regions)]
			flipped[r.start+int64(binary.LittleEndian.Uint16(edits[1:]))%r.length] = max(edits[3], 1)
		}
		d := d
		d.t = t
		for at, bits := range flipped {
			d.flip(at, bits)
			defer d.flip(at, bits)
		}
		// Several changes can cancel out, as when both FATs or a checksum change alike.
		if err := d.verify(); len(flipped) < 2 && (err == nil) != (len(flipped) == 0) {
			t.Errorf("with %v flipped, got %v", flipped, err)
		}
	})
}
