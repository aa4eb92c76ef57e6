// Package builder is Packer's builder nodebake.
package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/packer-plugin-sdk/packer"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/hclconfig"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/packerui"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/manifests"
)

// Builder builds a recipe's image, and runs Packer's provisioners in its sandbox.
type Builder struct {
	config  Config
	recipe  *manifests.Recipe
	options builder.BuildOptions
}

// ConfigSpec describes the source block.
func (b *Builder) ConfigSpec() hcldec.ObjectSpec { return b.config.FlatMapstructure().HCL2Spec() }

// Prepare checks all that can be checked without building, and names the build variables.
func (b *Builder) Prepare(raws ...any) (variables, warnings []string, err error) {
	if err := hclconfig.Decode(&b.config, raws); err != nil {
		return nil, nil, err
	}
	if hclconfig.IsUnknown(b.config) {
		return variableNames(), []string{"Some settings are not known yet, so the source is not checked; pass -evaluate-datasources."}, nil
	}
	recipe, err := b.config.load()
	if err != nil {
		return nil, nil, err
	}
	recipeErr := b.config.apply(recipe)
	b.options, err = b.config.options(recipe)
	b.recipe = recipe
	return variableNames(), nil, errors.Join(recipeErr, err)
}

// Run builds the image. If it fails, no output is left.
func (b *Builder) Run(ctx context.Context, ui packer.Ui, hook packer.Hook) (packer.Artifact, error) {
	if b.recipe == nil {
		return nil, errors.New(`a setting of the source is still "<unknown>"`)
	}
	if old := b.existingOutput(); old != "" && !b.config.PackerForce {
		return nil, fmt.Errorf("%s exists; pass -force to replace it", old)
	}
	if slices.Equal(b.recipe.Formats, []string{bundle.Format}) {
		if err := b.provisionWithoutSandbox(ctx, ui, hook); err != nil {
			return nil, err
		}
	}
	o := b.options
	o.Progress, o.Log = packerui.Progress(ui), packerui.Logger(ui)
	o.Provision = func(ctx context.Context, sandbox *builder.Sandbox) error {
		return b.provision(ctx, ui, hook, &communicator{ctx, sandbox, ui})
	}
	_, err := os.Stat(o.Output)
	a := &artifact{dir: o.Output, createdDir: err != nil}

	ui.Say(fmt.Sprintf("Building %s with Kubernetes %s", b.recipe.Name, b.recipe.Kubernetes.Version))
	if a.result, err = builder.Build(ctx, b.recipe, o); err != nil {
		return nil, keys.Annotate(err)
	}
	if a.result.LockChanged {
		ui.Say("Wrote the lock " + o.LockFile + "; keep it with the template")
	}
	if a.file(bundle.Format) != "" && slices.ContainsFunc(a.result.Layers, func(l builder.Layer) bool { return l.Name == "provision" }) {
		o.Log.Warn("what the provisioners changed is in the disk, and not in the bundle")
	}
	if err := a.computeDigest(ctx); err != nil {
		return nil, errors.Join(err, a.Destroy())
	}
	return a, nil
}

// recordFormats are the outputs that describe an image.
var recordFormats = []string{"manifest", "spdx", "cdx", "provenance"}

// existingOutput returns a file that the build would replace or remove, if there is one. SHA256SUMS is shared, and does not count.
func (b *Builder) existingOutput() string {
	entries, _ := os.ReadDir(b.options.Output)
	for _, e := range entries {
		// The name of each output is the image's, its format, and perhaps more.
		isOutput := func(format string) bool { return strings.HasPrefix(e.Name()+".", b.recipe.Name+"."+format+".") }
		if slices.ContainsFunc(recordFormats, isOutput) || slices.ContainsFunc(b.recipe.Formats, isOutput) {
			return filepath.Join(b.options.Output, e.Name())
		}
	}
	return ""
}

// provision runs the provisioners, and after a failure the error-cleanup-provisioner.
func (b *Builder) provision(ctx context.Context, ui packer.Ui, hook packer.Hook, comm packer.Communicator) error {
	run := func(name string) error {
		// A provisioner that ignores being cancelled must not delay the cleanup.
		ended := make(chan error, 1)
		go func() { ended <- hook.Run(ctx, name, ui, comm, provisionerVariables(b.recipe)) }()
		select {
		case err := <-ended:
			return cmp.Or(context.Cause(ctx), err)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	err := run(packer.HookProvision)
	if err != nil && ctx.Err() == nil && b.config.PackerOnError != "abort" {
		return errors.Join(err, run(packer.HookCleanupProvision))
	}
	return err
}
