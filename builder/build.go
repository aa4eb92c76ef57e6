package builder

import (
	"cmp"
	"context"
	"time"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// BuildOptions are the settings of Build.
type BuildOptions struct {
	Options
	// Output is the folder for the image, its manifest and its SBOM. It defaults to "out".
	Output string
	// Locked makes a missing or stale lock an error, and leaves the lock alone.
	Locked bool
	// Agent is the path of nodebake-agent. By default it is looked for beside the running program, then on PATH.
	Agent  string
	Shared SharedCache
	// CycloneDX adds NAME.cdx.json to the SPDX SBOM that every build writes, and Provenance NAME.provenance.json.
	// Checksums lists the outputs in the folder's SHA256SUMS, which may list other images' too.
	// A build removes those of these, and the formats, that an earlier build of the image wrote and it does not.
	CycloneDX, Provenance, Checksums bool
	// Provision, if set, may change the image after the recipe's run scripts, and before its
	// units, the clean-up and the manifest. What it changes is a layer, which is never cached.
	Provision func(context.Context, *Sandbox) error

	// firstOutput is where the first of CheckReproducible's two builds wrote.
	firstOutput string
}

// Result describes a finished build.
type Result struct {
	Manifest *manifests.Manifest
	Files    []File
	// Layers are in the order of the merge.
	Layers []Layer
	// DiskSize is the size of the disk, and DiskUsed how much of its root file system is taken. A bundle alone has neither.
	DiskSize, DiskUsed int64
	// LockChanged says that the lock file was written.
	LockChanged bool
}

// File is one output of a build.
type File struct {
	// Format is one of the recipe's formats, or "manifest", "spdx", "cyclonedx", "provenance" or "checksums".
	Format string
	Path   string
	Size   int64
	// Took is the time to write it.
	Took time.Duration
	// Unchanged says that an earlier build had written just this file, which was left alone.
	Unchanged bool
}

// Layer tells how one layer was made.
type Layer struct {
	Name   string
	Size   int64
	Took   time.Duration
	Cached bool
}

// Build locks a recipe if need be, and builds its image. The same recipe, lock,
// local files and agent give the same bytes. If it fails, earlier outputs are left as they were.
func Build(ctx context.Context, recipe *manifests.Recipe, o BuildOptions) (result *Result, err error) {
	defer func() { err = o.explain(ctx, err) }()
	in, err := o.start(recipe)
	if err != nil {
		return nil, err
	}
	defer in.Fetch.Cache.Close()
	in.Output, in.FirstOutput = cmp.Or(o.Output, "out"), o.firstOutput
	if in.Shared, err = o.Shared.check(o.Offline); err != nil {
		return nil, err
	}
	if in.Agent, err = readAgent(o.Agent); err != nil {
		return nil, err
	}
	signing, err := loadSigning(recipe)
	if err != nil {
		return nil, err
	}
	if err := keepKeyOut(ctx, in, signing); err != nil {
		return nil, err
	}
	result, in.Provision = &Result{}, o.provision(in)
	if in.Lock, result.LockChanged, err = refreshLock(ctx, in, o.LockFile, bake.Refresh{Frozen: o.Locked}); err != nil {
		return nil, err
	}
	var p product
	build := func() (err error) {
		if p, err = plan(ctx, in, signing); err != nil {
			return err
		}
		result.Files, err = o.writeOutputs(ctx, in, p)
		return err
	}
	if o.Provision != nil { // which must not be called twice
		err = build()
	} else {
		err = in.Fetch.Cache.Attempt(build)
	}
	if err != nil {
		return nil, cmp.Or(in.Fetch.Cache.Damage(), err)
	}
	result.Manifest = p.manifest
	for _, l := range p.layers {
		result.Layers = append(result.Layers, Layer(l))
	}
	if p.image != nil {
		result.DiskSize, result.DiskUsed = p.image.disk.Size, p.image.used()
	}
	return result, nil
}

// product is an image, a bundle or both, with nothing written yet. The other fields are the image's if there is one.
type product struct {
	image  *image
	bundle *bake.Bundle

	manifest *manifests.Manifest
	contents bake.Contents
	layers   []bake.Layer
}

func plan(ctx context.Context, in bake.Input, signing *signing) (product, error) {
	bundle, err := planBundle(ctx, in)
	if err != nil {
		return product{}, err
	}
	if bundle != nil && len(diskFormats(in.Recipe.Formats)) == 0 {
		return product{nil, bundle, bundle.Manifest, bundle.Contents, bundle.Layers}, nil
	}
	root, err := layers.Build(ctx, in)
	if err != nil {
		return product{}, err
	}
	image, err := planImage(ctx, in, root, signing)
	return product{image, bundle, root.Manifest, root.Contents, root.Layers}, err
}
