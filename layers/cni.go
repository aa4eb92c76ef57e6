package layers

import (
	"context"
	"path"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	cniPackage = "containernetworking-plugins"
	// cniHome is where that package has the plugins, and where upstream's go too.
	cniHome = "/usr/lib/cni"
)

// cni puts the CNI plugins where containerd and DaemonSets expect them. They are
// hard links, because cp and install refuse a symlink that dangles in their container.
func (b *baker) cni(ctx context.Context, below stack) (*layer, error) {
	// Only the package's own files are replaced, by themselves.
	l := &layer{replaces: true}
	bridge := component{name: "cni-plugins", fromPackage: cniPackage, path: cniHome + "/bridge"}
	source := below.layers()
	if d := b.cniDownload(); d.version != manifests.VersionDistro {
		t, hit, err := b.fromDownload(ctx, d, "unpack", unpack)
		if err != nil {
			return nil, err
		}
		source, l.cached = []tree.Layer{{Name: "cni", Tree: t.Under(cniHome)}}, hit
		bridge.fromPackage, bridge.version = "", d.version
	}
	view, err := tree.Stack(source...)
	if err != nil {
		return nil, err
	}
	entries := []tree.Entry{tree.NewDir(paths.CNIBinDir, 0o755), tree.NewDir(paths.CNIConfigDir, 0o755)}
	for i, found := range view.ReadDir(cniHome) {
		if found.Type != tree.File {
			continue
		}
		home := *found
		home.LinkID = uint32(i) + 1
		entries = append(entries, home)
		if home.Mode&0o111 != 0 {
			home.Path = path.Join(paths.CNIBinDir, path.Base(home.Path))
			entries = append(entries, home)
		}
	}
	l.components = []component{bridge}
	return l.with(entries...)
}
