package builder

import (
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/layers"
)

// SharedCache keeps layers in OCI registries, for builds on other machines. A registry that
// fails costs only time. Anyone who can push to a repository in From controls what goes into the image.
type SharedCache struct {
	// From lists repositories, such as registry.example.com/nodebake/cache, to try in order for a layer that is not cached.
	From []string
	// To is a repository to push the layers to, if it lacks them.
	To string
	// Layers are the layers to push: base, mounter, debs (a base with the recipe's own
	// .deb files in it) and run (the results of scripts). The default is base and mounter.
	Layers []string
}

var sharedLayers = []string{layers.SharedBase, layers.SharedMounter, layers.SharedDebs, layers.SharedRun}

func (s SharedCache) enabled() bool { return len(s.From) > 0 || s.To != "" }

func (s SharedCache) validate(offline bool) error {
	for _, repository := range s.From {
		if err := oci.CheckRepository(repository); err != nil {
			return usage.Errorf(usage.SharedFrom, "the shared cache: %v", err)
		}
	}
	if s.To != "" {
		if err := oci.CheckRepository(s.To); err != nil {
			return usage.Errorf(usage.SharedTo, "the shared cache: %v", err)
		}
	}
	for _, layer := range s.Layers {
		if !slices.Contains(sharedLayers, layer) {
			return usage.Errorf(usage.SharedLayers, "the shared cache cannot hold %q: the layers that can be pushed are %s",
				layer, strings.Join(sharedLayers, ", "))
		}
	}
	if offline && s.enabled() {
		return usage.Errorf(usage.Offline, "a shared cache needs the network, and the build is offline")
	}
	return nil
}

func (s SharedCache) withDefaults() layers.Shared {
	if len(s.Layers) == 0 {
		s.Layers = []string{layers.SharedBase, layers.SharedMounter}
	}
	return layers.Shared(s)
}
