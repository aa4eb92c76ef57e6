package debian

import (
	"context"
	"os"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// LocalDeb is one of the recipe's own .deb files, copied into the cache.
type LocalDeb struct {
	*apt.Deb
	// Digest is the file's SHA-256.
	Digest string
}

// LocalDebs returns the .deb files that base.packages names by path or URL.
func LocalDebs(ctx context.Context, r *manifests.Recipe, c *cache.Cache, downloads *download.Client) ([]LocalDeb, error) {
	var debs []LocalDeb
	for i, entry := range r.Base.Packages {
		if !plan.IsDebFile(entry) {
			continue
		}
		field := plan.Field("base.packages", i)
		var blob cache.Blob
		var err error
		if plan.IsURL(entry) {
			blob, err = downloads.Get(ctx, plan.Deb(r, i))
		} else {
			blob, err = copyToCache(r, field, c, entry)
		}
		if err != nil {
			return nil, err
		}
		deb, err := apt.OpenDeb(blob.Path)
		if err != nil {
			return nil, r.Errorf(field, "%w", err)
		}
		if deb.Architecture != "all" && deb.Architecture != r.Base.Arch {
			return nil, r.Errorf(field, "the package %s is for %s, and the image for %s", deb.Package, deb.Architecture, r.Base.Arch)
		}
		debs = append(debs, LocalDeb{deb, blob.SHA256})
	}
	return debs, nil
}

// copyToCache copies a file to where it cannot change between being hashed and being used.
func copyToCache(r *manifests.Recipe, field string, c *cache.Cache, name string) (cache.Blob, error) {
	f, err := os.Open(plan.HostPath(r, name))
	if err != nil {
		return cache.Blob{}, r.Errorf(field, "%w", err)
	}
	defer f.Close()
	blob, err := c.Put(f)
	if err != nil {
		return cache.Blob{}, r.Errorf(field, "%w", err)
	}
	return blob, nil
}

// PackageNames returns the name of each file's package.
func PackageNames(debs []LocalDeb) (names []string) {
	for _, d := range debs {
		names = append(names, d.Package)
	}
	return names
}
