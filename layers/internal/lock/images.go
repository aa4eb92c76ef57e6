package lock

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/parallel"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// pinImageLists records which images each version's kubeadm names.
func pinImageLists(ctx context.Context, p plan.Plan, pol *policy, downloads *download.Client, installer *install.Installer,
) (lists []manifests.LockedKubernetes, _ error) {
	for i, version := range plan.KubernetesVersions(p.Recipe) {
		kubeadm := plan.Kubernetes(p.Recipe, i, "kubeadm")
		pin, _ := kubeadm.Pin(p.Lock)
		list := manifests.LockedKubernetes{Recipe: cache.Key(pin.SHA256, version, p.Recipe.Kubernetes.ImageRepository), Version: version}
		at := slices.IndexFunc(pol.old.Kubernetes, func(old manifests.LockedKubernetes) bool { return old.Recipe == list.Recipe })
		keep, err := pol.keep(at >= 0, kubeadm.Field, "kubernetes")
		if err != nil {
			return nil, err
		}
		if keep {
			list = pol.old.Kubernetes[at]
		} else {
			list.Images, err = listImages(ctx, p, kubeadm, downloads, installer)
		}
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(list.Images, plan.IsPause) {
			return nil, p.Recipe.Errorf(kubeadm.Field, "kubeadm names no pause image among %v", list.Images)
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// listImages runs "kubeadm config images list" in a sandbox with only the C library, which some builds of kubeadm need.
func listImages(ctx context.Context, p plan.Plan, kubeadm plan.Download, downloads *download.Client, installer *install.Installer,
) (images []string, _ error) {
	binary, _, err := downloads.Binary(ctx, kubeadm)
	if err != nil {
		return nil, err
	}
	box, err := installer.StartWithLibc(ctx, p.Lock.Base.Packages, binary)
	if err != nil {
		return nil, err
	}
	defer box.Close()
	repository := p.Recipe.Kubernetes.ImageRepository
	args := []string{kubeadm.Path, "config", "images", "list", "--kubernetes-version=v" + kubeadm.Version, "--image-repository=" + repository}
	var out bytes.Buffer
	if err := box.Run(ctx, sandbox.Command{Args: args}, &out); err != nil {
		return nil, p.Recipe.Errorf(kubeadm.Field, "kubeadm config images list: %w\n%s", err, bytes.TrimSpace(out.Bytes()))
	}
	for line := range strings.Lines(out.String()) {
		// Its warnings come on the same stream.
		if !strings.HasPrefix(line, repository+"/") {
			continue
		}
		ref, err := oci.Normalize(strings.TrimSpace(line))
		if err != nil {
			return nil, fmt.Errorf("kubeadm config images list: %w", err)
		}
		images = append(images, ref)
	}
	return images, nil
}

// pinImages pins each image that comes from a registry.
func pinImages(ctx context.Context, p plan.Plan, pol *policy, client *oci.Client) ([]manifests.LockedImage, error) {
	images, err := p.RegistryImages()
	if err != nil {
		return nil, err
	}
	arch := p.Recipe.Base.Arch
	return parallel.Map(ctx, images, func(image plan.Image) (manifests.LockedImage, error) {
		old, found := image.Pin(pol.old, arch)
		part, _, _ := strings.Cut(image.Field, ".")
		if keep, err := pol.keep(found, image.Field, "images", part, image.Ref, image.Written); keep || err != nil {
			return old, err
		}
		pin, err := client.Resolve(ctx, image.Ref, arch)
		if err != nil {
			return old, p.Recipe.Errorf(image.Field, "%w", err)
		}
		return manifests.LockedImage{Ref: image.Ref, Arch: arch, Digest: pin.Digest, FromMirror: pin.FromMirror}, nil
	})
}
