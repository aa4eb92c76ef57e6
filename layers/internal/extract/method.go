// Package extract turns a file, such as an archive, into a cached tree.
package extract

import (
	"context"
	"fmt"
	"os"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

// Method is one way to make a tree of a file.
type Method struct {
	// Name is part of the cache key. It must change whenever Fill would make another tree of the same file.
	Name string
	Fill func(ctx context.Context, out *tree.Builder, f *os.File) error
}

// File puts the file at a path as it is.
func File(path string, mode uint32) Method {
	return Method{Name: fmt.Sprintf("file %s %o", path, mode), Fill: func(_ context.Context, out *tree.Builder, f *os.File) error {
		return out.AddFile(tree.Entry{Path: path, Mode: mode}, f)
	}}
}

// Cached returns the tree of the file with a digest. It calls get for the file only on a cache miss.
func (m Method) Cached(ctx context.Context, c *cache.Cache, sha256 string, get func() (cache.Blob, error)) (*tree.Tree, bool, error) {
	return tree.Cached(ctx, c, cache.Key("blob", m.Name, sha256), func(out *tree.Builder) error {
		blob, err := get()
		if err != nil {
			return err
		}
		f, err := os.Open(blob.Path)
		if err != nil {
			return err
		}
		defer f.Close()
		return m.Fill(ctx, out, f)
	})
}
