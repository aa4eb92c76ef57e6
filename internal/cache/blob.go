package cache

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Blob is a file in the cache that is named by its content and never changes.
type Blob struct {
	Path   string
	SHA256 string // lower-case hex
	Size   int64
}

// Blob looks a blob up by its SHA-256 in hex. It reads the whole file: one
// that no longer matches its name is removed and reported as absent.
func (c *Cache) Blob(sum string) (Blob, bool) {
	if raw, err := hex.DecodeString(sum); err != nil || len(raw) != sha256.Size {
		return Blob{}, false
	}
	path, err := c.Use(Blobs, sum)
	if err != nil {
		return Blob{}, false
	}
	b, err := HashFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Blob{}, false
	}
	if err != nil || b.SHA256 != sum {
		c.LogCorrupt(path, cmp.Or(err, ErrChecksum))
		_ = os.Remove(path)
		return Blob{}, false
	}
	return b, true
}

// Put stores the content of r.
func (c *Cache) Put(r io.Reader) (Blob, error) {
	f, err := os.CreateTemp(c.scratch.dir, "blob-")
	if err != nil {
		return Blob{}, writeError(err)
	}
	h := sha256.New()
	_, err = io.Copy(io.MultiWriter(f, h), r)
	if err = errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(f.Name())
		return Blob{}, err
	}
	return c.Adopt(f.Name(), hex.EncodeToString(h.Sum(nil)))
}

// Adopt moves a file from elsewhere in the cache to the blobs. The caller
// has checked that sum is its SHA-256.
func (c *Cache) Adopt(path, sum string) (Blob, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Blob{}, writeError(err)
	}
	to, err := c.Use(Blobs, sum)
	if err != nil {
		return Blob{}, writeError(err)
	}
	if err := os.Rename(path, to); err != nil {
		return Blob{}, writeError(err)
	}
	return Blob{Path: to, SHA256: sum, Size: info.Size()}, nil
}

func writeError(err error) error { return fmt.Errorf("write to the cache: %w", err) }

// HashFile describes any file as a blob.
func HashFile(path string) (Blob, error) {
	f, err := os.Open(path)
	if err != nil {
		return Blob{}, err
	}
	defer f.Close()
	h := sha256.New()
	n, err := io.Copy(h, f)
	return Blob{Path: path, SHA256: hex.EncodeToString(h.Sum(nil)), Size: n}, err
}
