package imagestore

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

// pageSize is fixed because bolt's default is the build host's.
const pageSize = 4096

// bucket is a bolt bucket in memory. Its fields are exported so that it can be a cache key.
type bucket struct {
	Sequence uint64
	Values   map[string][]byte
	Buckets  map[string]*bucket
}

func newBucket() *bucket {
	return &bucket{Values: map[string][]byte{}, Buckets: map[string]*bucket{}}
}

// in returns the bucket at a path below b, making it if necessary.
func (b *bucket) in(path ...string) *bucket {
	for _, name := range path {
		if b.Buckets[name] == nil {
			b.Buckets[name] = newBucket()
		}
		b = b.Buckets[name]
	}
	return b
}

// addDatabase adds the file e, a bolt database of root's buckets.
func addDatabase(ctx context.Context, c *cache.Cache, b *tree.Builder, e tree.Entry, root *bucket) error {
	dir, err := c.TempDir("bolt")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := bolt.Open(filepath.Join(dir, "db"), 0o600, &bolt.Options{PageSize: pageSize, NoSync: true, NoGrowSync: true})
	if err != nil {
		return err
	}
	// A copy ends at the last page in use, whereas the file has grown in steps that depend on the host.
	var whole bytes.Buffer
	if err = root.writeChildren(ctx, db, nil); err == nil {
		err = db.View(func(tx *bolt.Tx) error {
			_, err := tx.WriteTo(&whole)
			return err
		})
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return b.AddFile(e, &whole)
}

// writeChildren takes a transaction for each bucket. In a larger one, bolt
// hands pages out to sibling buckets in the order of a Go map.
func (b *bucket) writeChildren(ctx context.Context, db *bolt.DB, at []string) error {
	for _, name := range slices.Sorted(maps.Keys(b.Buckets)) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		child, path := b.Buckets[name], append(slices.Clip(at), name)
		if err := db.Update(func(tx *bolt.Tx) error { return child.write(tx, path) }); err != nil {
			return err
		}
		if err := child.writeChildren(ctx, db, path); err != nil {
			return err
		}
	}
	return nil
}

func (b *bucket) write(tx *bolt.Tx, path []string) error {
	into, err := tx.CreateBucketIfNotExists([]byte(path[0]))
	for i := 1; i < len(path) && err == nil; i++ {
		into, err = into.CreateBucketIfNotExists([]byte(path[i]))
	}
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(b.Values)) {
		if err := into.Put([]byte(key), b.Values[key]); err != nil {
			return err
		}
	}
	return into.SetSequence(b.Sequence)
}
