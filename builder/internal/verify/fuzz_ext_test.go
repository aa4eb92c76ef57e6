package verify_test

import (
	"encoding/binary"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
)

// FuzzVerify damages a disk in several places at once, which reaches the readers of the GPT, FAT, PE, cpio and ext4.
func FuzzVerify(f *testing.F) {
	d := newSmallDisk(f)
	regions := d.regions()
	for seed := range 4 {
		f.Add(imagetest.NoiseFile(string(rune(seed)), 12).Data.Bytes)
	}
	f.Fuzz(func(t *testing.T, damage []byte) {
		flipped := map[int64]byte{}
		for ; len(damage) >= 4; damage = damage[4:] {
			r := regions[int(damage[0])%len(regions)]
			flipped[r.start+int64(binary.LittleEndian.Uint16(damage[1:]))%r.length] = max(damage[3], 1)
		}
		d := d
		d.t = t
		for at, bits := range flipped {
			d.flip(at, bits)
			defer d.flip(at, bits)
		}
		// Several changes can make up for one another, as when both FATs or a checksum change alike.
		if got := d.errors(); len(flipped) < 2 && (got == "") != (len(flipped) == 0) {
			t.Errorf("with %v flipped, got %q", flipped, got)
		}
	})
}
