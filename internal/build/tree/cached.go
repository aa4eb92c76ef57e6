package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/cache/keyscan"
	"github.com/nodebake/nodebake/internal/version"
)

// format changes whenever Entry, or the way a Builder fills it in, does.
const format = 4

const (
	indexFile = "index"
	dataFile  = "data"
)

// Name returns the name of the cache entry for a key, in this release.
func Name(key string) string { return cache.Key(format, version.Release(), key) }

// Cached returns the tree under key, and calls build to make it if it is missing or corrupt. Builds that want
// the same key wait for one another. The key must cover all of build's inputs; the release is added to it here.
// Files get their content through AddFile or NewFile, or keep the data that they have in another cached tree.
// The tree is then there only as long as that one is.
func Cached(ctx context.Context, c *cache.Cache, key string, build func(*Builder) error) (t *Tree, hit bool, err error) {
	dir, err := c.Tree(Name(key))
	if err != nil {
		return nil, false, writeError(err)
	}
	if t, err := load(ctx, c, dir); err == nil {
		return t, true, nil
	}
	unlock, err := c.Lock(ctx, filepath.Base(dir))
	if err != nil {
		return nil, false, err
	}
	defer unlock()
	t, err = load(ctx, c, dir)
	if err == nil {
		return t, true, nil
	}
	if err := discard(ctx, c, dir, err); err != nil {
		return nil, false, err
	}
	t, err = store(c, dir, build)
	return t, false, err
}

// store builds a tree in a temporary directory, and renames that to dir once it is complete.
func store(c *cache.Cache, dir string, build func(*Builder) error) (*Tree, error) {
	temp, err := c.TempDir("tree")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(temp)
	data, err := os.Create(filepath.Join(temp, dataFile))
	if err != nil {
		return nil, writeError(err)
	}
	defer data.Close()
	defer atomicfile.WriteBehind(data)()
	p := &pack{file: data, name: filepath.Join(dir, dataFile), cache: c}
	t, err := p.build(build)
	if err != nil {
		return nil, err
	}
	sources, err := sourcesOf(t, dir)
	if err != nil {
		return nil, err
	}
	// build may have ignored a failed read, as of a file that is optional.
	if err := c.Corruption(); err != nil {
		return nil, err
	}
	if err := data.Sync(); err != nil {
		return nil, writeError(err)
	}
	idx := &index{Name: filepath.Base(dir), Tree: *t, DataSize: p.end, Sources: sources}
	if err := idx.write(temp); err != nil {
		return nil, writeError(err)
	}
	if err := os.Rename(temp, dir); err != nil {
		return nil, writeError(err)
	}
	return t, nil
}

func writeError(err error) error { return fmt.Errorf("write to the cache: %w", err) }

// discard removes what is left of a tree that did not load.
func discard(ctx context.Context, c *cache.Cache, dir string, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !errors.Is(cause, errSourceGone) {
		c.LogCorrupt(dir, cause)
	}
	if err := os.RemoveAll(dir); err != nil {
		return writeError(err)
	}
	return nil
}

// Temporary makes a tree whose data lasts until the cache is closed.
func Temporary(c *cache.Cache, build func(*Builder) error) (*Tree, error) {
	dir, err := c.TempDir("tree")
	if err != nil {
		return nil, err
	}
	data, err := os.Create(filepath.Join(dir, dataFile))
	if err != nil {
		return nil, writeError(err)
	}
	defer data.Close()
	return (&pack{file: data, name: data.Name(), cache: c}).build(build)
}

// load reads a cached tree, and fails if that is absent, is corrupt or holds the signing key.
func load(ctx context.Context, c *cache.Cache, dir string) (*Tree, error) {
	idx, err := readIndex(dir)
	if err != nil {
		return nil, err
	}
	data := filepath.Join(dir, dataFile)
	info, err := os.Stat(data)
	if err != nil {
		return nil, err
	}
	if info.Size() != idx.DataSize {
		return nil, fmt.Errorf("its data has %d bytes instead of %d", info.Size(), idx.DataSize)
	}
	if err := checkNoKey(c.SigningKey, dir); err != nil {
		return nil, err
	}
	files := map[string]string{idx.Name: data}
	for _, s := range idx.Sources {
		if files[s.Name], err = s.open(c); err != nil {
			return nil, err
		}
	}
	// The cache may have moved since the index was written.
	for i := range idx.Tree.Entries {
		if d := &idx.Tree.Entries[i].Data; d.File != "" {
			d.File, d.cache = files[treeName(d.File)], c
		}
	}
	if c.Lazy() {
		return &idx.Tree, nil
	}
	return &idx.Tree, idx.Tree.checkData(ctx)
}

// checkNoKey searches the cached tree in dir, which a build that did not know the key may have made.
// A tree without the key gets a marker file, so that it is searched only once.
func checkNoKey(key *keyscan.Key, dir string) error {
	if key == nil {
		return nil
	}
	mark := filepath.Join(dir, "without-key-"+key.ID())
	if _, err := os.Stat(mark); err == nil {
		return nil
	}
	data, err := os.Open(filepath.Join(dir, dataFile))
	if err != nil {
		return err
	}
	defer data.Close()
	if err := key.Search(data); err != nil {
		return err
	}
	_ = os.WriteFile(mark, nil, 0o600) // without it, the tree is only searched again
	return nil
}
