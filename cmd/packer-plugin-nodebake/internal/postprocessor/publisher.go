// Package postprocessor is Packer's post-processor nodebake-publish.
package postprocessor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/packer-plugin-sdk/packer"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/host"
)

// PostProcessor makes a cloud's own kind of image from an artifact's disk.
type PostProcessor struct{ config Config }

// ConfigSpec describes the post-processor block.
func (p *PostProcessor) ConfigSpec() hcldec.ObjectSpec { return p.config.FlatMapstructure().HCL2Spec() }

// Configure is called before the build, and again once its variables are known.
func (p *PostProcessor) Configure(raws ...any) error {
	if err := host.Decode(&p.config, raws); err != nil {
		return err
	}
	return p.config.check()
}

// PostProcess publishes the disk. The files stay unless keep_input_artifact is false.
func (p *PostProcessor) PostProcess(ctx context.Context, ui packer.Ui, input packer.Artifact) (_ packer.Artifact, keep, mustKeep bool, _ error) {
	image := host.Disk(input.Files())
	if image == "" {
		return nil, false, false, fmt.Errorf("the artifact of %s has no disk image among its files %v", input.BuilderId(), input.Files())
	}
	o := p.config.options()
	o.Progress, o.Log = host.Progress(ui), host.Logger(ui)
	ui.Say("Publishing " + image)
	result, err := p.config.publish(ctx, image, o)
	switch {
	case err != nil && result != nil:
		return nil, false, false, fmt.Errorf("published %s, but: %w", result.ID, err)
	case err != nil:
		return nil, false, false, err
	case o.DryRun && len(result.Plan) == 0:
		ui.Say("A real run would change nothing.")
		return input, true, true, nil
	case o.DryRun:
		ui.Say("A real run would:\n  " + strings.Join(result.Plan, "\n  "))
		return input, true, true, nil
	}
	a := &artifact{result: result, variables: map[string]any{}}
	// Packer's encoding turns the builder's map into one of this type.
	inherited, _ := input.State(host.GeneratedData).(map[any]any)
	for name, value := range inherited {
		a.variables[fmt.Sprint(name)] = value
	}
	a.variables["ID"] = a.Id()
	return a, true, false, nil
}

// artifact passes for one of Packer's own builder for the cloud: amazon-ebs, azure-arm or googlecompute.
type artifact struct {
	result    *publish.Result
	variables map[string]any
}

func (a *artifact) BuilderId() string {
	switch a.result.Cloud {
	case "aws":
		return "mitchellh.amazonebs"
	case "azure":
		return "Azure.ResourceManagement.VMImage"
	}
	return "packer.googlecompute"
}

func (a *artifact) Id() string {
	switch a.result.Cloud {
	case "aws":
		var amis []string
		for _, region := range a.result.Regions {
			amis = append(amis, region.Name+":"+region.ID)
		}
		slices.Sort(amis)
		return strings.Join(amis, ",")
	case "azure":
		return a.result.ID
	}
	return a.result.Name
}

func (a *artifact) Files() []string { return nil }

func (a *artifact) String() string {
	if a.result.Existed {
		return fmt.Sprintf("%s was published already, as %s", a.result.Name, a.Id())
	}
	return fmt.Sprintf("Published %s as %s", a.result.Name, a.Id())
}

func (a *artifact) State(name string) any {
	if name == host.GeneratedData {
		return a.variables
	}
	if a.result.Cloud == "gce" {
		return a.googleComputeState(name)
	}
	return nil
}

// googleComputeState has the keys of the googlecompute builder's artifact. googlecompute-export panics if a string is absent.
func (a *artifact) googleComputeState(name string) any {
	switch name {
	case "ImageName":
		return a.result.Name
	case "ImageSizeGb":
		return int64(a.result.RootSizeGiB)
	case "ProjectId":
		project, _, _ := strings.Cut(strings.TrimPrefix(a.result.ID, "projects/"), "/")
		return project
	case "BuildZone", "AccountFilePath": // no machine built the image, so the exporter's own settings apply
		return ""
	}
	return nil
}

// Destroy leaves the image alone: it may be an earlier run's, with machines that depend on it.
func (a *artifact) Destroy() error { return nil }
