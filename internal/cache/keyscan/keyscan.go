// Package keyscan finds copies of a build's private keys in other data.
//
// It looks for a key's secret numbers, so the file's name, its framing
// (PKCS #1 or #8, PEM or DER), its line breaks and what surrounds it do not matter.
package keyscan

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"
)

// ErrFound matches every error that reports a copy of a key.
var ErrFound = errors.New("this would put a signing key in the image")

// foundError has the names of the keys that were looked for.
type foundError struct{ names string }

func (e foundError) Error() string {
	return "this would put " + e.names + " in the image; keep the key, and every copy of it, somewhere else"
}

func (foundError) Unwrap() error { return ErrFound }

// ChunkSize is how much of a stream is searched at once.
const ChunkSize = 64 << 10

const (
	// A sample is sampleSize bytes of a secret. Data is compared with the
	// samples only around a probe of probeSize bytes that passes the filter.
	sampleSize = 16
	probeSize  = 8
	// The secret numbers of a 2048-bit RSA key fill 896 bytes, so any copy holds some twenty probes at this stride.
	rsaStride = 37
	// Other keys have as few as 32 bytes, which a line break may divide. At this stride, every sample holds a probe.
	fullStride = sampleSize - probeSize + 1
	// filterBits is the log of the size of the filter that spares most probes a map look-up.
	filterBits = 20
)

// Secret is a private key to look for.
type Secret struct {
	// Name is what errors call it.
	Name string
	// Key is an RSA, ECDSA or Ed25519 key.
	Key crypto.Signer
	// Ciphertext, if the key's file is encrypted, is a part of a PEM block's content that no other file has.
	Ciphertext []byte
}

// Key is one or more keys to look for. A nil Key is found nowhere.
type Key struct {
	id      string
	found   foundError
	stride  int
	samples map[[sampleSize]byte]bool
	filter  [1 << filterBits / 64]uint64
}

// New prepares the search for some keys. It returns nil for none.
func New(secrets ...Secret) (*Key, error) {
	if len(secrets) == 0 {
		return nil, nil
	}
	k := &Key{stride: rsaStride, samples: map[[sampleSize]byte]bool{}}
	id := sha256.New()
	var names []string
	for _, s := range secrets {
		public, err := x509.MarshalPKIXPublicKey(s.Key.Public())
		if err != nil {
			return nil, err
		}
		numbers, stride, err := secretNumbers(s.Key)
		if err != nil {
			return nil, err
		}
		for _, secret := range append(numbers, s.Ciphertext) {
			k.addForms(secret)
		}
		k.stride = min(k.stride, stride)
		id.Write(slices.Concat(public, s.Ciphertext))
		names = append(names, s.Name)
	}
	k.id, k.found = hex.EncodeToString(id.Sum(nil)), foundError{strings.Join(names, " or ")}
	return k, nil
}

// secretNumbers also returns the stride that is sure to find them.
func secretNumbers(key crypto.Signer) (numbers [][]byte, stride int, err error) {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		for _, n := range append([]*big.Int{key.D, key.Precomputed.Dp, key.Precomputed.Dq, key.Precomputed.Qinv}, key.Primes...) {
			if n != nil {
				numbers = append(numbers, n.Bytes())
			}
		}
		return numbers, rsaStride, nil
	case *ecdsa.PrivateKey:
		scalar, err := key.Bytes()
		return [][]byte{scalar}, fullStride, err
	case ed25519.PrivateKey:
		return [][]byte{key.Seed()}, fullStride, nil
	}
	return nil, 0, fmt.Errorf("cannot search for a key of the type %T", key)
}

// addForms notes a secret as DER and PEM hold it. A PEM file may be UTF-16, or
// be base64 once more, as in a Kubernetes Secret or a cloud-config.
func (k *Key) addForms(secret []byte) {
	if len(secret) < sampleSize {
		return
	}
	k.add(secret)
	for _, text := range base64Forms(secret) {
		k.add(text)
		var utf16 []byte
		for _, c := range text {
			utf16 = append(utf16, c, 0)
		}
		k.add(utf16)
		for _, twice := range base64Forms(text) {
			k.add(twice)
		}
	}
}

// base64Forms returns three, because base64 encodes groups of three bytes, and the secret may start anywhere in one.
func base64Forms(secret []byte) (forms [3][]byte) {
	for skip := range forms {
		rest := secret[skip:]
		forms[skip] = base64.StdEncoding.AppendEncode(nil, rest[:len(rest)/3*3])
	}
	return forms
}

// add notes every sample and probe of one form.
func (k *Key) add(form []byte) {
	for i := 0; i+sampleSize <= len(form); i++ {
		k.samples[[sampleSize]byte(form[i:])] = true
	}
	for i := 0; i+probeSize <= len(form); i++ {
		slot := filterSlot(form[i:])
		k.filter[slot/64] |= 1 << (slot % 64)
	}
}

func filterSlot(probe []byte) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return binary.LittleEndian.Uint64(probe) * goldenRatio >> (64 - filterBits)
}

// ID names the keys, and reveals no secret.
func (k *Key) ID() string { return k.id }

// Found returns the error that reports a copy. It matches ErrFound.
func (k *Key) Found() error { return k.found }

// In reports whether data holds a key, or a large part of one. A stream may therefore be searched in separate large chunks.
func (k *Key) In(data []byte) bool {
	if k == nil {
		return false
	}
	for i := 0; i+probeSize <= len(data); i += k.stride {
		if slot := filterSlot(data[i:]); k.filter[slot/64]&(1<<(slot%64)) == 0 {
			continue
		}
		for start := max(i+probeSize-sampleSize, 0); start <= min(i, len(data)-sampleSize); start++ {
			if k.samples[[sampleSize]byte(data[start:])] {
				return true
			}
		}
	}
	return false
}

// Search reads r to its end, and returns k.Found() if that holds a key.
func (k *Key) Search(r io.Reader) error { return k.SearchBuffer(r, make([]byte, ChunkSize)) }

// SearchBuffer is Search for a caller with many streams, who lends it ChunkSize bytes.
func (k *Key) SearchBuffer(r io.Reader, chunk []byte) error {
	for {
		n, err := io.ReadFull(r, chunk)
		switch {
		case k.In(chunk[:n]):
			return k.found
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil:
			return err
		}
	}
}
