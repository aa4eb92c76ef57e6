package layers

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/manifests"
)

// wantedImage is an image to cache. Its Ref is normalised.
type wantedImage struct {
	manifests.Image
	// written is the reference as the recipe has it, and field is where.
	written, field string
	// neededBy is nil if every node needs it.
	neededBy []string
}

// wantedImages lists Kubernetes' images, the features' and then the recipe's.
// A later entry that names the same image takes the earlier one's place.
func (b *baker) wantedImages() ([]wantedImage, error) {
	var entries, all []wantedImage
	for i, version := range b.kubernetesVersions() {
		for _, ref := range b.defaultImages(i) {
			w := wantedImage{Image: manifests.Image{Ref: ref}, field: versionField(i), neededBy: []string{manifests.NeededByControlPlane + version}}
			if ref == b.sandboxImage() {
				w.neededBy = nil
			} else if isForWorkers(ref) {
				w.neededBy = []string{manifests.NeededByKubernetes + version}
			}
			entries = append(entries, w)
		}
	}
	for _, name := range b.featureNames() {
		for i, image := range b.recipe.Features[name].Images {
			entries = append(entries, wantedImage{Image: image, field: featureField(name, "images", i), neededBy: []string{manifests.NeededByFeature + name}})
		}
	}
	for i, image := range b.recipe.Images {
		entries = append(entries, wantedImage{Image: image, field: fmt.Sprintf("images[%d]", i)})
	}
	places := map[string]int{}
	for _, w := range entries {
		var err error
		w.written = w.Ref
		if w.Ref, err = oci.Normalize(w.written); err != nil {
			return nil, b.recipe.Errorf(w.field, "%w", err)
		}
		at, seen := places[w.Ref]
		switch {
		case !seen:
			places[w.Ref] = len(all)
			all = append(all, w)
			continue
		case w.neededBy == nil || all[at].neededBy == nil:
			w.neededBy = nil
		default:
			w.neededBy = slices.Concat(all[at].neededBy, w.neededBy)
		}
		all[at] = w
	}
	return all, nil
}

func (b *baker) findImage(l *manifests.Lock, ref string) (manifests.LockedImage, bool) {
	i := slices.IndexFunc(l.Images, func(pin manifests.LockedImage) bool { return pin.Ref == ref && pin.Arch == b.recipe.Base.Arch })
	if i < 0 {
		return manifests.LockedImage{}, false
	}
	return l.Images[i], true
}

// lockImages pins each image that comes from a registry.
func (k *locker) lockImages(ctx context.Context) error {
	wanted, err := k.wantedImages()
	if err != nil {
		return err
	}
	wanted = slices.DeleteFunc(wanted, func(w wantedImage) bool { return w.From != "" })
	k.lock.Images = make([]manifests.LockedImage, len(wanted))
	return eachOf(ctx, wanted, func(ctx context.Context, i int, w wantedImage) error {
		old, found := k.findImage(k.old, w.Ref)
		k.lock.Images[i] = old
		part, _, _ := strings.Cut(w.field, ".")
		if keep, err := k.keeps(found, w.field, "images", part, w.Ref, w.written); keep || err != nil {
			return err
		}
		pin, err := k.oci.Resolve(ctx, w.Ref, k.recipe.Base.Arch)
		if err != nil {
			return k.recipe.Errorf(w.field, "%w", err)
		}
		k.lock.Images[i] = manifests.LockedImage{Ref: w.Ref, Arch: k.recipe.Base.Arch, Digest: pin.Digest, FromMirror: pin.FromMirror}
		return nil
	})
}

// openImages reads the documents of every image, and none of their layers.
func (b *baker) openImages(ctx context.Context) ([]imagestore.Image, error) {
	wanted, err := b.wantedImages()
	if err != nil {
		return nil, err
	}
	images := make([]imagestore.Image, len(wanted))
	err = eachOf(ctx, wanted, func(ctx context.Context, i int, w wantedImage) (err error) {
		images[i] = imagestore.Image{Pinned: w.IsPinned(), KeepLayers: w.KeepLayers}
		if w.From != "" {
			images[i].Image, err = b.openLocalImage(ctx, w)
		} else {
			pin, _ := b.findImage(b.lock, w.Ref)
			images[i].Image, err = b.oci.Open(ctx, oci.Pin{Ref: w.Ref, Digest: pin.Digest}, b.recipe.Base.Arch)
		}
		if err != nil {
			return b.recipe.Errorf(w.field, "%w", err)
		}
		return nil
	})
	return images, err
}

func (b *baker) openLocalImage(ctx context.Context, w wantedImage) (*oci.Image, error) {
	from := localPath(b.recipe, w.From)
	if err := hostfiles.SearchKey(ctx, b.cache, from); err != nil {
		return nil, err
	}
	return b.oci.OpenLocal(ctx, w.Ref, from, b.recipe.Base.Arch)
}

// noteNeeds says of each image which nodes keep it.
func (b *baker) noteNeeds(cached []manifests.CachedImage) error {
	wanted, err := b.wantedImages()
	if err != nil {
		return err
	}
	neededBy := map[string][]string{}
	for _, w := range wanted {
		neededBy[w.Ref] = w.neededBy
	}
	for i := range cached {
		cached[i].NeededBy = neededBy[cached[i].Ref]
	}
	return nil
}

// images is containerd's store, with every image already unpacked.
func (b *baker) images(ctx context.Context, _ stack) (*layer, error) {
	images, err := b.openImages(ctx)
	if err != nil {
		return nil, err
	}
	parts, cached, err := imagestore.Build(ctx, b.cache, images, imagestore.Options{Workers: max(4, runtime.GOMAXPROCS(0)), Progress: b.progress})
	if err != nil {
		return nil, fmt.Errorf("images: %w", err)
	}
	l := &layer{images: cached, cached: true}
	for _, part := range parts {
		l.trees, l.cached = append(l.trees, part.Tree), l.cached && part.Cached
	}
	return l, b.noteNeeds(cached)
}
