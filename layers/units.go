package layers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/distro"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers/internal/describe"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/unitfile"
	"github.com/nodebake/nodebake/manifests"
)

// maskedGenerators would mount the ESP, start swap found on the disk, and open sshd to the hypervisor.
// The last two only take time: /init cannot resume from hibernation, and a node is not updated offline.
var maskedGenerators = []string{
	"systemd-gpt-auto-generator", "systemd-ssh-generator", "systemd-hibernate-resume-generator", "systemd-system-update-generator",
}

// unitsLayer enables and masks units: the release's, the other layers', the recipe's and the features'.
func unitsLayer(p plan.Plan, log *slog.Logger) layer.Steps {
	return layer.One(layer.Units, func(_ context.Context, below layer.Stack) (*layer.Layer, error) {
		view, err := below.View()
		if err != nil {
			return nil, err
		}
		r := p.Recipe
		removed := removedLinks(below, view)
		links, err := defaultLinks(p, view, removed)
		if err != nil {
			return nil, fmt.Errorf("units: %w", err)
		}
		if err := checkNotDisabled(p, links, removed); err != nil {
			return nil, err
		}
		for i, name := range r.Units.Enable {
			if err := links.Enable(name); err != nil {
				return nil, r.Errorf(plan.Field("units.enable", i), "%w", err)
			}
		}
		baked, err := describe.Features(p, below, view)
		if err != nil {
			return nil, err
		}
		conditions, err := enableFeatureUnits(r, baked, links)
		if err != nil {
			return nil, err
		}
		for i, name := range r.Units.Mask {
			if unitfile.Find(view, name) == nil {
				log.Warn(r.Errorf(plan.Field("units.mask", i), "the image has no unit %s; masking it anyway", name).Error())
			}
		}
		entries := append(links.Entries(), conditions...)
		for _, name := range maskedGenerators {
			entries = append(entries, tree.NewSymlink("/etc/systemd/system-generators/"+name, "/dev/null"))
		}
		return (&layer.Layer{Replaces: true, Volatile: true}).With(entries...)
	})
}

// defaultLinks enables and masks the built-in units, without the links that scripts have removed, and masks the recipe's.
// It goes on after a unit that it cannot enable, so the links are usable even with an error.
func defaultLinks(p plan.Plan, view *tree.View, removed map[string]string) (*unitfile.Links, error) {
	isRemoved := func(link string) bool { return removed[link] != "" }
	masked := slices.DeleteFunc(slices.Clone(p.Release.MaskedUnits), func(name string) bool { return isRemoved(unitfile.Mask(name).Path) })
	links := unitfile.NewLinks(view, p.Recipe.Units.Mask, masked)
	var errs []error
	for _, name := range defaultUnits(p.Release) {
		if !links.IsMasked(name) {
			errs = append(errs, links.Enable(name))
		}
	}
	links.Omit(isRemoved)
	return links, errors.Join(errs...)
}

// checkNotDisabled rejects a script that disables a built-in unit. Pipelines for other images do that to kubelet,
// because their boot scripts enable it again. Nothing here would, and the node might not come back from a reboot.
func checkNotDisabled(p plan.Plan, links *unitfile.Links, removed map[string]string) error {
	for _, link := range slices.Sorted(maps.Keys(removed)) {
		name := path.Base(link)
		if path.Ext(path.Dir(link)) != ".wants" || !slices.Contains(defaultUnits(p.Release), name) {
			continue
		}
		if !links.IsMasked(name) && !slices.Contains(p.Recipe.Units.Enable, name) {
			return p.Recipe.Errorf(removed[link], "disables %s, which nothing on a node would enable again; "+
				"leave it enabled, or mask it if it must never run", name)
		}
	}
	return nil
}

// defaultUnits are enabled in every image.
func defaultUnits(release distro.Release) []string {
	return slices.Concat(release.EnabledUnits, unitfile.Installable(layer.Embedded(baseFiles)), nodeUnits())
}

// nodeUnits are those of the layers that a bundle has too.
func nodeUnits() []string {
	return unitfile.Installable(slices.Concat(layer.Embedded(containerdFiles), layer.Embedded(kubernetesFiles), layer.Embedded(agentFiles)))
}

// enableFeatureUnits enables each feature's units, and returns drop-ins that keep them from starting until the agent allows it.
func enableFeatureUnits(r *manifests.Recipe, baked []manifests.BakedFeature, links *unitfile.Links) (dropIns []tree.Entry, _ error) {
	for _, f := range baked {
		for i, name := range r.Features[f.Name].Units {
			if err := links.Enable(name); err != nil {
				return nil, r.Errorf(plan.FeatureField(f.Name, "units", i), "%w", err)
			}
		}
		for _, name := range f.Units {
			condition := fmt.Appendf(nil, "[Unit]\nConditionPathExists=%s/%s\n", paths.FeatureUnitsDir, name)
			dropIns = append(dropIns, tree.NewFile(unitfile.VendorDir+"/"+name+".d/nodebake-feature.conf", 0o644, condition))
		}
	}
	return dropIns, nil
}
