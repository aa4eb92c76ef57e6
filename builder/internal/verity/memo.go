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
	markSize    = 16
	// A record is a stride's mark, and then its block of the tree.
	recordSize = markSize + blockSize
)

// Memo spares a rebuild most of its SHA-256. It knows each stride of the last data by a mark, which is
// several times cheaper, and holds that stride's hashes. The mark is a GMAC under a random key, so nobody
// who cannot read the memo can make two strides share one. No tree depends on what a memo holds.
type Memo struct {
	key, records []byte
	marker       cipher.AEAD
}

// LoadMemo reads what Bytes returned. Anything else, such as nothing or a damaged copy, gives an empty memo.
func LoadMemo(stored []byte) *Memo {
	m := &Memo{key: make([]byte, memoKeySize)}
	if n := len(stored) - sha256.Size; n >= memoKeySize && sha256.Sum256(stored[:n]) == [sha256.Size]byte(stored[n:]) {
		m.key, m.records = stored[:memoKeySize], stored[memoKeySize:n]
	} else {
		_, _ = rand.Read(m.key) // it never fails
	}
	// Go refuses GCM in its strictest FIPS mode. Every stride is then hashed.
	if block, err := aes.NewCipher(m.key); err == nil {
		m.marker, _ = cipher.NewGCM(block)
	}
	return m
}

// Empty reports whether the memo knows no stride.
func (m *Memo) Empty() bool { return len(m.records) == 0 }

// Bytes returns the memo as it is stored.
func (m *Memo) Bytes() []byte {
	h := sha256.New()
	h.Write(m.key)
	h.Write(m.records)
	return slices.Concat(m.key, m.records, h.Sum(nil))
}

// fit makes a record for each stride.
func (m *Memo) fit(strides int64) {
	size := int(strides * recordSize)
	m.records = append(m.records, make([]byte, max(0, size-len(m.records)))...)[:size]
}

// hash puts the hashes of the stride number i in to. Different strides may be hashed at once.
func (m *Memo) hash(to []byte, i int64, data []byte) {
	if m.marker == nil {
		hashBlocks(to, data)
		return
	}
	record := m.records[i*recordSize:][:recordSize]
	if mark := m.marker.Seal(nil, zeros[:m.marker.NonceSize()], nil, data); !bytes.HasPrefix(record, mark) {
		hashBlocks(record[copy(record, mark):], data)
	}
	copy(to, record[markSize:])
}
