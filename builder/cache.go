package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/usage"
)

// CacheUsage says what a cache holds.
type CacheUsage struct {
	Dir   string
	Parts []CachePart
	// Builds counts those that are running.
	Builds int
}

// CachePart sums up the entries of one kind.
type CachePart struct {
	// Kind is downloads, layers, partial, spare, notes, temporary or other-formats.
	Kind    string
	Entries int
	// Size is the room that they take on the disk, and InUse that of the ones that running builds use.
	Size, InUse int64
	// Oldest is the earliest of their last uses.
	Oldest time.Time
}

// CacheInfo describes the cache in dir, or with "" the default one. It changes nothing.
func CacheInfo(dir string) (*CacheUsage, error) {
	dir, err := Options{Cache: dir}.cacheDir()
	if err != nil {
		return nil, err
	}
	contents, err := cache.Survey(dir)
	if err != nil {
		return nil, cacheError(dir, err)
	}
	return &CacheUsage{Dir: dir, Parts: cacheParts(contents.Entries), Builds: contents.Builds}, nil
}

// PruneOptions are the settings of PruneCache. Without OlderThan, MaxSize or All, OlderThan is 30 days.
type PruneOptions struct {
	// Cache is as in Options.
	Cache string
	// OlderThan removes what no build has used for that long.
	OlderThan time.Duration
	// MaxSize removes what was used longest ago, until the rest fits. The temporary files of running builds do not count.
	MaxSize int64
	All     bool
	// DryRun removes nothing, and reports what would go.
	DryRun bool
}

// PruneResult says what PruneCache did. In Kept, InUse is the size of what only a running build saved.
type PruneResult struct {
	Dir           string
	Removed, Kept []CachePart
}

// PruneCache removes entries from a cache, and what killed builds left there. Builds may run meanwhile:
// it does not wait for them, and leaves them all that they use. It refuses a folder that is not a cache.
func PruneCache(ctx context.Context, o PruneOptions) (*PruneResult, error) {
	if o.OlderThan < 0 || o.MaxSize < 0 {
		return nil, &usage.Error{Message: "a cache cannot be pruned to a negative age or size"}
	}
	dir, err := Options{Cache: o.Cache}.cacheDir()
	if err != nil {
		return nil, err
	}
	if !o.All && o.MaxSize == 0 && o.OlderThan == 0 {
		o.OlderThan = 30 * 24 * time.Hour
	}
	policy := cache.Policy{All: o.All, MaxSize: o.MaxSize, DryRun: o.DryRun}
	if o.OlderThan > 0 {
		policy.UnusedSince = time.Now().Add(-o.OlderThan)
	}
	pruned, err := cache.Prune(ctx, dir, policy)
	if err == nil {
		err = removeLeftovers(ctx, dir, &pruned)
	}
	if err != nil {
		return nil, cacheError(dir, err)
	}
	return &PruneResult{Dir: dir, Removed: cacheParts(pruned.Removed), Kept: cacheParts(pruned.Kept)}, nil
}

// removeLeftovers starts a sandbox if a killed build has left files of subordinate ids, which each new sandbox removes.
func removeLeftovers(ctx context.Context, dir string, p *cache.Pruned) error {
	isLeftover := func(e cache.Entry) bool { return e.Folder == cache.Temporary && !e.InUse }
	if !slices.ContainsFunc(p.Kept, isLeftover) {
		return nil
	}
	c, err := cache.Open(dir)
	if err != nil {
		return err
	}
	defer c.Close()
	box, err := sandbox.Start(ctx, c, nil, sandbox.Options{})
	if err != nil {
		return fmt.Errorf("remove what a killed build left in %s: %w", c.Path(cache.Temporary), err)
	}
	box.Close()
	p.Kept = slices.DeleteFunc(p.Kept, func(e cache.Entry) bool {
		_, err := os.Lstat(e.Path)
		gone := isLeftover(e) && err != nil
		if gone {
			p.Removed = append(p.Removed, e)
		}
		return gone
	})
	return nil
}

func cacheError(dir string, err error) error {
	if errors.Is(err, cache.ErrNotACache) {
		return &usage.Error{Message: dir + " is not a nodebake cache, and is left alone; name the folder that builds get as --cache"}
	}
	return fmt.Errorf("the cache %s: %w", dir, err)
}

// cacheParts leaves out the kinds that have no entry.
func cacheParts(entries []cache.Entry) (parts []CachePart) {
	for _, kind := range []struct {
		name    string
		folders []string
	}{
		{"downloads", []string{cache.Blobs}},
		{"layers", []string{cache.Trees}},
		{"partial", []string{cache.Partial}},
		{"spare", []string{cache.Spare}},
		{"notes", []string{cache.Aliases, cache.Stamps, cache.Locks}},
		{"temporary", []string{cache.Temporary}},
		{"other-formats", []string{cache.OtherLayouts}},
	} {
		part := CachePart{Kind: kind.name}
		for _, e := range entries {
			if !slices.Contains(kind.folders, e.Folder) {
				continue
			}
			if part.Entries++; part.Entries == 1 || e.LastUsed.Before(part.Oldest) {
				part.Oldest = e.LastUsed
			}
			if part.Size += e.Size; e.InUse {
				part.InUse += e.Size
			}
		}
		if part.Entries > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}
