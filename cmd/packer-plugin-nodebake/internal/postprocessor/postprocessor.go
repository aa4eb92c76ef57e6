// Package postprocessor is Packer's post-processor nodebake-publish.
package postprocessor

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/packer-plugin-sdk/packer"

	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/artifacts"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/hclconfig"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/packerui"
)

// PostProcessor makes a cloud's own kind of image from an artifact's disk.
type PostProcessor struct{ config Config }

// ConfigSpec describes the post-processor block.
func (p *PostProcessor) ConfigSpec() hcldec.ObjectSpec { return p.config.FlatMapstructure().HCL2Spec() }

// Configure is called before the build, and again once its variables are known.
func (p *PostProcessor) Configure(raws ...any) error {
	if err := hclconfig.Decode(&p.config, raws); err != nil {
		return err
	}
	return p.config.validate()
}

// PostProcess publishes the disk. The files stay unless keep_input_artifact is false.
func (p *PostProcessor) PostProcess(
	ctx context.Context, ui packer.Ui, input packer.Artifact,
) (_ packer.Artifact, keep, mustKeep bool, _ error) {
	image := artifacts.DiskFile(input.Files())
	if image == "" {
		return nil, false, false, fmt.Errorf("the artifact of %s has no disk image among its files %v", input.BuilderId(), input.Files())
	}
	block, err := p.config.block()
	if err != nil {
		return nil, false, false, err
	}
	o := p.config.options()
	o.Progress, o.Log = packerui.Progress(ui), packerui.Logger(ui)
	ui.Say("Publishing " + image)
	result, err := block.cloud().Publish(ctx, image, o)
	switch {
	case err != nil && result != nil:
		return nil, false, false, fmt.Errorf("published %s, but: %w", result.ID, err)
	case err != nil:
		return nil, false, false, keysOf(block).Annotate(err)
	case o.DryRun && len(result.Plan) == 0:
		ui.Say("A real run would change nothing.")
		return input, true, true, nil
	case o.DryRun:
		ui.Say("A real run would:\n  " + strings.Join(result.Plan, "\n  "))
		return input, true, true, nil
	}
	output := block.artifact(result)
	output.variables = buildVariables(input)
	output.variables["ID"] = output.id
	return output, true, false, nil
}

// buildVariables returns a copy of an artifact's.
func buildVariables(input packer.Artifact) map[string]any {
	// Packer's encoding turns the builder's map into one of this type.
	inherited, _ := input.State(artifacts.GeneratedData).(map[any]any)
	variables := map[string]any{}
	for name, value := range inherited {
		variables[fmt.Sprint(name)] = value
	}
	return variables
}
