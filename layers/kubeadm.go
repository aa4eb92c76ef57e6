package layers

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

// lockImageLists records which images each version's kubeadm names.
func (k *locker) lockImageLists(ctx context.Context) error {
	for i, version := range k.kubernetesVersions() {
		pin, _ := findDownload(k.lock, k.kubernetesDownload(i, "kubeadm"))
		list := manifests.LockedKubernetes{Recipe: cache.Key(pin.SHA256, version, k.recipe.Kubernetes.ImageRepository), Version: version}
		at := slices.IndexFunc(k.old.Kubernetes, func(old manifests.LockedKubernetes) bool { return old.Recipe == list.Recipe })
		keep, err := k.keeps(at >= 0, versionField(i), "kubernetes")
		if err != nil {
			return err
		}
		if keep {
			list = k.old.Kubernetes[at]
		} else if list.Images, err = k.askKubeadm(ctx, i); err != nil {
			return err
		}
		if !slices.ContainsFunc(list.Images, isPause) {
			return k.recipe.Errorf(versionField(i), "kubeadm names no pause image among %v", list.Images)
		}
		k.lock.Kubernetes = append(k.lock.Kubernetes, list)
	}
	return nil
}

// askKubeadm runs the i-th version's kubeadm, in a sandbox with only the C library, which some builds of it need.
func (k *locker) askKubeadm(ctx context.Context, i int) ([]string, error) {
	kubeadm, _, err := k.program(ctx, k.kubernetesDownload(i, "kubeadm"), "/kubeadm")
	if err != nil {
		return nil, err
	}
	libc, err := k.openPackages(ctx, slices.DeleteFunc(slices.Clone(k.lock.Base.Packages), func(p manifests.LockedPackage) bool {
		return p.Name != "base-files" && p.Name != "libc6"
	}))
	if err != nil {
		return nil, err
	}
	box, err := k.bootstrap(ctx, kubeadm, libc, "")
	if err != nil {
		return nil, err
	}
	defer box.Close()
	repository := k.recipe.Kubernetes.ImageRepository
	var out bytes.Buffer
	err = box.Run(ctx, sandbox.Command{Args: []string{
		"/kubeadm", "config", "images", "list", "--kubernetes-version=v" + k.kubernetesVersions()[i], "--image-repository=" + repository,
	}}, &out)
	if err != nil {
		return nil, k.recipe.Errorf(versionField(i), "kubeadm config images list: %w\n%s", err, bytes.TrimSpace(out.Bytes()))
	}
	var images []string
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

func imageName(ref string) string {
	name, _, _ := strings.Cut(path.Base(ref), ":")
	return name
}

func isPause(ref string) bool { return imageName(ref) == "pause" }

func isForWorkers(ref string) bool {
	return slices.Contains([]string{"pause", "kube-proxy", "coredns"}, imageName(ref))
}

// sandboxImage is the one value that both puts pause in the store and names it to containerd.
func (b *baker) sandboxImage() string {
	images := b.lock.Kubernetes[0].Images
	return images[slices.IndexFunc(images, isPause)]
}

// defaultImages returns the images that the i-th version needs in the recipe's role.
func (b *baker) defaultImages(i int) []string {
	return slices.DeleteFunc(slices.Clone(b.lock.Kubernetes[i].Images), func(ref string) bool {
		return !b.recipe.Kubernetes.ControlPlane && !isForWorkers(ref)
	})
}
