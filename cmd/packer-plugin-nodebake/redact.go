package main

import (
	"context"

	"github.com/hashicorp/packer-plugin-sdk/packer"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// These take the secrets of URLs out of every error that goes to Packer, which hides only variables that are marked sensitive.
type (
	redactedBuilder       struct{ packer.Builder }
	redactedPostProcessor struct{ packer.PostProcessor }
	redactedProvisioner   struct{ packer.Provisioner }
)

func (b redactedBuilder) Prepare(raws ...any) (variables, warnings []string, err error) {
	variables, warnings, err = b.Builder.Prepare(raws...)
	return variables, warnings, safeurl.Error(err, stringsIn(raws)...)
}

func (b redactedBuilder) Run(ctx context.Context, ui packer.Ui, hook packer.Hook) (packer.Artifact, error) {
	artifact, err := b.Builder.Run(ctx, ui, hook)
	return artifact, safeurl.Error(err)
}

func (p redactedPostProcessor) Configure(raws ...any) error {
	err := p.PostProcessor.Configure(raws...)
	return safeurl.Error(err, stringsIn(raws)...)
}

func (p redactedPostProcessor) PostProcess(
	ctx context.Context, ui packer.Ui, in packer.Artifact,
) (out packer.Artifact, keep, force bool, err error) {
	out, keep, force, err = p.PostProcessor.PostProcess(ctx, ui, in)
	return out, keep, force, safeurl.Error(err)
}

func (p redactedProvisioner) Prepare(raws ...any) error {
	err := p.Provisioner.Prepare(raws...)
	return safeurl.Error(err, stringsIn(raws)...)
}

func (p redactedProvisioner) Provision(ctx context.Context, ui packer.Ui, comm packer.Communicator, data map[string]any) error {
	return safeurl.Error(p.Provisioner.Provision(ctx, ui, comm, data))
}

// stringsIn returns every string in a component's settings. The SDK's decoder has by then turned HCL's values into JSON's, in place.
func stringsIn(settings any) (all []string) {
	switch settings := settings.(type) {
	case string:
		return []string{settings}
	case []any:
		for _, item := range settings {
			all = append(all, stringsIn(item)...)
		}
	case map[string]any:
		for _, value := range settings {
			all = append(all, stringsIn(value)...)
		}
	}
	return all
}
