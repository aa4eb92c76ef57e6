package layers

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
)

// mounterFiles has all that mount, rpcbind and rpc.statd need of what the packages' scripts would create.
// Running those scripts would take a third of a first build.
//
//go:embed all:mounter.d
var mounterFiles embed.FS

// mounterLayer is Kubernetes' mounter, and its root with the NFS and CIFS helpers that the node itself lacks.
func mounterLayer(p plan.Plan, installer *install.Installer, downloads *download.Client) layer.Steps {
	if !p.Recipe.Mounter {
		return nil
	}
	return layer.One(layer.Mounter, func(ctx context.Context, _ layer.Stack) (*layer.Layer, error) {
		d := plan.Mounter(p.Recipe)
		binary, binaryHit, err := downloads.Binary(ctx, d)
		if err != nil {
			return nil, err
		}
		extra, err := layer.TreeOf(append(layer.Embedded(mounterFiles), tree.NewDir("/var/lib/kubelet", 0o755))...)
		if err != nil {
			return nil, err
		}
		root, rootHit, err := installer.UnpackMounter(ctx, p.Lock.Mounter.Packages, extra)
		if err != nil {
			return nil, fmt.Errorf("mounter: %w", err)
		}
		l := &layer.Layer{Components: []layer.Component{{Name: d.Name, Version: d.Version, Path: d.Path}}}
		l.AddTree(root.Under(paths.MounterRoot), rootHit)
		l.AddTree(binary, binaryHit)
		return l, nil
	})
}

// linkMounterToBase turns each file under the mounter's /usr that the base has too into a hard link to the base's.
// The base is the first group.
func linkMounterToBase(groups []tree.Group) {
	base := &groups[0]
	index := map[string]int{}
	var lastLinkID uint32
	for i, e := range base.Entries {
		lastLinkID = max(lastLinkID, e.LinkID)
		if e.Type == tree.File && !e.Shadowed && mtree.IsBelow(e.Path, "/usr") {
			index[e.Path] = i
		}
	}
	for g := range groups {
		if groups[g].Name != layer.Mounter {
			continue
		}
		groups[g].Entries = slices.DeleteFunc(groups[g].Entries, func(e *tree.Entry) bool {
			i, found := index[strings.TrimPrefix(e.Path, paths.MounterRoot)]
			if !found || e.Shadowed || e.LinkID != 0 || !canShareInode(e, base.Entries[i]) {
				return false
			}
			original := *base.Entries[i]
			if original.LinkID == 0 {
				lastLinkID++
				original.LinkID = lastLinkID
			}
			link := original
			link.Path = e.Path
			base.Entries[i] = &original
			base.Entries = append(base.Entries, &link)
			return true
		})
	}
}

func canShareInode(a, b *tree.Entry) bool {
	return a.Type == b.Type && a.SHA256 == b.SHA256 && a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID &&
		len(a.Xattrs)+len(b.Xattrs) == 0
}
