// Package install makes root file systems from locked packages, with the image's own dpkg.
package install

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/parallel"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/manifests"
)

// CacheVersion changes whenever the same packages, or the same script, would give another tree.
const CacheVersion = 4

// Installer makes root file systems from locked packages. It is safe for concurrent use.
type Installer struct {
	apt       *apt.Client
	cache     *cache.Cache
	remote    *remotecache.Cache
	sandboxes sandbox.Starter
	unpacker  *unpacker
	log       *slog.Logger

	underway    chan struct{}
	setUnderway func()
}

// New returns an installer. Call Cleanup after the last install.
func New(client *apt.Client, c *cache.Cache, remote *remotecache.Cache, sandboxes sandbox.Starter, log *slog.Logger) *Installer {
	underway := make(chan struct{})
	return &Installer{
		apt: client, cache: c, remote: remote, sandboxes: sandboxes, unpacker: newUnpacker(c), log: log,
		underway: underway, setUnderway: sync.OnceFunc(func() { close(underway) }),
	}
}

// Underway is closed once a base no longer needs every core: dpkg has started, or the base is finished or waits for the network.
func (in *Installer) Underway() <-chan struct{} { return in.underway }

// yieldToTransfers lets other layers download beside the base, if that may have to.
func (in *Installer) yieldToTransfers(locked []manifests.LockedPackage) {
	isMissing := func(p manifests.LockedPackage) bool {
		_, err := os.Stat(in.cache.Path(cache.Blobs, p.SHA256))
		return err != nil
	}
	if in.remote.IsShared() || slices.ContainsFunc(locked, isMissing) {
		in.setUnderway()
	}
}

// Cleanup removes the decompressed copies of packages.
func (in *Installer) Cleanup() { in.unpacker.cleanup() }

// gather returns the locked packages and then the local ones. If this host could not install them, it fails before the download.
func (in *Installer) gather(ctx context.Context, locked []manifests.LockedPackage, local []debian.LocalDeb) ([]*apt.Deb, error) {
	box, err := in.sandboxes.Start(ctx, nil, sandbox.Options{})
	if err != nil {
		return nil, err
	}
	box.Close()
	debs, err := in.download(ctx, locked)
	if err != nil {
		return nil, err
	}
	for _, d := range local {
		debs = append(debs, d.Deb)
	}
	return debs, nil
}

func (in *Installer) download(ctx context.Context, locked []manifests.LockedPackage) ([]*apt.Deb, error) {
	files, err := in.apt.Download(ctx, locked)
	if err != nil {
		return nil, err
	}
	return parallel.Map(ctx, files, func(file string) (*apt.Deb, error) {
		deb, err := in.unpacker.open(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", locked[slices.Index(files, file)].Name, err)
		}
		return deb, nil
	})
}

func packageDigests(locked []manifests.LockedPackage) (digests []string) {
	for _, p := range locked {
		digests = append(digests, p.SHA256)
	}
	return digests
}
