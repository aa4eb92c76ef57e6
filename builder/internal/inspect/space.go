package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

// Space is the disk usage of an image's file system. Used and Free add up to Size, and Parts to Used.
type Space struct {
	Size int64 `json:"size"`
	Used int64 `json:"used"`
	Free int64 `json:"free"`
	// Parts are sorted from largest to smallest. A file counts with its allocated blocks, once for all its hard links.
	Parts []SpacePart `json:"parts"`
}

// SpacePart is the disk usage of one kind of content.
type SpacePart struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// ImageSize is the disk usage of a cached container image.
type ImageSize struct {
	Ref  string `json:"ref"`
	Size int64  `json:"size"`
	// Shared is the part of Size that other cached images use too.
	Shared int64 `json:"shared"`
}

// measureSpace walks the file system once. What no file or directory accounts for is overhead.
func measureSpace(ctx context.Context, root *ext4.FS, m *manifests.Manifest) (Space, []ImageSize, error) {
	imagePaths, err := imagestore.Holdings(root.ReadFile, m.Images)
	if err != nil {
		return Space{}, nil, err
	}
	classifier, err := newClassifier(root, m.Features)
	if err != nil {
		return Space{}, nil, err
	}
	partSizes := map[string]int64{partOverhead: root.Used()}
	storeSizes := map[string]int64{}     // by the path of a snapshot or blob
	linked := map[ext4.Identity]string{} // the part that each hard-linked file counts for
	err = root.Walk(ctx, "/", func(e *ext4.Info) error {
		part, from := classifier.partOf(e.Path), partOverhead
		if e.Type != tree.Dir && e.Links > 1 {
			// A hard-linked file counts for its first name, unless that is the mounter's, which links to the system's files.
			from = cmp.Or(linked[e.Identity()], partOverhead)
			if from != partOverhead && from != partMounter {
				return nil
			}
			linked[e.Identity()] = part
		}
		partSizes[from] -= e.Allocated
		partSizes[part] += e.Allocated
		storeSizes[imagestore.HoldingOf(e.Path)] += e.Allocated
		return nil
	})
	if err != nil {
		return Space{}, nil, err
	}
	if partSizes[partOverhead] < 0 {
		return Space{}, nil, errors.New("its files take more blocks than the file system says are in use; check it with e2fsck")
	}
	space := Space{Size: root.Size(), Used: root.Used(), Free: root.Size() - root.Used(), Parts: sortedParts(partSizes)}
	return space, imageSizes(m.Images, imagePaths, storeSizes), nil
}

func sortedParts(sizes map[string]int64) []SpacePart {
	var parts []SpacePart
	for name, size := range sizes {
		if size > 0 {
			parts = append(parts, SpacePart{name, size})
		}
	}
	slices.SortFunc(parts, func(a, b SpacePart) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Name, b.Name)) })
	return parts
}

// imageSizes adds up the sizes of each image's snapshots and blobs, which are at imagePaths[i].
func imageSizes(images []manifests.CachedImage, imagePaths [][]string, storeSizes map[string]int64) []ImageSize {
	users := map[string]int{}
	for _, p := range slices.Concat(imagePaths...) {
		users[p]++
	}
	sizes := make([]ImageSize, len(images))
	for i, image := range images {
		sizes[i].Ref = image.Ref
		for _, p := range imagePaths[i] {
			sizes[i].Size += storeSizes[p]
			if users[p] > 1 {
				sizes[i].Shared += storeSizes[p]
			}
		}
	}
	return sizes
}
