package install

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/layers/internal/sysprep"
)

// maxInMemory is the most that the packages beyond the core may add up to, compressed, for their root to be in memory.
const maxInMemory = 56 << 20

// Base makes a node's root file system by running its own dpkg on the locked packages and the local ones.
func (in *Installer) Base(ctx context.Context, p plan.Plan, local []debian.LocalDeb) (t *tree.Tree, hit bool, err error) {
	defer in.setUnderway()
	locked := p.Lock.Base.Packages
	in.yieldToTransfers(locked)
	seed, err := seedTree(p.BaseSystem())
	if err != nil {
		return nil, false, err
	}
	kind, digests := remotecache.Base, packageDigests(locked)
	names := rolesOf(p)
	for _, pin := range locked {
		if !p.Release.HasArchive(pin.Repository) {
			names.Vendors = append(names.Vendors, pin.Name)
		}
	}
	for _, d := range local {
		kind = remotecache.Debs
		digests = append(digests, d.Digest)
		names.Vendors = append(names.Vendors, d.Package)
	}
	key := cache.Key("install", CacheVersion, tree.Digest(seed), digests, names, debian.StandInFiles())
	return in.remote.Tree(ctx, kind, key, func(out *tree.Builder) error {
		debs, err := in.gather(ctx, locked, local)
		if err != nil {
			return err
		}
		if err := in.install(ctx, seed, names.stages(debs), out); err != nil {
			return err
		}
		return sysprep.System(out)
	})
}

func rolesOf(p plan.Plan) roles {
	system := p.BaseSystem()
	return roles{System: apt.Names(system.Packages), Independent: system.Independent, Kernel: apt.Names([]string{p.Recipe.Base.Kernel})}
}

// install adds the whole root to out. What takes long, the core and the index of the kernel's modules, is cached apart and made side by side.
func (in *Installer) install(ctx context.Context, seed *tree.Tree, s stages, out *tree.Builder) error {
	g, ctx := errgroup.WithContext(ctx)
	job := sync.OnceValues(func() (depmodJob, error) { return in.planDepmod(ctx, s) })
	index := sync.OnceValues(func() (*tree.Tree, error) {
		planned, err := job()
		if err != nil {
			return nil, err
		}
		return in.runDepmod(ctx, planned)
	})
	g.Go(func() error {
		_, err := index()
		return err
	})
	g.Go(func() error {
		system, err := in.installCore(ctx, seed, s)
		if err != nil {
			return err
		}
		planned, err := job()
		if err != nil {
			return err
		}
		// A vendor's scripts may write any amount.
		inMemory := len(s.vendors) == 0 && fitInMemory(s.kernel, s.added)
		return in.runSteps(ctx, in.onTree(system.root, inMemory), slices.Concat(
			in.updateSteps(system.updates),
			[]step{in.programStep(ldconfig)},
			in.linkSteps(s.kernel, planned.stub()),
			[]step{in.addIndex(index)},
			in.copySteps(slices.Concat(s.added, s.vendors)),
		), contentsTo(out))
	})
	return g.Wait()
}

func fitInMemory(stages ...[]wave) bool {
	var size int64
	for _, d := range packagesOf(slices.Concat(stages...)) {
		size += d.Size()
	}
	return size <= maxInMemory
}
