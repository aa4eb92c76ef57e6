package layers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// mounterSystem is the root in which the mounter runs mount. cifs-utils wants Python only for its diagnostic scripts.
func mounterSystem() system {
	return system{packages: builtIn.mounterPackages, provided: "python3"}
}

func (k *locker) lockMounter(ctx context.Context) (err error) {
	if !k.recipe.Mounter {
		return nil
	}
	k.lock.Mounter, err = k.lockPackages(ctx, k.old.Mounter, packageSet{
		part: "mounter", system: mounterSystem(), digest: func([]string) string { return cache.Key(k.sourcesDigest()) },
	})
	return err
}

// mounter is Kubernetes' mounter and the root with the NFS and CIFS helpers that the node itself lacks.
func (b *baker) mounter(ctx context.Context, _ stack) (*layer, error) {
	program, programHit, err := b.program(ctx, b.mounterDownload(), paths.Mounter)
	if err != nil {
		return nil, err
	}
	root, hit, err := b.mounterRoot(ctx)
	if err != nil {
		return nil, fmt.Errorf("mounter: %w", err)
	}
	return &layer{
		trees: []*tree.Tree{root.Under(paths.MounterRoot), program}, cached: hit && programHit,
		components: []component{{name: "mounter", version: b.recipe.Kubernetes.Version, path: paths.Mounter}},
	}, nil
}

// mounterRoot unpacks the packages without running their scripts, which would take a
// third of a first build. All that mount, rpcbind and rpc.statd need of those is in own.
func (b *baker) mounterRoot(ctx context.Context) (*tree.Tree, bool, error) {
	own, err := treeOf(append(assetFiles("mounter.d"), tree.NewDir("/var/lib/kubelet", 0o755))...)
	if err != nil {
		return nil, false, err
	}
	locked := b.lock.Mounter.Packages
	return b.shared.tree(ctx, bake.SharedMounter, cache.Key("mounter with md5sums", installVersion, tree.Digest(own), packageDigests(locked)), func(out *tree.Builder) error {
		debs, err := b.openPackages(ctx, locked)
		if err != nil {
			return err
		}
		if debs, err = b.expander.expand(ctx, debs); err != nil {
			return err
		}
		if err := addPackageFiles(out, debs); err != nil {
			return err
		}
		var status []byte // for the manifest, and for scanners
		for _, d := range debs {
			status = fmt.Appendf(status, "%s\nStatus: install ok installed\n\n", bytes.TrimSpace(d.Stanza))
			if err := out.Add(tree.NewFile(md5sumsPath(filepath.Base(d.Package)), 0o644, d.MD5Sums)); err != nil {
				return err
			}
		}
		return errors.Join(out.Graft(own),
			out.AddAll(tree.NewFile(dpkgStatusPath, 0o644, status), tree.NewSymlink("/var/run", "/run"), tree.NewSymlink("/var/lock", "/run/lock")))
	})
}

// shareWithMounter turns each file under the mounter's /usr that the base has too into a hard link to that. The base is the first group.
func shareWithMounter(groups []tree.Group) {
	base := &groups[0]
	index := map[string]int{}
	var links uint32
	for i, e := range base.Entries {
		if links = max(links, e.LinkID); e.Type == tree.File && !e.Shadowed && isUnder(e.Path, "/usr") {
			index[e.Path] = i
		}
	}
	for g := range groups {
		if groups[g].Name != "mounter" {
			continue
		}
		groups[g].Entries = slices.DeleteFunc(groups[g].Entries, func(e *tree.Entry) bool {
			i, found := index[strings.TrimPrefix(e.Path, paths.MounterRoot)]
			if !found || e.Shadowed || e.LinkID != 0 || !sameFile(e, base.Entries[i]) {
				return false
			}
			first := *base.Entries[i]
			if first.LinkID == 0 {
				links++
				first.LinkID = links
			}
			second := first
			second.Path = e.Path
			base.Entries[i] = &first
			base.Entries = append(base.Entries, &second)
			return true
		})
	}
}

func sameFile(a, b *tree.Entry) bool {
	return a.Type == b.Type && a.SHA256 == b.SHA256 && a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID && len(a.Xattrs)+len(b.Xattrs) == 0
}

func (b *baker) mounterDownload() download {
	d := b.kubernetesDownload(0, "mounter")
	d.part, d.field = "mounter", "mounter"
	return d
}
