package builder

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/nodebake/nodebake/builder/internal/repro"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

// NotReproducibleError lists the outputs, layers and files that differ between two builds from the same inputs.
type NotReproducibleError = repro.Error

// CheckReproducible builds a recipe twice, each time with no layer cached, and compares
// the outputs. Those of the first build are kept, even with a *NotReproducibleError.
func CheckReproducible(ctx context.Context, recipe *manifests.Recipe, o BuildOptions) (*Result, error) {
	if o.Shared.enabled() {
		return nil, usage.Errorf(usage.CheckReproducible, "a reproducibility check builds every layer, and takes no shared cache")
	}
	in, err := o.open(recipe)
	if err != nil {
		return nil, o.explain(ctx, err)
	}
	defer in.Fetch.Cache.Close()
	scratch, err := in.Fetch.Cache.TempDir("second-build")
	if err != nil {
		return nil, o.explain(ctx, err)
	}

	if o.provenanceKey, err = o.loadProvenanceKey(); err != nil {
		return nil, err
	}
	o.cold = true
	o.LockFile = cmp.Or(o.LockFile, filepath.Join(scratch, "lock"))
	first, err := Build(ctx, recipe, o)
	if err != nil {
		return nil, err
	}

	o.firstOutput = o.outputDir()
	o.Output, o.Locked = scratch, true
	second, err := Build(ctx, recipe, o)
	if err != nil {
		return nil, fmt.Errorf("the second build: %w", err)
	}

	err = repro.Compare(ctx,
		repro.Build{Manifest: first.Manifest, Files: first.Files},
		repro.Build{Manifest: second.Manifest, Files: second.Files})
	return first, o.explain(ctx, err)
}
