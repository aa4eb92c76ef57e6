package apt

import (
	"cmp"
	"context"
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
	lacking := slices.DeleteFunc(slices.Clone(pins), func(p manifests.LockedPackage) bool { return p.Source != "" })
	archived := slices.DeleteFunc(slices.Clone(lacking), func(p manifests.LockedPackage) bool { return !c.config.Release.HasArchive(p.Repository) })
	controls, err := c.readFiles(ctx, lacking, archived)
	if err != nil {
		return nil, err
	}
	pins = slices.Clone(pins)
	for i, p := range pins {
		if control, found := controls[p.SHA256]; found && p.Source == "" {
			pins[i] = withSources(p, control)
		}
	}
	return pins, nil
}
