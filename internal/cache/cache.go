// Package cache is the directory where builds keep downloads and layers.
//
// Parallel builds share it. Everything in it is written under a temporary name
// and renamed when whole, and every lock is a flock, which the kernel drops
// when its holder dies; so a build that is killed leaves nothing that another
// could misread or wait for.
package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/nodebake/nodebake/internal/cache/keyscan"
)

// layout names the cache's format. A change that older code would misread gets a new one.
const layout = "v1"

// The directories of a cache. Each entry of one is named by a digest, except in Temporary.
const (
	Blobs = "blobs"
	Trees = "trees"
	// Partial is for unfinished downloads, which outlive a build; hold a Lock while using a file there.
	Partial = "partial"
	// Aliases has notes that give the SHA-256 of files known by another digest, or by their URL.
	Aliases = "aliases"
	// Stamps has notes of what each output was made from.
	Stamps = "outputs"
	// Spare has a replaced raw disk. A build moves it away before using it.
	Spare = "spare"
	Locks = "locks"
	// Temporary has a directory for each running build.
	Temporary = "tmp"
)

// Cache is an open cache directory. It is safe for concurrent use.
type Cache struct {
	// SigningKey, if set, is what no tree may hold. Set it before any tree is looked up.
	SigningKey *keyscan.Key

	root string
	// ownTrees, if set, is a temporary directory that stands in for Trees.
	ownTrees   string
	scratch    *scratch
	uses       uses
	background sync.WaitGroup

	integrity integrity
}

// Open creates the cache in dir if necessary, and removes what killed builds left in it.
func Open(dir string) (*Cache, error) {
	root, err := filepath.Abs(filepath.Join(dir, layout))
	if err != nil {
		return nil, fmt.Errorf("open cache %s: %w", dir, err)
	}
	c := &Cache{root: root}
	// The cache holds users' files and private images, so it is private too.
	for _, sub := range []string{Blobs, Trees, Partial, Locks, Temporary} {
		if err := os.MkdirAll(c.Path(sub), 0o700); err != nil {
			return nil, fmt.Errorf("open cache %s: %w", dir, err)
		}
	}
	gate, err := os.Open(root)
	if err != nil {
		return nil, fmt.Errorf("open cache %s: %w", dir, err)
	}
	if c.scratch, err = newScratch(c.Path(Temporary)); err != nil {
		_ = gate.Close()
		return nil, fmt.Errorf("open cache %s: %w", dir, err)
	}
	c.uses = uses{gate: gate, list: filepath.Join(c.scratch.dir, usesFile), noted: map[string]bool{}}
	return c, nil
}

// Close removes this handle's temporary files.
func (c *Cache) Close() error {
	c.background.Wait()
	return errors.Join(c.scratch.close(), c.uses.gate.Close())
}

// Go runs f in the background, for work such as removing temporary files. Close waits for it.
func (c *Cache) Go(f func()) { c.background.Go(f) }

// Path returns the absolute path of something in the cache. Prune may remove it at any time; see Use.
func (c *Cache) Path(elem ...string) string {
	return filepath.Join(append([]string{c.root}, elem...)...)
}

// Tree is Use for the directory of a tree.
func (c *Cache) Tree(name string) (string, error) {
	if c.ownTrees != "" {
		return filepath.Join(c.ownTrees, name), nil
	}
	return c.Use(Trees, name)
}

// ForgetTrees makes this handle start with no trees, and keep none after Close. The downloads stay. Call it before any other method.
func (c *Cache) ForgetTrees() (err error) {
	c.ownTrees, err = c.TempDir("trees")
	return err
}

// TempDir makes a directory on the cache's file system. Close removes it, as does
// the next Open if this process is killed.
func (c *Cache) TempDir(prefix string) (string, error) {
	return os.MkdirTemp(c.scratch.dir, prefix+"-")
}

// Key digests a list of inputs, which must be encodable as JSON, into a name.
func Key(inputs ...any) string {
	h := sha256.New()
	if err := json.NewEncoder(h).Encode(inputs); err != nil {
		panic(errors.Join(errors.New("cache key input is not plain data"), err))
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Leftovers lists the directories of killed builds that Open could not remove,
// because files in them belong to subordinate ids.
func (c *Cache) Leftovers() []string { return c.scratch.leftovers }
