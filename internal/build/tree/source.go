package tree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/cache"
)

// source is another cached tree, whose data file has some of a tree's content.
type source struct {
	Name string
	// Sum is the checksum of its index. A tree that is pruned and made again may have its data in another order.
	Sum [sha256.Size]byte
}

// errSourceGone is the usual result of pruning, and no corruption.
var errSourceGone = errors.New("a tree that holds some of its data is gone")

// treeName returns the name of the cached tree that a data file belongs to.
func treeName(file string) string { return filepath.Base(filepath.Dir(file)) }

// sourcesOf returns the sources of the tree that is to be stored in dir.
func sourcesOf(t *Tree, dir string) ([]source, error) {
	var sources []source
	seen := map[string]bool{"": true, filepath.Join(dir, dataFile): true}
	for i := range t.Entries {
		e := &t.Entries[i]
		if seen[e.Data.File] {
			continue
		}
		seen[e.Data.File] = true
		name := treeName(e.Data.File)
		if e.Data.File != filepath.Join(filepath.Dir(dir), name, dataFile) {
			return nil, fmt.Errorf("%s: a cached tree cannot use data from outside the cache", e.Path)
		}
		sum, err := indexSum(filepath.Dir(e.Data.File))
		if err != nil {
			return nil, e.Data.corruptError(err)
		}
		sources = append(sources, source{name, sum})
	}
	return sources, nil
}

// open returns the path of the source's data, and keeps that from being pruned.
func (s source) open(c *cache.Cache) (string, error) {
	dir, err := c.Tree(s.Name)
	if err != nil {
		return "", err
	}
	if sum, err := indexSum(dir); err != nil || sum != s.Sum {
		return "", errSourceGone
	}
	return filepath.Join(dir, dataFile), checkNoKey(c.SigningKey, dir)
}

// indexSum returns the checksum at the end of a cached tree's index.
func indexSum(dir string) (sum [sha256.Size]byte, _ error) {
	f, err := os.Open(filepath.Join(dir, indexFile))
	if err != nil {
		return sum, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return sum, err
	}
	_, err = f.ReadAt(sum[:], info.Size()-sha256.Size)
	return sum, err
}
