// Package keyscan finds copies of one RSA private key in other data.
//
// It looks for the key's secret numbers, so the file's name, its framing
// (PKCS #1 or #8, PEM or DER), its line breaks and what surrounds it do not matter.
package keyscan

import (
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math/big"
)

// ErrFound reports a copy of the key.
var ErrFound = errors.New("this would put secureBoot.key in the image; keep the key, and every copy of it, somewhere else")

// ChunkSize is how much of a stream is searched at once.
const ChunkSize = 64 << 10

const (
	// A sample of sampleSize bytes is taken every stride bytes. The secret numbers of
	// a 2048-bit key fill 896 bytes, so any copy holds some twenty samples.
	sampleSize = 16
	stride     = 37
	// filterBits is the log of the size of the filter that spares most samples a map look-up.
	filterBits = 20
)

// Key is a key to look for. A nil Key is found nowhere.
type Key struct {
	id      string
	samples map[[sampleSize]byte]bool
	filter  [1 << filterBits / 64]uint64
}

// New prepares the search for a key.
func New(key *rsa.PrivateKey) *Key {
	id := sha256.Sum256(key.N.Bytes())
	k := &Key{id: hex.EncodeToString(id[:]), samples: map[[sampleSize]byte]bool{}}
	for _, secret := range append([]*big.Int{key.D, key.Precomputed.Dp, key.Precomputed.Dq, key.Precomputed.Qinv}, key.Primes...) {
		if secret != nil {
			// Twice, because a Kubernetes Secret or a cloud-config holds a PEM file as base64.
			k.add(secret.Bytes(), 2)
		}
	}
	return k
}

// add notes every sample of secret, and of its base64 forms to the given depth.
func (k *Key) add(secret []byte, depth int) {
	for i := 0; i+sampleSize <= len(secret); i++ {
		k.samples[[sampleSize]byte(secret[i:])] = true
		slot := filterSlot(secret[i:])
		k.filter[slot/64] |= 1 << (slot % 64)
	}
	if depth == 0 {
		return
	}
	// base64 encodes groups of three bytes, and the secret may start anywhere in one.
	for skip := range 3 {
		rest := secret[skip:]
		k.add(base64.StdEncoding.AppendEncode(nil, rest[:len(rest)/3*3]), depth-1)
	}
}

func filterSlot(sample []byte) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return binary.LittleEndian.Uint64(sample) * goldenRatio >> (64 - filterBits)
}

// ID names the key by its public half.
func (k *Key) ID() string { return k.id }

// In reports whether data holds the key, or a large part of it. A stream may therefore be searched in separate large chunks.
func (k *Key) In(data []byte) bool {
	if k == nil {
		return false
	}
	for i := 0; i+sampleSize <= len(data); i += stride {
		slot := filterSlot(data[i:])
		if k.filter[slot/64]&(1<<(slot%64)) != 0 && k.samples[[sampleSize]byte(data[i:])] {
			return true
		}
	}
	return false
}

// Search reads r to its end, and returns ErrFound if that holds the key.
func (k *Key) Search(r io.Reader) error { return k.SearchBuffer(r, make([]byte, ChunkSize)) }

// SearchBuffer is Search for a caller with many streams, who lends it ChunkSize bytes.
func (k *Key) SearchBuffer(r io.Reader, chunk []byte) error {
	for {
		n, err := io.ReadFull(r, chunk)
		switch {
		case k.In(chunk[:n]):
			return ErrFound
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil:
			return err
		}
	}
}
