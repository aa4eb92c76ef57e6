package layers

import (
	"context"
	"path"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/extract"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// cniLayer puts the CNI plugins where containerd and DaemonSets expect them. They are
// hard links, because cp and install refuse a symlink that dangles in their container.
func cniLayer(p plan.Plan, downloads *download.Client) layer.Steps {
	build := func(ctx context.Context, base layer.Stack) (*layer.Layer, error) {
		packaged := p.Release.Runtime.CNI
		home := path.Dir(packaged.Path) // upstream's plugins go there too
		component := layer.Component{Name: "cni-plugins", Package: packaged.Package, Path: packaged.Path}
		// Only the package's own files are replaced, by themselves.
		l := &layer.Layer{Replaces: true}
		source := base
		if d := p.CNI(); d.Version != manifests.VersionDistro {
			plugins, hit, err := downloads.Programs(ctx, d, extract.Archive)
			if err != nil {
				return nil, err
			}
			source = layer.Stack{{Name: layer.CNI, Trees: []*tree.Tree{plugins.Under(home)}}}
			component.Package, component.Version = "", d.Version
			l.CacheHit = hit
		}
		view, err := source.View()
		if err != nil {
			return nil, err
		}
		l.Components = []layer.Component{component}
		return l.With(linkPlugins(view.ReadDir(home))...)
	}
	step := layer.Step{Name: layer.CNI, Build: build}
	if p.CNI().Version == manifests.VersionDistro {
		step.Needs = layer.Base
	}
	return layer.Steps{step}
}

// linkPlugins returns the files, and a hard link in the plugin directory for each that is executable.
func linkPlugins(files []*tree.Entry) []tree.Entry {
	entries := []tree.Entry{tree.NewDir(paths.CNIBinDir, 0o755), tree.NewDir(paths.CNIConfigDir, 0o755)}
	for i, file := range files {
		if file.Type != tree.File {
			continue
		}
		e := *file
		e.LinkID = uint32(i) + 1
		entries = append(entries, e)
		if e.Mode&0o111 != 0 {
			e.Path = path.Join(paths.CNIBinDir, path.Base(e.Path))
			entries = append(entries, e)
		}
	}
	return entries
}
