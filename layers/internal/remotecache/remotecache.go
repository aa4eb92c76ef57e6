// Package remotecache shares trees that are slow to build through OCI registries. A registry that fails costs only time.
package remotecache

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
)

// The kinds of tree that can be shared.
const (
	Base    = "base"
	Mounter = "mounter"
	// Debs is a base that holds the recipe's own .deb files, or what is added to base.from.
	Debs = "debs"
	Run  = "run"
)

const mediaType = "application/vnd.nodebake.tree.v1+zstd"

// Config says which repositories to use. The zero value uses none.
type Config struct {
	// From lists the repositories to pull from, in order.
	From []string
	// To is the repository to push to, and Layers are the kinds of tree that it gets.
	To     string
	Layers []string
}

// Cache is the local cache of trees, backed by registries.
type Cache struct {
	config   Config
	local    *cache.Cache
	oci      *oci.Client
	progress progress.Func
	log      *slog.Logger
}

// New returns a cache that keeps its trees in o.Cache.
func New(config Config, o fetch.Options) *Cache {
	// The user has named these registries, so they count as mirrors.
	o.Mirror, o.MirrorOnly = "", false
	// Building is quicker than waiting for one.
	o.Retry = fetch.RetryPolicy{Attempts: 2, MaxDelay: 5 * time.Second, Stall: 20 * time.Second}
	return &Cache{config: config, local: o.Cache, oci: oci.New(o), progress: o.Progress, log: o.Log}
}

// IsShared reports whether the cache uses any registry.
func (c *Cache) IsShared() bool { return len(c.config.From) > 0 || c.config.To != "" }

// Tree is tree.Cached, but tries the registries before it calls build, and pushes the result afterwards.
func (c *Cache) Tree(ctx context.Context, kind, key string, build func(*tree.Builder) error) (t *tree.Tree, hit bool, err error) {
	t, failed, err := c.find(ctx, kind, key)
	if err != nil {
		return nil, false, err
	}
	hit = t != nil
	if !hit {
		t, hit, err = tree.Cached(ctx, c.local, key, build)
		if err != nil {
			return nil, false, err
		}
	}
	if err := c.share(ctx, kind, key, t, slices.Contains(failed, c.config.To)); err != nil {
		return nil, false, err
	}
	return t, hit, context.Cause(ctx)
}

func artifact(repository, kind, key string) oci.Artifact {
	return oci.Artifact{Repository: repository, Tag: kind + "-" + tree.Name(key), MediaType: mediaType}
}

// find returns the tree from the first repository that has it, or nil, and the repositories that failed on the way.
func (c *Cache) find(ctx context.Context, kind, key string) (found *tree.Tree, failed []string, _ error) {
	for _, repository := range c.config.From {
		t, _, err := tree.Cached(ctx, c.local, key, func(out *tree.Builder) error {
			return c.pull(ctx, artifact(repository, kind, key), out)
		})
		switch {
		case err == nil:
			return t, failed, nil
		case ctx.Err() != nil:
			return nil, nil, context.Cause(ctx)
		case cache.IsCorrupt(err): // the local cache is corrupt, not the registry
			return nil, nil, err
		case !errors.Is(err, fs.ErrNotExist):
			failed = append(failed, repository)
			c.log.Warn("cannot take "+kind+" from the cache in "+repository, "error", err.Error())
		}
	}
	return nil, failed, nil
}

// share pushes a tree if its kind is wanted and the repository lacks it, or with replace has a corrupt copy.
// It fails only if the local cache is corrupt.
func (c *Cache) share(ctx context.Context, kind, key string, t *tree.Tree, replace bool) error {
	to := c.config.To
	if to == "" {
		return nil
	}
	if !slices.Contains(c.config.Layers, kind) {
		if kind == Debs {
			c.log.Warn("the base is not sent to " + to + ", since it holds the recipe's own .deb files or a part of base.from; " +
				"to send it, add debs to the layers to share")
		}
		return nil
	}
	a := artifact(to, kind, key)
	if !replace && c.oci.HasArtifact(ctx, a) {
		return nil
	}
	task := "send " + kind + " to " + to
	c.progress.Report(progress.Event{Task: task, State: progress.Running})
	err := c.push(ctx, a, t, replace)
	c.progress.Finish(task, err)
	if cache.IsCorrupt(err) {
		return err
	}
	if err != nil && ctx.Err() == nil {
		c.log.Warn("cannot send "+kind+" to the cache in "+to, "error", err.Error())
	}
	return nil
}
