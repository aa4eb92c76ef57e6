package cache

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/atomicfile"
)

// WriteNote stores a small entry with a checksum.
func (c *Cache) WriteNote(subdir, name string, data []byte) error {
	path, err := c.Use(subdir, name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return atomicfile.Write(path, append(sum[:], data...), 0o600)
}

// ReadNote returns what WriteNote stored, or nil if that is absent or corrupt.
func (c *Cache) ReadNote(subdir, name string) []byte {
	path, err := c.Use(subdir, name)
	if err != nil {
		return nil
	}
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && (len(raw) < sha256.Size || sha256.Sum256(raw[sha256.Size:]) != [sha256.Size]byte(raw)) {
		err = ErrChecksum
	}
	if err != nil {
		c.LogCorrupt(path, err)
		_ = os.Remove(path)
		return nil
	}
	return raw[sha256.Size:]
}
