// Package cachectl summarizes and prunes a cache on a user's request.
package cachectl

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/cache"
)

// Part sums up the cache entries of one kind.
type Part struct {
	// Kind is downloads, layers, partial, spare, notes or temporary.
	Kind    string
	Entries int
	// Size is their disk usage, and InUse that of the ones that running builds use.
	Size, InUse int64
	// Oldest is the earliest of their last uses.
	Oldest time.Time
}

// kinds groups the cache's directories as users see them.
var kinds = []struct {
	name string
	dirs []string
}{
	{"downloads", []string{cache.Blobs}},
	{"layers", []string{cache.Trees}},
	{"partial", []string{cache.Partial}},
	{"spare", []string{cache.Spare}},
	{"notes", []string{cache.Aliases, cache.Stamps, cache.Locks}},
	{"temporary", []string{cache.Temporary}},
}

// Summarize returns a Part for each kind that has entries.
func Summarize(entries []cache.Entry) []Part {
	var parts []Part
	for _, kind := range kinds {
		part := Part{Kind: kind.name}
		for _, e := range entries {
			if slices.Contains(kind.dirs, e.Subdir) {
				part.add(e)
			}
		}
		if part.Entries > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

func (p *Part) add(e cache.Entry) {
	if p.Entries == 0 || e.LastUsed.Before(p.Oldest) {
		p.Oldest = e.LastUsed
	}
	p.Entries++
	p.Size += e.Size
	if e.InUse {
		p.InUse += e.Size
	}
}

// Prune is cache.Prune, but also removes what a killed build left that belongs to subordinate ids.
func Prune(ctx context.Context, dir string, policy cache.Policy) (cache.Pruned, error) {
	pruned, err := cache.Prune(ctx, dir, policy)
	if err != nil || !slices.ContainsFunc(pruned.Kept, isLeftover) {
		return pruned, err
	}
	if err := removeLeftovers(ctx, dir); err != nil {
		return pruned, err
	}
	var kept []cache.Entry
	for _, e := range pruned.Kept {
		if _, err := os.Lstat(e.Path); err != nil && isLeftover(e) {
			pruned.Removed = append(pruned.Removed, e)
		} else {
			kept = append(kept, e)
		}
	}
	pruned.Kept = kept
	return pruned, nil
}

func isLeftover(e cache.Entry) bool { return e.Subdir == cache.Temporary && !e.InUse }

// removeLeftovers starts a sandbox, because each new sandbox removes what earlier ones left.
func removeLeftovers(ctx context.Context, dir string) error {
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
	return nil
}
