package agent

import (
	"context"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// readManifest makes sure that this is a finished image: a build writes the manifest last.
func (a *agent) readManifest(context.Context) error {
	data, err := a.Host.ReadFile(manifests.ManifestPath)
	if err == nil {
		a.manifest, err = manifests.ParseManifest(data)
	}
	if err != nil {
		return fault.New(fault.NoManifest, "this is not a baked image: its manifest is unusable: %w", err).
			WithHint("boot an image that \"nodebake build\" made, or install a bundle: see requireBaked in the node config")
	}
	return nil
}

// baked ignores the credential providers, whose names are the recipe's to choose.
func (a *agent) baked(component string) bool {
	return slices.ContainsFunc(a.manifest.Components, func(c manifests.Component) bool {
		return c.Name == component && path.Dir(c.Path) != paths.CredentialProviderDir
	})
}
