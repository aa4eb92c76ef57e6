package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/manifests"
)

// Image is a container image to bake. Its Ref is normalized.
type Image struct {
	manifests.Image
	// Written is the reference as the recipe has it, and Field is where.
	Written, Field string
	// NeededBy is nil if every node needs the image.
	NeededBy []string
}

// Pin returns the image's entry in a lock.
func (i Image) Pin(lock *manifests.Lock, arch string) (manifests.LockedImage, bool) {
	at := slices.IndexFunc(lock.Images, func(pin manifests.LockedImage) bool { return pin.Ref == i.Ref && pin.Arch == arch })
	if at < 0 {
		return manifests.LockedImage{}, false
	}
	return lock.Images[at], true
}

// Images lists Kubernetes' images, the features' and then the recipe's.
// A later entry that names the same image takes the earlier one's place.
func (p Plan) Images() ([]Image, error) {
	var all []Image
	index := map[string]int{}
	for _, image := range append(p.kubernetesImages(), recipeImages(p.Recipe)...) {
		ref, err := oci.Normalize(image.Ref)
		if err != nil {
			return nil, p.Recipe.Errorf(image.Field, "%w", err)
		}
		image.Written, image.Ref = image.Ref, ref
		at, seen := index[ref]
		if !seen {
			index[ref] = len(all)
			all = append(all, image)
			continue
		}
		if image.NeededBy == nil || all[at].NeededBy == nil {
			image.NeededBy = nil
		} else {
			image.NeededBy = slices.Concat(all[at].NeededBy, image.NeededBy)
		}
		all[at] = image
	}
	return all, nil
}

// RegistryImages is Images without those that come from a local file.
func (p Plan) RegistryImages() ([]Image, error) {
	all, err := p.Images()
	return slices.DeleteFunc(all, func(i Image) bool { return i.From != "" }), err
}

// kubernetesImages returns the images that each version needs in the recipe's role.
func (p Plan) kubernetesImages() (all []Image) {
	for i, version := range KubernetesVersions(p.Recipe) {
		for _, ref := range p.Lock.Kubernetes[i].Images {
			image := Image{Image: manifests.Image{Ref: ref}, Field: VersionField(i)}
			switch {
			case ref == p.SandboxImage():
			case slices.Contains(workerImages, imageName(ref)):
				image.NeededBy = []string{manifests.NeededByKubernetes + version}
			case p.Recipe.Kubernetes.ControlPlane:
				image.NeededBy = []string{manifests.NeededByControlPlane + version}
			default:
				continue
			}
			all = append(all, image)
		}
	}
	return all
}

func recipeImages(r *manifests.Recipe) (all []Image) {
	for _, name := range FeatureNames(r) {
		for i, image := range r.Features[name].Images {
			neededBy := []string{manifests.NeededByFeature + name}
			all = append(all, Image{Image: image, Field: FeatureField(name, "images", i), NeededBy: neededBy})
		}
	}
	for i, image := range r.Images {
		all = append(all, Image{Image: image, Field: Field("images", i)})
	}
	return all
}

// SandboxImage is the default version's pause image. This one value both puts it in the store and names it to containerd.
func (p Plan) SandboxImage() string {
	images := p.Lock.Kubernetes[0].Images
	return images[slices.IndexFunc(images, IsPause)]
}

// IsPause reports whether one of kubeadm's images is the pause image.
func IsPause(ref string) bool { return imageName(ref) == "pause" }

// workerImages are those of kubeadm's images that run on every node.
var workerImages = []string{"pause", "kube-proxy", "coredns"}

func imageName(ref string) string {
	name, _, _ := strings.Cut(path.Base(ref), ":")
	return name
}
