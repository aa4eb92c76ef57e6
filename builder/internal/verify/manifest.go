package verify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/manifests"
)

var requiredComponents = []string{"nodebake-agent", "containerd", "runc"}

// requireComponents rejects a manifest that omits a binary which every node has, since that one would not be compared.
func requireComponents(m *manifests.Manifest) error {
	for _, name := range requiredComponents {
		if !slices.ContainsFunc(m.Components, func(c manifests.Component) bool { return c.Name == name }) {
			return fmt.Errorf("the manifest lists no %s", name)
		}
	}
	if len(m.Kubernetes) == 0 {
		return errors.New("the manifest lists no version of Kubernetes")
	}
	for _, version := range m.Kubernetes {
		isKubelet := func(c manifests.Component) bool { return c.Name == "kubelet" && c.Version == version }
		if !slices.ContainsFunc(m.Components, isKubelet) {
			return fmt.Errorf("the manifest lists no kubelet %s", version)
		}
	}
	return nil
}

// requireSandboxImage does the same for the one image that every node caches.
func requireSandboxImage(m *manifests.Manifest) error {
	if !slices.ContainsFunc(m.Images, func(i manifests.CachedImage) bool { return i.Ref == m.SandboxImage }) {
		return fmt.Errorf("the manifest does not list the sandbox image %q among the cached images", m.SandboxImage)
	}
	return nil
}

// isTarget reports whether one of an image's names may lead to a digest.
// Two references to one image may lead through different indexes, and its id names only one of them.
func isTarget(image manifests.CachedImage, name, digest string) bool {
	return digest == image.Digest || name == image.ID
}
