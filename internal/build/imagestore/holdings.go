package imagestore

import (
	"encoding/binary"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/nodebake/nodebake/manifests"
)

// labelContent starts every label by which one blob keeps another.
const labelContent = "containerd.io/gc.ref.content."

// Holdings returns, for each image, the blobs and snapshot directories that containerd's collector keeps for
// its sake. They are paths as HoldingOf returns them. readFile reads the file system that has the store.
func Holdings(readFile func(string) ([]byte, error), images []manifests.CachedImage) ([][]string, error) {
	if len(images) == 0 {
		return nil, nil
	}
	view := func(file string, read func(*bolt.Bucket) error) error {
		content, err := readFile(file)
		if err != nil {
			return err
		}
		return viewDatabase(content, read)
	}
	holdings := make([][]string, len(images))
	err := view(MetaDB, func(meta *bolt.Bucket) error {
		return view(overlayDB, func(overlay *bolt.Bucket) error {
			for i, image := range images {
				k := keeper{meta: lookUp(meta, namespace), overlay: overlay, kept: map[string]bool{}}
				k.blob(image.Digest)
				if len(k.kept) == 0 {
					return fmt.Errorf("it does not hold %s, which the manifest lists", image.Ref)
				}
				holdings[i] = slices.Sorted(maps.Keys(k.kept))
			}
			return nil
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read containerd's store: %w", err)
	}
	return holdings, nil
}

// HoldingOf returns the blob or snapshot directory that a path is or lies in, or else "".
func HoldingOf(p string) string {
	for _, dir := range []string{snapshotsDir + "/", blobsDir + "/"} {
		if rest, ok := strings.CutPrefix(p, dir); ok {
			name, _, _ := strings.Cut(rest, "/")
			return p[:len(dir)+len(name)]
		}
	}
	return ""
}

// keeper follows references as the collector does.
type keeper struct {
	meta, overlay *bolt.Bucket
	kept          map[string]bool
}

func (k keeper) blob(digest string) {
	file, blob := path.Join(blobsDir, strings.TrimPrefix(digest, "sha256:")), lookUp(k.meta, "content", "blob", digest)
	if blob == nil || k.kept[file] {
		return
	}
	k.kept[file] = true
	labels := lookUp(blob, "labels")
	if labels == nil {
		return
	}
	c := labels.Cursor()
	for label, target := c.First(); label != nil; label, target = c.Next() {
		if strings.HasPrefix(string(label), labelContent) {
			k.blob(string(target))
		}
	}
	k.snapshots(value(labels, labelSnapshot))
}

// snapshots keeps one snapshot and all below it.
func (k keeper) snapshots(chainID string) {
	for chainID != "" {
		s := lookUp(k.meta, "snapshots", snapshotter, chainID)
		id, n := binary.Uvarint([]byte(value(lookUp(k.overlay, "snapshots", value(s, "name")), "id")))
		dir := path.Join(snapshotsDir, strconv.FormatUint(id, 10))
		if n <= 0 || k.kept[dir] {
			return
		}
		k.kept[dir], chainID = true, value(s, "parent")
	}
}
