package builder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/usage"
)

// SharedCache keeps layers in OCI registries, for builds on other machines. A
// registry that fails costs only time. Whoever can push to one in From decides what goes into the image.
type SharedCache struct {
	// From lists repositories, such as registry.example.com/nodebake/cache, to ask in order for a layer that is not cached.
	From []string
	// To is a repository that gets the layers that it lacks.
	To string
	// Layers are those to send: base, mounter, debs (a base with the recipe's own
	// .deb files in it) and run (the results of scripts). The default is base and mounter.
	Layers []string
}

func (s SharedCache) check(offline bool) (bake.Shared, error) {
	kinds := []string{bake.SharedBase, bake.SharedMounter, bake.SharedDebs, bake.SharedRun}
	repositories := s.From
	if s.To != "" {
		repositories = append(slices.Clip(s.From), s.To)
	}
	for _, repository := range repositories {
		if err := oci.CheckRepository(repository); err != nil {
			return bake.Shared{}, &usage.Error{Message: "the shared cache: " + err.Error()}
		}
	}
	for _, kind := range s.Layers {
		if !slices.Contains(kinds, kind) {
			return bake.Shared{}, &usage.Error{Message: fmt.Sprintf("--cache-layers %s: the layers that can be sent are %s", kind, strings.Join(kinds, ", "))}
		}
	}
	if offline && len(repositories) > 0 {
		return bake.Shared{}, &usage.Error{Message: "--cache-from and --cache-to need the network, and --offline is set"}
	}
	if len(s.Layers) == 0 {
		s.Layers = kinds[:2]
	}
	return bake.Shared(s), nil
}
