package layers

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/inventory"
	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/check"
	"github.com/nodebake/nodebake/layers/internal/chroot"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/describe"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/emulator"
	"github.com/nodebake/nodebake/layers/internal/filesource"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/lock"
	"github.com/nodebake/nodebake/layers/internal/ownbase"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/manifests"
)

// Input is what locking and building start from. Nothing here changes the recipe or the lock.
type Input struct {
	// Recipe is valid, and has its defaults.
	Recipe *manifests.Recipe
	// Lock is nil for a recipe that was never locked. Only the function Lock accepts one that is not up to date.
	Lock *manifests.Lock
	// Agent is the boot agent's binary. Locking does not need it.
	Agent []byte
	// Output is the directory that the build writes to. Locking has none.
	Output string
	// FirstOutput is set for the second of two builds that are compared, and is the first one's Output.
	FirstOutput string
	// OutputSuffixes follow an image's name in the names of the files that a build can write.
	OutputSuffixes []string
	Fetch          fetch.Options
	Shared         Shared
	// Provision may be nil.
	Provision Provision
}

// Host says where the build reads and writes on its host.
func (in Input) Host() hostfiles.Build {
	return hostfiles.Build{
		Name: in.Recipe.Name, RecipeDir: cmp.Or(in.Recipe.Dir, "."),
		Output: cmp.Or(in.FirstOutput, in.Output), OutputSuffixes: in.OutputSuffixes, Log: in.Fetch.Log,
	}
}

// Shared names the registries that share layers between machines.
type Shared = remotecache.Config

// The kinds of layer that can be shared.
const (
	SharedBase    = remotecache.Base
	SharedMounter = remotecache.Mounter
	SharedDebs    = remotecache.Debs
	SharedRun     = remotecache.Run
)

// Refresh says what locking may change.
type Refresh = lock.Refresh

// ErrLockOutdated means that a pin is missing or stale, and Refresh.Frozen forbids changing it.
var ErrLockOutdated = lock.ErrOutdated

// Lock returns an up-to-date lock for a recipe. It keeps every pin of in.Lock that still
// matches the recipe, unless refresh says otherwise, and so needs no network when nothing has changed.
func Lock(ctx context.Context, in Input, refresh Refresh) (*manifests.Lock, error) {
	p, err := plan.New(in.Recipe, in.Lock)
	if err != nil {
		return nil, err
	}
	return lock.Update(ctx, p, refresh, in.Fetch)
}

// WarnOfEndOfLife logs each version in in.Lock that its project no longer supports.
func WarnOfEndOfLife(in Input) {
	p, _ := plan.New(in.Recipe, in.Lock) // locking has reported any error
	for _, message := range lock.EndOfLife(p, time.Now()) {
		in.Fetch.Log.Warn(message)
	}
}

// Mirror copies all that the lock pins. It downloads nothing that the mirror already has.
func Mirror(ctx context.Context, in Input, to *mirror.Writer) error {
	p, err := openPlan(ctx, in)
	if err != nil {
		return err
	}
	return lock.Mirror(ctx, p, in.Fetch, to)
}

// Root is an image's finished root file system.
type Root struct {
	View *tree.View
	// Groups are in the order for the disk: those that change least come first.
	Groups   []tree.Group
	Manifest *manifests.Manifest
	Contents inventory.Contents
	Layers   []Stats
}

// Build makes the root file system of an image.
func Build(ctx context.Context, in Input) (_ *Root, err error) {
	defer func() { err = locateConflict(in.Recipe, err) }()
	p, c, err := open(ctx, in)
	if err != nil {
		return nil, err
	}
	provisioner := &provisioner{callback: in.Provision}
	stack, err := imageLayers(ctx, p, in, c, provisioner)
	if err != nil {
		return nil, err
	}
	view, err := stack.Merge()
	if err != nil {
		return nil, err
	}
	err = cmp.Or(check.Effective(p.Recipe, view, provisioner.ran), check.Settings(p.Recipe, stack, view), check.Homes(stack, view, in.Fetch.Log))
	if err != nil {
		return nil, err
	}
	manifest := stack[len(stack)-1].Manifest
	if err := describe.WriteFileList(view, manifest, c.cache); err != nil {
		return nil, err
	}
	contents, err := describe.Inventory(ctx, p, stack, view, manifest, nil, c.cache)
	if err != nil {
		return nil, err
	}
	groups := stack.DiskOrder(view)
	linkMounterToBase(groups)
	return &Root{View: view, Groups: groups, Manifest: manifest, Contents: contents, Layers: stats(stack)}, nil
}

