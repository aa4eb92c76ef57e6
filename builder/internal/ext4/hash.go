package ext4

import "math/bits"

const (
	hashHalfMD4 = 1
	// flagUnsignedHash says that names are hashed as unsigned bytes on every architecture.
	flagUnsignedHash = 0x2
	// checksumSeed stands in for the UUID in checksums, so that a new UUID changes only the superblocks.
	checksumSeed = 0x6e6f6465
)

// hashSeed is the same in every image, so that directories are too.
var hashSeed = [4]uint32{0x65646f6e, 0x656b6162, 0x9e3779b9, 0x7f4a7c15}

// The order of the words and the rotations in each round of halfMD4.
var (
	md4Order  = [3][8]uint8{{0, 1, 2, 3, 4, 5, 6, 7}, {1, 3, 5, 7, 0, 2, 4, 6}, {3, 7, 2, 6, 1, 5, 0, 4}}
	md4Shifts = [3][4]int{{3, 7, 11, 19}, {3, 5, 9, 13}, {3, 9, 11, 15}}
)

// nameHash returns a name's key in a hashed directory. Its lowest bit is clear.
func nameHash(name string) uint32 {
	state := hashSeed
	for ; name != ""; name = name[min(len(name), 32):] {
		var words [8]uint32
		for i := range words {
			words[i] = uint32(len(name)) * 0x01010101
		}
		for i := range min(len(name), 32) {
			words[i/4] = words[i/4]<<8 | uint32(name[i])
		}
		halfMD4(&state, &words)
	}
	// Linux keeps the highest key to mean the end of the directory.
	return min(state[1]&^1, 0xfffffffc)
}

// halfMD4 is MD4's compression function (RFC 1320) cut to eight steps a round.
func halfMD4(state *[4]uint32, words *[8]uint32) {
	a, b, c, d := state[0], state[1], state[2], state[3]
	for round := range md4Order {
		for step, word := range md4Order[round] {
			switch round {
			case 0:
				a += b&c | ^b&d
			case 1:
				a += (b&c | b&d | c&d) + 0x5a827999
			default:
				a += (b ^ c ^ d) + 0x6ed9eba1
			}
			a, b, c, d = d, bits.RotateLeft32(a+words[word], md4Shifts[round][step%4]), b, c
		}
	}
	state[0] += a
	state[1] += b
	state[2] += c
	state[3] += d
}
