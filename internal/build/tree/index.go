package tree

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
)

// index describes a cached tree. Its file holds the number of entries and the index as gob, and then the SHA-256 of both.
type index struct {
	Name     string
	Tree     Tree
	DataSize int64
	Sources  []source
}

func (idx *index) write(dir string) error {
	var buf bytes.Buffer
	enc := gob.NewEncoder(&buf)
	if err := errors.Join(enc.Encode(len(idx.Tree.Entries)), enc.Encode(idx)); err != nil {
		return err
	}
	sum := sha256.Sum256(buf.Bytes())
	return os.WriteFile(filepath.Join(dir, indexFile), append(buf.Bytes(), sum[:]...), 0o600)
}

var errIndex = errors.New("its index does not match its checksum")

func readIndex(dir string) (*index, error) {
	raw, err := os.ReadFile(filepath.Join(dir, indexFile))
	if err != nil {
		return nil, err
	}
	if len(raw) < sha256.Size {
		return nil, errIndex
	}
	body, sum := raw[:len(raw)-sha256.Size], raw[len(raw)-sha256.Size:]
	dec, count := gob.NewDecoder(bytes.NewReader(body)), 0
	if sha256.Sum256(body) != [sha256.Size]byte(sum) || dec.Decode(&count) != nil || count < 0 || count > len(body) {
		return nil, errIndex
	}
	// gob would grow a long slice step by step.
	idx := &index{Tree: Tree{Entries: make([]Entry, 0, count)}}
	if err := dec.Decode(idx); err != nil {
		return nil, err
	}
	if idx.Name != filepath.Base(dir) {
		return nil, errors.New("its index is another entry's")
	}
	return idx, nil
}
