package verity

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"slices"
)

const (
	memoKeySize = 16
	tagSize     = 16
	// A record is a stride's tag, and then its block of the tree.
	recordSize = tagSize + blockSize
)

// Memo caches the hashes of each stride of the last data, which saves a rebuild most of its SHA-256 work.
// A stride is recognised by a tag that is several times cheaper to compute. The tag is a GMAC under a random key,
// so only someone who can read the memo can make two strides collide. A memo never changes the resulting tree.
type Memo struct {
	key, records []byte
	gmac         cipher.AEAD
}

// LoadMemo reads what Bytes returned. Anything else, such as nothing or a corrupt copy, gives an empty memo.
func LoadMemo(stored []byte) *Memo {
	m := &Memo{key: make([]byte, memoKeySize)}
	if n := len(stored) - sha256.Size; n >= memoKeySize && sha256.Sum256(stored[:n]) == [sha256.Size]byte(stored[n:]) {
		m.key, m.records = stored[:memoKeySize], stored[memoKeySize:n]
	} else {
		_, _ = rand.Read(m.key) // it never fails
	}
	// Go refuses GCM in its strictest FIPS mode. Every stride is then hashed.
	if block, err := aes.NewCipher(m.key); err == nil {
		m.gmac, _ = cipher.NewGCM(block)
	}
	return m
}

// Empty reports whether the memo holds no stride.
func (m *Memo) Empty() bool { return len(m.records) == 0 }

// Bytes returns the memo as it is stored.
func (m *Memo) Bytes() []byte {
	h := sha256.New()
	h.Write(m.key)
	h.Write(m.records)
	return slices.Concat(m.key, m.records, h.Sum(nil))
}

// resize leaves one record for each stride.
func (m *Memo) resize(strides int64) {
	size := int(strides * recordSize)
	m.records = append(m.records, make([]byte, max(0, size-len(m.records)))...)[:size]
}

// hash puts the hashes of the stride number i in to. Different strides may be hashed concurrently.
func (m *Memo) hash(to []byte, i int64, data []byte) {
	if m.gmac == nil {
		hashBlocks(to, data)
		return
	}
	record := m.records[i*recordSize:][:recordSize]
	if tag := m.gmac.Seal(nil, zeros[:m.gmac.NonceSize()], nil, data); !bytes.HasPrefix(record, tag) {
		hashBlocks(record[copy(record, tag):], data)
	}
	copy(to, record[tagSize:])
}
