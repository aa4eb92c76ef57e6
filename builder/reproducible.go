package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/build/sumfile"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

// NotReproducibleError says how two builds from the same inputs differ.
type NotReproducibleError struct {
	// Outputs and Layers are named as in a Result.
	Outputs, Layers []string
	// Files has a line for each path in the image, with what differs about it.
	Files []string
}

func (e *NotReproducibleError) Error() string {
	const most = 100
	text := "two builds gave different bytes in " + strings.Join(e.Outputs, ", ")
	if len(e.Layers) > 0 {
		text += "\nthese layers differ: " + strings.Join(e.Layers, ", ")
	}
	if len(e.Files) > 0 {
		text += "\nthese files differ:\n  " + strings.Join(e.Files[:min(len(e.Files), most)], "\n  ")
	}
	if len(e.Files) > most {
		text += fmt.Sprintf("\n  and %d more", len(e.Files)-most)
	}
	return text
}

// CheckReproducible builds a recipe twice, each time with no layer cached, and compares
// the outputs. Those of the first build are kept, even with a *NotReproducibleError.
func CheckReproducible(ctx context.Context, recipe *manifests.Recipe, o BuildOptions) (*Result, error) {
	if len(o.Shared.From) > 0 || o.Shared.To != "" {
		return nil, &usage.Error{Message: "--check-reproducible builds every layer, and takes no --cache-from or --cache-to"}
	}
	in, err := o.start(recipe)
	if err != nil {
		return nil, err
	}
	defer in.Fetch.Cache.Close()
	scratch, err := in.Fetch.Cache.TempDir("second-build")
	if err != nil {
		return nil, err
	}
	if o.cold = true; o.LockFile == "" {
		o.LockFile = filepath.Join(scratch, "lock")
	}
	first, err := Build(ctx, recipe, o)
	if err != nil {
		return nil, err
	}
	o.firstOutput, o.Output, o.Locked = cmp.Or(o.Output, "out"), scratch, true
	second, err := Build(ctx, recipe, o)
	if err != nil {
		return nil, fmt.Errorf("the second build: %w", err)
	}
	return first, o.explain(ctx, compareBuilds(ctx, first, second))
}

// sameOutput compares one of a build's files with another build's.
func sameOutput(ctx context.Context, r *Result, f File, other string) (bool, error) {
	if f.Format != sumfile.Format {
		return sameContent(ctx, f.Path, other)
	}
	// The folder's list may have other images' lines too.
	ours, errOurs := sumfile.Read(filepath.Dir(f.Path))
	theirs, errTheirs := sumfile.Read(filepath.Dir(other))
	if err := errors.Join(errOurs, errTheirs); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(r.Files, func(f File) bool { return ours.Sum(filepath.Base(f.Path)) != theirs.Sum(filepath.Base(f.Path)) }), nil
}

func compareBuilds(ctx context.Context, first, second *Result) error {
	var e NotReproducibleError
	for i, f := range first.Files {
		other := second.Files[i].Path
		same, err := sameOutput(ctx, first, f, other)
		if err != nil {
			return err
		}
		if same {
			continue
		}
		if e.Outputs = append(e.Outputs, f.Path); e.Files == nil && export.IsFormat(f.Format) {
			if e.Files, err = differingFiles(ctx, f.Path, other); err != nil {
				return err
			}
		}
	}
	if e.Outputs == nil {
		return nil
	}
	for _, l := range first.Manifest.Layers {
		if !slices.Contains(second.Manifest.Layers, l) {
			e.Layers = append(e.Layers, l.Name)
		}
	}
	return &e
}
