package lock

import (
	"context"

	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/parallel"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// pinDownloads pins the recipe's remote files, and then the built-in tools.
func pinDownloads(ctx context.Context, p plan.Plan, pol *policy, client *download.Client) ([]manifests.LockedDownload, error) {
	pins, err := parallel.Map(ctx, p.Downloads(), func(d plan.Download) (manifests.LockedDownload, error) {
		return pinDownload(ctx, d, pol, client)
	})
	if err != nil {
		return nil, err
	}
	for _, t := range p.Tools {
		d, wasPinned := t.Pinned(pol.old, p.Recipe.Base.Arch)
		if !wasPinned && pol.refresh.Frozen {
			pol.omitted = append(pol.omitted, t.Name)
			continue
		}
		requested := pol.requested("kubernetes", t.Name)
		if !wasPinned || requested {
			d = t.Download(t.Version, p.Recipe.Base.Arch)
		}
		pin, err := pinDownload(ctx, d, pol, client)
		// A mirror that was filled for an older lock does not have the tool.
		if fetch.IsForbidden(err) && !requested && pol.old.Kind != "" {
			pol.omitted = append(pol.omitted, t.Name)
			continue
		}
		if err != nil {
			return nil, err
		}
		pins = append(pins, pin)
	}
	return pins, nil
}

// pinDownload returns the old pin of a file if that stays, and else downloads the file.
func pinDownload(ctx context.Context, d plan.Download, pol *policy, client *download.Client) (manifests.LockedDownload, error) {
	old, found := d.Pin(pol.old)
	// The recipe's digest is the one that people review, so it overrides the lock's.
	current := found && (d.SHA256 == "" || d.SHA256 == old.SHA256)
	if keep, err := pol.keep(current, d.Field, d.Part, d.Name); keep || err != nil {
		return old, err
	}
	return client.Resolve(ctx, d)
}
