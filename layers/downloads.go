package layers

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/keyscan"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/manifests"
)

// download is a remote file that the recipe needs.
type download struct {
	manifests.Download
	name, version string
	// part is what "lock --update" calls it, and field is where the recipe asks for it.
	part, field string
	unpinned    bool
}

// digest is how the lock knows the download. A digest in the recipe says what
// the file is wherever it comes from, so then the URLs are free to change.
func (d download) digest() string {
	if sums := d.SHA256 + d.SHA512 + d.SHA1; sums != "" {
		return cache.Key(d.name, sums)
	}
	return cache.Key(d.name, d.URLs, d.ChecksumURL)
}

// downloads lists every remote file of the recipe.
func (b *baker) downloads() []download {
	all := slices.Concat(b.runtimeDownloads(), b.kubernetesDownloads())
	if b.recipe.Mounter {
		all = append(all, b.mounterDownload())
	}
	for i, entry := range b.recipe.Base.Packages {
		if isURL(entry) {
			all = append(all, b.debDownload(i))
		}
	}
	for _, f := range b.fileEntries() {
		if len(f.URLs) > 0 {
			all = append(all, f.download())
		}
	}
	return all
}

func findDownload(l *manifests.Lock, d download) (manifests.LockedDownload, bool) {
	digest := d.digest()
	i := slices.IndexFunc(l.Downloads, func(pin manifests.LockedDownload) bool { return pin.Recipe == digest })
	if i < 0 {
		return manifests.LockedDownload{}, false
	}
	return l.Downloads[i], true
}

// lockDownloads pins each file by fetching it.
func (k *locker) lockDownloads(ctx context.Context) error {
	wanted := k.downloads()
	k.lock.Downloads = make([]manifests.LockedDownload, len(wanted))
	return eachOf(ctx, wanted, func(ctx context.Context, i int, d download) (err error) {
		k.lock.Downloads[i], err = k.pinDownload(ctx, d)
		return err
	})
}

// pinDownload returns the old pin of a download if that stays, and else fetches it.
func (k *locker) pinDownload(ctx context.Context, d download) (manifests.LockedDownload, error) {
	old, found := findDownload(k.old, d)
	// The recipe's digest is the one that people review, so it outranks the lock's.
	found = found && (d.SHA256 == "" || d.SHA256 == old.SHA256)
	if keep, err := k.keeps(found, d.field, d.part, d.name); keep || err != nil {
		return old, err
	}
	got, err := k.fetch.Get(ctx, fetch.Request{
		Name: d.label(), URLs: d.URLs, SHA256: d.SHA256, SHA512: d.SHA512, SHA1: d.SHA1, ChecksumURL: d.ChecksumURL, Unpinned: d.unpinned,
	})
	if err != nil {
		return old, k.recipe.Errorf(d.field, "%w", err)
	}
	return manifests.LockedDownload{
		Recipe: d.digest(), Name: d.name, Version: d.version, SHA256: got.SHA256, Size: got.Size,
		// What matches the recipe's own digest is not the mirror's word.
		FromMirror: got.FromMirror && d.SHA256+d.SHA512+d.SHA1 == "",
	}, nil
}

func (d download) label() string {
	if d.version == "" {
		return d.name
	}
	return d.name + " " + d.version
}

// get returns a locked download from the cache, fetching it if need be.
func (b *baker) get(ctx context.Context, d download) (cache.Blob, error) {
	pin, ok := findDownload(b.lock, d)
	if !ok {
		return cache.Blob{}, b.recipe.Errorf(d.field, "%s is not in the lock", d.label())
	}
	got, err := b.fetch.Get(ctx, fetch.Request{Name: d.label(), URLs: d.URLs, SHA256: pin.SHA256, SHA512: d.SHA512, SHA1: d.SHA1})
	if err != nil {
		return cache.Blob{}, b.recipe.Errorf(d.field, "%w", err)
	}
	// A download can be searched only once it is in the cache.
	err = hostfiles.SearchKey(ctx, b.cache, got.Path)
	if errors.Is(err, keyscan.ErrFound) {
		err = errors.Join(keyscan.ErrFound, os.Remove(got.Path))
	}
	if err != nil {
		return cache.Blob{}, b.recipe.Errorf(d.field, "%w", err)
	}
	return got.Blob, nil
}

// fromDownload returns the tree that fill makes of a download. how must tell one fill from another.
func (b *baker) fromDownload(ctx context.Context, d download, how string, fill filler) (*tree.Tree, bool, error) {
	pin, _ := findDownload(b.lock, d)
	return b.fromBlob(ctx, d.field, pin.SHA256, how+d.SHA512+d.SHA1, func() (cache.Blob, error) { return b.get(ctx, d) }, fill)
}

// filler puts a file's content in a tree.
type filler func(ctx context.Context, out *tree.Builder, f *os.File) error

func (b *baker) fromBlob(ctx context.Context, field, sha256, how string, get func() (cache.Blob, error), fill filler) (*tree.Tree, bool, error) {
	return tree.Cached(ctx, b.cache, cache.Key("blob", how, sha256), func(out *tree.Builder) error {
		blob, err := get()
		if err != nil {
			return err
		}
		f, err := os.Open(blob.Path)
		if err == nil {
			defer f.Close()
			err = fill(ctx, out, f)
		}
		if err != nil {
			return b.recipe.Errorf(field, "%w", err)
		}
		return nil
	})
}

// program returns a tree with a download as the executable file at p.
func (b *baker) program(ctx context.Context, d download, p string) (*tree.Tree, bool, error) {
	return b.fromDownload(ctx, d, "program "+p, asFile(p, 0o755))
}

func asFile(p string, mode uint32) filler {
	return func(_ context.Context, out *tree.Builder, f *os.File) error {
		return out.AddFile(tree.Entry{Path: p, Mode: mode}, f)
	}
}
