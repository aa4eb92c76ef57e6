package builder

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodebake/nodebake/builder/internal/cachectl"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/usage"
)

// CacheUsage describes the content of a cache.
type CacheUsage struct {
	Dir   string
	Parts []CachePart
	// Builds counts the builds that are running.
	Builds int
}

// CachePart sums up the cache entries of one kind.
type CachePart = cachectl.Part

// CacheInfo describes the cache in dir, or the default cache if dir is empty. It changes nothing.
func CacheInfo(dir string) (*CacheUsage, error) {
	dir, err := cacheDir(dir)
	if err != nil {
		return nil, err
	}
	contents, err := cache.Survey(dir)
	if err != nil {
		return nil, cacheError(dir, err)
	}
	return &CacheUsage{Dir: dir, Parts: cachectl.Summarize(contents.Entries), Builds: contents.Builds}, nil
}

// PruneOptions are the settings of PruneCache. Without OlderThan, MaxSize or All, OlderThan is 30 days.
type PruneOptions struct {
	// Cache is as in Options.
	Cache string
	// OlderThan removes what no build has used for that long.
	OlderThan time.Duration
	// MaxSize removes the least recently used entries until the rest fits. The temporary files of running builds do not count.
	MaxSize int64
	All     bool
	// DryRun only reports what would be removed.
	DryRun bool
}

// PruneResult describes what PruneCache did. In Kept, InUse is the size of what was kept only for a running build.
type PruneResult struct {
	Dir           string
	Removed, Kept []CachePart
}

// PruneCache removes entries from a cache, and what killed builds left there. Builds may run at the same time:
// it does not wait for them, and keeps everything that they use. It refuses a directory that is not a cache.
func PruneCache(ctx context.Context, o PruneOptions) (*PruneResult, error) {
	if o.OlderThan < 0 || o.MaxSize < 0 {
		return nil, usage.Errorf("", "a cache cannot be pruned to a negative age or size")
	}
	dir, err := cacheDir(o.Cache)
	if err != nil {
		return nil, err
	}
	pruned, err := cachectl.Prune(ctx, dir, o.policy())
	if err != nil {
		return nil, cacheError(dir, err)
	}
	return &PruneResult{Dir: dir, Removed: cachectl.Summarize(pruned.Removed), Kept: cachectl.Summarize(pruned.Kept)}, nil
}

func (o PruneOptions) policy() cache.Policy {
	if !o.All && o.MaxSize == 0 && o.OlderThan == 0 {
		o.OlderThan = 30 * 24 * time.Hour
	}
	policy := cache.Policy{All: o.All, MaxSize: o.MaxSize, DryRun: o.DryRun}
	if o.OlderThan > 0 {
		policy.UnusedSince = time.Now().Add(-o.OlderThan)
	}
	return policy
}

func cacheError(dir string, err error) error {
	if errors.Is(err, cache.ErrNotACache) {
		return usage.Errorf(usage.Cache, "%s is not a nodebake cache, and is left alone; name the directory that builds use", dir)
	}
	return fmt.Errorf("the cache %s: %w", dir, err)
}
