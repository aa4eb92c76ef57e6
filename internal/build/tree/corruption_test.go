package tree

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempCache(t *testing.T) *cache.Cache {
	c, err := cache.Open(t.TempDir())
	noError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func flipBit(t *testing.T, file string, at int64) {
	t.Helper()
	data, err := os.ReadFile(file)
	noError(t, err)
	data[at] ^= 1
	noError(t, os.WriteFile(file, data, 0o600))
}

// holeyContent has data, a hole, and data that ends inside a block.
func holeyContent() []byte {
	content := make([]byte, 300*BlockSize+123)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	clear(content[100*BlockSize : 200*BlockSize])
	return content
}

// cachedFile returns the one file of the tree under key, and whether the cache had it.
func cachedFile(t *testing.T, c *cache.Cache, key string, content []byte) (*Entry, bool) {
	t.Helper()
	got, hit, err := Cached(t.Context(), c, key,
		func(b *Builder) error { return b.AddFile(Entry{Path: "/f"}, bytes.NewReader(content)) })
	noError(t, err)
	return &got.Entries[1], hit
}

func TestCorruptTreeIsRebuilt(t *testing.T) {
	c, content := tempCache(t), holeyContent()
	e, _ := cachedFile(t, c, "key", content)
	other, _ := cachedFile(t, c, "other", []byte("other"))
	dir := filepath.Dir(e.Data.File)
	for name, corrupt := range map[string]func(){
		"the first byte": func() { flipBit(t, e.Data.File, 0) },
		"a hole":         func() { flipBit(t, e.Data.File, 150*BlockSize) },
		"the last byte":  func() { flipBit(t, e.Data.File, e.Size-1) },
		"the padding":    func() { flipBit(t, e.Data.File, e.Size) },
		"the index":      func() { flipBit(t, filepath.Join(dir, indexFile), 50) },
		"another entry":  func() { noError(t, errors.Join(os.RemoveAll(dir), os.Rename(filepath.Dir(other.Data.File), dir))) },
	} {
		corrupt()
		for _, wantHit := range []bool{false, true} {
			e, hit := cachedFile(t, c, "key", content)
			if got, err := e.ReadAll(); err != nil || hit != wantHit || !bytes.Equal(got, content) {
				t.Errorf("%s: hit is %t, want %t; the content is right: %t (%v)", name, hit, wantHit, bytes.Equal(got, content), err)
			}
		}
	}
}

func TestNoReadReturnsACorruptByte(t *testing.T) {
	content, random := holeyContent(), rand.New(rand.NewPCG(1, 2))
	e, _ := cachedFile(t, tempCache(t), "key", content)
	r, err := e.Open()
	noError(t, err)
	defer r.Close()
	for range 50 {
		bad := random.Int64N(e.Size)
		flipBit(t, e.Data.File, bad)
		for range 20 {
			from := max(bad-random.Int64N(3*BlockSize), 0) &^ (random.Int64N(2) * (BlockSize - 1))
			got := make([]byte, min((1+random.Int64N(4))<<random.IntN(13), e.Size-from))
			end := from + int64(len(got))
			_, err := r.ReadAt(got, from)
			if touched := from/BlockSize <= bad/BlockSize && bad/BlockSize <= (end-1)/BlockSize; touched != cache.IsCorrupt(err) {
				t.Fatalf("with byte %d corrupt, reading [%d, %d) gave %v", bad, from, end, err)
			}
			if err == nil && !bytes.Equal(got, content[from:end]) {
				t.Fatalf("[%d, %d) has other bytes", from, end)
			}
		}
		flipBit(t, e.Data.File, bad)
	}
}

func TestCorruptionDoesNotReachADerivedTree(t *testing.T) {
	c, content := tempCache(t), holeyContent()
	for _, key := range []string{"one", "two", "three"} {
		e, _ := cachedFile(t, c, key, content)
		flipBit(t, e.Data.File, 7)
	}
	var derived *Tree
	attempts := 0
	noError(t, c.Attempt(func() (err error) {
		attempts++
		derived, _, err = Cached(t.Context(), c, "derived", func(b *Builder) error {
			for _, key := range []string{"one", "two", "three"} {
				e, _ := cachedFile(t, c, key, content)
				read, _ := e.ReadAll() // as for a file that is optional
				b.Note = append(b.Note, read...)
			}
			return nil
		})
		return err
	}))
	if attempts != 2 || !bytes.Equal(derived.Note, bytes.Repeat(content, 3)) {
		t.Errorf("after %d attempts the derived tree has %d bytes, which are not all of the right ones", attempts, len(derived.Note))
	}
}
