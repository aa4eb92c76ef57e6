package tree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/version"
)

// format changes whenever Entry, or the way a Builder fills it in, does.
const format = 3

const (
	indexFile = "index"
	dataFile  = "data"
)

// index is a cached tree as it is stored: after the number of its entries, and before the SHA-256 of both.
type index struct {
	Name     string
	Tree     Tree
	DataSize int64
}

// Name returns what the tree with a key is called, in this release.
func Name(key string) string { return cache.Key(format, version.Release(), key) }

// Cached returns the tree that is kept under key, calling build to make it if
// there is none or it is damaged. Builds that want the same key wait for one another. The key
// must cover all of build's inputs; the release is added to it here. Files get
// their content through AddFile or NewFile, so that the tree stands alone.
func Cached(ctx context.Context, c *cache.Cache, key string, build func(*Builder) error) (t *Tree, hit bool, err error) {
	dir, err := c.Tree(Name(key))
	if err != nil {
		return nil, false, fmt.Errorf("write to the cache: %w", err)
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
	temp, err := c.TempDir("tree")
	if err != nil {
		return nil, false, err
	}
	defer os.RemoveAll(temp)
	idx, err := packed(c, temp, filepath.Join(dir, dataFile), true, build)
	if err != nil {
		return nil, false, err
	}
	// build may have taken a failed read for an answer.
	if err := c.Damage(); err != nil {
		return nil, false, err
	}
	idx.Name = Name(key)
	if err := idx.write(temp); err != nil {
		return nil, false, fmt.Errorf("write to the cache: %w", err)
	}
	if err := os.Rename(temp, dir); err != nil {
		return nil, false, fmt.Errorf("write to the cache: %w", err)
	}
	return &idx.Tree, false, nil
}

// discard removes what there is of a tree that did not load.
func discard(ctx context.Context, c *cache.Cache, dir string, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	c.LogDamage(dir, cause)
	if err := os.RemoveAll(dir); err != nil {
		return fmt.Errorf("write to the cache: %w", err)
	}
	return nil
}

// Temporary makes a tree whose data lasts until the cache is closed.
func Temporary(c *cache.Cache, build func(*Builder) error) (*Tree, error) {
	dir, err := c.TempDir("tree")
	if err != nil {
		return nil, err
	}
	idx, err := packed(c, dir, filepath.Join(dir, dataFile), false, build)
	if err != nil {
		return nil, err
	}
	return &idx.Tree, nil
}

// packed runs build with its data going to dir. Entries name the data as name.
func packed(c *cache.Cache, dir, name string, durable bool, build func(*Builder) error) (*index, error) {
	f, err := os.Create(filepath.Join(dir, dataFile))
	if err != nil {
		return nil, fmt.Errorf("write to the cache: %w", err)
	}
	defer f.Close()
	if durable {
		defer atomicfile.WriteBehind(f)()
	}
	b := NewBuilder()
	b.pack = &pack{file: f, name: name, cache: c}
	if err := build(b); err != nil {
		return nil, err
	}
	if err = f.Truncate(b.pack.end); err == nil && durable {
		err = f.Sync()
	}
	if err != nil {
		return nil, fmt.Errorf("write to the cache: %w", err)
	}
	t := b.Tree()
	for i := range t.Entries {
		if e := &t.Entries[i]; durable && e.Data.File != "" && e.Data.File != name {
			return nil, fmt.Errorf("%s: a cached tree cannot use another's data", e.Path)
		}
	}
	return &index{Tree: *t, DataSize: b.pack.end}, nil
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

// load reads a cached tree, and fails if that is absent, is damaged or holds the signing key.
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
	// The cache may have moved since the index was written.
	for i := range idx.Tree.Entries {
		if d := &idx.Tree.Entries[i].Data; d.File != "" {
			d.File, d.cache = data, c
		}
	}
	if err := checkNoKey(c.SigningKey, dir); err != nil {
		return nil, err
	}
	if c.Lazy() {
		return &idx.Tree, nil
	}
	return &idx.Tree, idx.Tree.checkData(ctx, data)
}
