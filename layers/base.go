package layers

import (
	"context"
	"embed"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/ownbase"
	"github.com/nodebake/nodebake/layers/internal/plan"
)

//go:embed all:base.d
var baseFiles embed.FS

// baseLayer is the distribution's packages, installed by its own dpkg in an empty root or in base.from,
// and nodebake's configuration of them.
func baseLayer(p plan.Plan, client *apt.Client, installer *install.Installer, downloads *download.Client, c *cache.Cache) layer.Steps {
	return layer.One(layer.Base, func(ctx context.Context, _ layer.Stack) (*layer.Layer, error) {
		debs, err := debian.LocalDebs(ctx, p.Recipe, c, downloads)
		if err != nil {
			return nil, err
		}
		// base.d replaces the chrony.conf that the package installs.
		l := &layer.Layer{Replaces: true, LocalPackages: debian.PackageNames(debs)}
		l.Trees, l.CacheHit, err = installBase(ctx, p, installer, debs)
		if err != nil {
			return nil, fmt.Errorf("base: %w", err)
		}
		files := slices.Concat(layer.Embedded(baseFiles), debian.Overlays(p.Release), debian.ImageSources(client.Config()))
		if p.From != nil {
			if files, err = ownbase.Configure(p.From.View, files); err != nil {
				return nil, err
			}
		}
		if slices.Contains(p.OwnPackages(), "apparmor") {
			return l.With(files...)
		}
		view, err := layer.Stack{l}.View()
		if err != nil {
			return nil, err
		}
		profiles, err := debian.DesktopProfiles(view)
		if err != nil {
			return nil, err
		}
		return l.With(append(files, profiles...)...)
	})
}

func installBase(ctx context.Context, p plan.Plan, installer *install.Installer, debs []debian.LocalDeb) (_ []*tree.Tree, hit bool, _ error) {
	if p.From != nil {
		return installer.ExtendBase(ctx, p, debs)
	}
	root, hit, err := installer.Base(ctx, p, debs)
	return []*tree.Tree{root}, hit, err
}
