package builder

import (
	"context"
	"os"
	"slices"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/layers"
)

// planBundle returns nil unless the recipe asks for a bundle.
func planBundle(ctx context.Context, in bake.Input) (*bake.Bundle, error) {
	if !slices.Contains(in.Recipe.Formats, bundle.Format) {
		return nil, nil
	}
	return layers.Bundle(ctx, in)
}

// diskFormats are all but the bundle.
func diskFormats(formats []string) []string {
	return slices.DeleteFunc(slices.Clone(formats), func(f string) bool { return f == bundle.Format })
}

func (o *outputs) addBundle(ctx context.Context, b *bake.Bundle) error {
	out := o.expect(ctx, bundle.Format, b.Manifest.Name+bundle.Suffix, b.Inputs)
	if out.Unchanged {
		return nil
	}
	return o.writeLarge(ctx, out, nil, b.Size, func(f *os.File, advance func(int64)) error { return b.Write(ctx, f, advance) })
}
