package apt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/manifests"
)

// withSources returns a pin with the source packages that its control fields name.
func withSources(p manifests.LockedPackage, c Control) manifests.LockedPackage {
	p.Source = cmp.Or(c.Source, c.Package)
	p.BuiltUsing = strings.Trim(c.BuiltUsing+", "+c.StaticBuiltUsing, ", ")
	return p
}

// WithSources returns a copy of pins in which those without a source package have it, read from their files.
// A pin whose file cannot be had stays as it is.
func (c *Client) WithSources(ctx context.Context, pins []manifests.LockedPackage) ([]manifests.LockedPackage, error) {
	wanted := slices.DeleteFunc(slices.Clone(pins), func(p manifests.LockedPackage) bool {
		return p.Source != "" || !c.config.Release.HasArchive(p.Repository)
	})
	_, err := c.Download(ctx, wanted)
	if err := fatal(ctx, err); err != nil {
		return nil, err
	}
	if err != nil {
		c.fetch.Log.Debug("cannot read every pinned package", "error", err.Error())
	}
	pins = slices.Clone(pins)
	for i, p := range pins {
		if p.Source != "" {
			continue
		}
		blob, found := c.fetch.Cache.Blob(p.SHA256)
		if !found {
			continue
		}
		deb, err := OpenDeb(blob.Path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Name, err)
		}
		pins[i] = withSources(p, deb.Control)
	}
	return pins, nil
}
