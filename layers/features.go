package layers

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// A feature's packages, files and images are baked by the layers that bake the
// recipe's own. This file keeps them idle, and describes them to the agent.

func (b *baker) featureNames() []string { return slices.Sorted(maps.Keys(b.recipe.Features)) }

func featureField(name, list string, i int) string {
	return fmt.Sprintf("features.%s.%s[%d]", name, list, i)
}

func (b *baker) featurePackages() (specs []string) {
	for _, name := range b.featureNames() {
		specs = append(specs, b.recipe.Features[name].Packages...)
	}
	return specs
}

// bakedFeatures describes each feature from the image's files.
func (b *baker) bakedFeatures(s stack, view *tree.View) ([]manifests.BakedFeature, error) {
	var baked []manifests.BakedFeature
	own := b.ownPackages(s, view)
	for _, name := range b.featureNames() {
		f := b.recipe.Features[name]
		out := manifests.BakedFeature{Name: name, When: f.When, Packages: own[name], Modules: f.Modules, Containerd: f.Containerd}
		out.Units = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Units, unitsEnabledBy(view, own[name])))))
		// What the recipe enables for every node is not the feature's to switch off.
		out.Units = slices.DeleteFunc(out.Units, func(unit string) bool { return slices.Contains(b.recipe.Units.Enable, unit) })
		for _, l := range s {
			if !strings.HasPrefix(l.name, "features."+name+".") {
				continue
			}
			for _, e := range l.trees[0].Entries {
				if there := view.Lstat(e.Path); e.Type != tree.Dir && there != nil {
					out.Files = append(out.Files, there.Path)
				}
			}
		}
		if err := b.checkModules(view, name); err != nil {
			return nil, err
		}
		baked = append(baked, out)
	}
	return baked, nil
}

// ownPackages returns, for each feature, the packages that are installed only for features' sake.
func (b *baker) ownPackages(s stack, view *tree.View) map[string][]string {
	installed := installedControls(view, "")
	own, wanted := map[string][]string{}, map[string]bool{}
	for _, name := range b.featureNames() {
		own[name] = apt.Needed(installed, b.recipe.Features[name].Packages)
		for _, p := range own[name] {
			wanted[p] = true
		}
	}
	// Whatever no feature needs stays, such as what a script installed, and so does all that it needs.
	staying := slices.Concat(b.baseSystem().packages, b.recipe.Base.Packages, []string{b.recipe.Base.Kernel}, s[0].debs)
	for _, c := range installed {
		if !wanted[c.Package] || c.Essential == "yes" {
			staying = append(staying, c.Package)
		}
	}
	staying = apt.Needed(installed, staying)
	for name := range own {
		own[name] = slices.DeleteFunc(own[name], func(p string) bool { return slices.Contains(staying, p) })
	}
	return own
}

// unitsEnabledBy returns the units of some packages that something wants, as their scripts arrange on installing.
func unitsEnabledBy(view *tree.View, packages []string) (units []string) {
	shipped := map[string]bool{}
	for _, list := range view.ReadDir("/var/lib/dpkg/info") {
		name, isList := strings.CutSuffix(path.Base(list.Path), ".list")
		if name, _, _ = strings.Cut(name, ":"); !isList || !slices.Contains(packages, name) {
			continue
		}
		files, _ := list.ReadAll()
		for file := range strings.Lines(string(files)) {
			if file = strings.TrimSpace(file); strings.HasSuffix(path.Dir(file), "/systemd/system") {
				shipped[path.Base(file)] = true
			}
		}
	}
	for _, dir := range unitDirs() {
		view.Walk(dir, func(e *tree.Entry) {
			if kind := path.Ext(path.Dir(e.Path)); (kind == ".wants" || kind == ".requires") && shipped[path.Base(e.Path)] {
				units = append(units, path.Base(e.Path))
			}
		})
	}
	return units
}

func (b *baker) checkModules(view *tree.View, feature string) error {
	kernel, err := b.kernelVersion(view)
	if err != nil {
		return err
	}
	var known string
	for _, index := range []string{"modules.dep", "modules.builtin"} {
		data, _ := view.ReadFile(path.Join("/usr/lib/modules", kernel, index))
		known += string(data)
	}
	// modprobe takes - and _ for each other.
	plain := strings.NewReplacer("-", "_")
	known = plain.Replace(known)
	for i, module := range b.recipe.Features[feature].Modules {
		if !strings.Contains(known, "/"+plain.Replace(module)+".ko") {
			return b.recipe.Errorf(featureField(feature, "modules", i), "the kernel %s has no module %s; after adding one, run \"depmod $KERNEL_VERSION\" in a script", kernel, module)
		}
	}
	return nil
}

// idleFeatures enables each feature's units, on the condition that the agent has switched them on.
func (b *baker) idleFeatures(u *unitLinks, below stack) error {
	features, err := b.bakedFeatures(below, u.view)
	if err != nil {
		return err
	}
	for _, f := range features {
		for i, name := range b.recipe.Features[f.Name].Units {
			if err := u.enable(name); err != nil {
				return b.recipe.Errorf(featureField(f.Name, "units", i), "%w", err)
			}
		}
		for _, name := range f.Units {
			condition := fmt.Sprintf("[Unit]\nConditionPathExists=%s/%s\n", paths.FeatureUnitsDir, name)
			u.links = append(u.links, tree.NewFile("/usr/lib/systemd/system/"+name+".d/nodebake-feature.conf", 0o644, []byte(condition)))
		}
	}
	return nil
}