// BundlePlan is a bundle with everything gathered and nothing written yet.
type BundlePlan struct {
	Manifest *manifests.Manifest
	Contents inventory.Contents
	Layers   []Stats
	// Inputs is a digest of all that decides the bundle's bytes, except nodebake's code.
	Inputs string
	// Size is the sum of what Write passes to advance.
	Size  int64
	Write func(ctx context.Context, to io.Writer, advance func(int64)) error
}

// Bundle gathers the Kubernetes side of a recipe. It installs no base system and runs no script.
func Bundle(ctx context.Context, in Input) (_ *BundlePlan, err error) {
	defer func() { err = locateConflict(in.Recipe, err) }()
	p, c, err := open(ctx, in)
	if err != nil {
		return nil, err
	}
	if err := checkBundleRecipe(p.Recipe, in.Fetch.Log); err != nil {
		return nil, err
	}
	stack, err := bundleLayers(ctx, p, in, c)
	if err != nil {
		return nil, err
	}
	content, err := bundleContent(ctx, p, stack, c.apt, c.downloads, in.Fetch)
	if err != nil {
		return nil, err
	}
	contents, err := describe.Inventory(ctx, p, stack, content.Files, content.Index.Manifest, content.Debs, c.cache)
	if err != nil {
		return nil, err
	}
	return &BundlePlan{
		Manifest: content.Index.Manifest, Contents: contents, Layers: stats(stack),
		Inputs: content.Key(), Size: content.Index.FileBytes + content.Index.ImageBytes, Write: content.Write,
	}, nil
}

// Stats says how one layer was made.
type Stats struct {
	Name   string
	Size   int64
	Took   time.Duration
	Cached bool
}

func stats(stack layer.Stack) (all []Stats) {
	for _, l := range stack {
		all = append(all, Stats{Name: l.Name, Size: l.Size(), Took: l.Took, Cached: l.CacheHit})
	}
	return all
}

// clients are what the ordered list hands out. Each layer gets only those that it needs.
type clients struct {
	cache     *cache.Cache
	remote    *remotecache.Cache
	apt       *apt.Client
	installer *install.Installer
	downloads *download.Client
	files     filesource.Reader
	chroots   chroot.Launcher
	sandboxes *emulator.Sandboxes
}

func open(ctx context.Context, in Input) (plan.Plan, clients, error) {
	p, err := openPlan(ctx, in)
	if err != nil {
		return p, clients{}, err
	}
	c := clients{cache: in.Fetch.Cache, remote: remotecache.New(in.Shared, in.Fetch), downloads: download.New(p, in.Fetch)}
	c.apt, err = debian.NewClient(p, in.Fetch)
	if err != nil {
		return p, clients{}, err
	}
	c.sandboxes = emulator.New(p, in.Fetch)
	c.installer = install.New(c.apt, c.cache, c.remote, c.sandboxes, in.Fetch.Log)
	c.files = filesource.Reader{Recipe: p.Recipe, Host: in.Host(), Cache: c.cache, Downloads: c.downloads}
	c.chroots = chroot.Launcher{Plan: p, Cache: c.cache, Apt: c.apt, Sandboxes: c.sandboxes}
	return p, c, nil
}

// openPlan returns the plan of a locked recipe, with its base.
func openPlan(ctx context.Context, in Input) (plan.Plan, error) {
	p, err := plan.New(in.Recipe, in.Lock)
	if err != nil {
		return p, err
	}
	return ownbase.Open(ctx, p, in.Fetch)
}

// locateConflict points an error in the merge of files[i] or run[i] at its line in the recipe.
func locateConflict(r *manifests.Recipe, err error) error {
	if conflict, ok := errors.AsType[*tree.MergeError](err); ok && strings.HasSuffix(conflict.Layer, "]") {
		return r.Errorf(conflict.Layer, "%w", conflict.Err)
	}
	return err
}
