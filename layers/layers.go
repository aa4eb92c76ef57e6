// Package layers says what goes into an image: it pins a recipe's remote inputs,
// turns each part of the recipe into a tree of files, and merges the trees.
//
// It serves package builder, which is the API for programs.
package layers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/manifests"
)

// Build makes the root file system of an image from a recipe and its up-to-date lock.
func Build(ctx context.Context, in bake.Input) (_ *bake.Root, err error) {
	b, err := newBaker(in)
	if err != nil {
		return nil, err
	}
	defer func() { err = b.locate(err) }()
	stack, err := b.independentLayers(ctx)
	if err != nil {
		return nil, err
	}
	for i := range b.recipe.Run {
		if stack, err = b.push(ctx, stack, b.runStep(i)); err != nil {
			return nil, err
		}
	}
	if stack, err = b.provision(ctx, stack, in.Provision); err != nil {
		return nil, err
	}
	last := []step{b.unitsStep(), cleanupStep(), b.manifestStep()}
	if b.sealedInfo() != nil {
		last = slices.Insert(last, 1, b.sealedStep())
	}
	for _, s := range last {
		if stack, err = b.push(ctx, stack, s); err != nil {
			return nil, err
		}
	}
	return b.merge(stack)
}

// independentLayers builds, side by side, the layers that need no other but the base.
func (b *baker) independentLayers(ctx context.Context) (stack, error) {
	steps := []step{{"base", b.base}}
	if b.recipe.Mounter {
		steps = append(steps, step{"mounter", b.mounter})
	}
	steps = append(steps, step{"containerd", b.containerd}, step{"agent", b.agent}, step{"kubernetes", b.kubernetes}, step{"images", b.images})
	for _, f := range b.fileEntries() {
		steps = append(steps, b.fileStep(f))
	}
	defer b.expander.release()
	built := make(stack, len(steps))
	var cni *layer
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for i, s := range steps {
		g.Go(func() (err error) {
			if built[i], err = b.make(ctx, s, nil); i == 0 && err == nil {
				cni, err = b.make(ctx, step{"cni", b.cni}, built[:1])
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	built = slices.Insert(built, 1, cni)
	_, err := built.view() // a clash is theirs, and not that of the next layer to merge them
	return built, err
}

// locate points a fault in the merge of files[i] or run[i] at its line in the recipe.
func (b *baker) locate(err error) error {
	if clash, ok := errors.AsType[*tree.MergeError](err); ok && strings.HasSuffix(clash.Layer, "]") {
		return b.recipe.Errorf(clash.Layer, "%w", clash.Err)
	}
	return err
}

// baker holds what every layer needs.
type baker struct {
	recipe      *manifests.Recipe
	lock        *manifests.Lock
	agentBinary []byte
	host        hostfiles.Build

	cache    *cache.Cache
	fetch    *fetch.Client
	apt      *apt.Client
	aptConf  apt.Config
	expander *expander
	shared   *sharedCache
	oci      *oci.Client
	offline  bool
	progress progress.Func
	log      *slog.Logger

	// provisioned says that a provisioner has run a command in the image.
	provisioned bool
	// manifest is set by the last layer.
	manifest *manifests.Manifest
}

func newBaker(in bake.Input) (*baker, error) {
	conf, err := aptConfig(in.Recipe)
	if err != nil {
		return nil, err
	}
	return &baker{
		recipe: in.Recipe, lock: in.Lock, agentBinary: in.Agent, host: in.Host(),
		cache: in.Fetch.Cache, fetch: fetch.New(in.Fetch), apt: apt.New(conf, in.Fetch), aptConf: conf, oci: oci.New(in.Fetch),
		expander: newExpander(in.Fetch.Cache), shared: newSharedCache(in),
		offline: in.Fetch.Offline, progress: in.Fetch.Progress, log: in.Fetch.Log,
	}, nil
}

// step makes one layer, given the layers below it.
type step struct {
	name  string
	build func(ctx context.Context, below stack) (*layer, error)
}

// make runs a step, timing it and reporting on it.
func (b *baker) make(ctx context.Context, s step, below stack) (*layer, error) {
	start := time.Now()
	b.progress.Report(progress.Event{Task: s.name, State: progress.Running})
	l, err := s.build(ctx, below)
	if err != nil {
		b.progress.Finish(s.name, err)
		return nil, err
	}
	l.name, l.digest, l.took = s.name, tree.Digest(l.trees...), time.Since(start)
	state := progress.Done
	if l.cached {
		state = progress.Cached
	}
	b.progress.Report(progress.Event{Task: s.name, State: state})
	return l, nil
}

func (b *baker) push(ctx context.Context, below stack, s step) (stack, error) {
	l, err := b.make(ctx, s, below)
	return append(below, l), err
}

// merge makes one tree of the finished stack.
func (b *baker) merge(s stack) (*bake.Root, error) {
	view, err := tree.Merge(s.layers()...)
	if err != nil {
		return nil, err
	}
	if err := b.checkEffective(view); err != nil {
		return nil, err
	}
	if err := b.recordFiles(view); err != nil {
		return nil, err
	}
	root := &bake.Root{View: view, Manifest: b.manifest}
	if root.Contents, err = b.contents(s, view, b.manifest); err != nil {
		return nil, err
	}
	var late []tree.Group
	groups := view.Groups()
	for _, l := range s {
		root.Layers = append(root.Layers, bake.Layer{Name: l.name, Size: l.size(), Took: l.took, Cached: l.cached})
		if own := groups[:len(l.trees)]; l.changeable {
			late = append(late, own...)
		} else {
			root.Groups = append(root.Groups, own...)
		}
		groups = groups[len(l.trees):]
	}
	root.Groups = append(root.Groups, late...)
	shareWithMounter(root.Groups)
	return root, nil
}
