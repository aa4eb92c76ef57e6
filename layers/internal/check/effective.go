package check

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/sysprep"
	"github.com/nodebake/nodebake/layers/internal/unitfile"
	"github.com/nodebake/nodebake/manifests"
)

// Effective rejects what the recipe asks for and the finished image undoes or hides. merged is the merge of all
// layers, so its paths are those that the links lead to. provisioned says that a provisioner has run a command.
func Effective(r *manifests.Recipe, merged *tree.View, provisioned bool) error {
	groups := merged.Groups()
	img := image{view: merged, masked: r.Units.Mask, origin: map[*tree.Entry]string{}}
	img.tempFilesRead = provisioned || slices.ContainsFunc(r.Run, seesFiles)
	for _, g := range groups {
		kind := layer.Kind(g.Name)
		for _, e := range g.Entries {
			if overridesUser(kind) || strings.Contains(e.Path, "/systemd/system/") {
				img.origin[e] = kind
			}
		}
	}
	if err := img.checkEnabledUnits(r); err != nil {
		return err
	}
	for _, g := range groups {
		kind := layer.Kind(g.Name)
		if !slices.Contains(layer.UserKinds, kind) {
			continue
		}
		for _, e := range g.Entries {
			// A script that upgrades a package writes links, and files outside /etc/systemd, that the user did not ask for.
			if kind != layer.Files && (e.Type != tree.File || !mtree.IsBelow(e.Path, "/etc/systemd")) {
				continue
			}
			if err := img.checkFile(e); err != nil {
				return r.Errorf(g.Name, "%w", err)
			}
		}
	}
	return nil
}

func seesFiles(s manifests.Script) bool {
	return len(s.Needs) == 0 || slices.Contains(s.Needs, layer.Files)
}

// overridesUser reports whether a kind of layer comes after the user's, and may replace their files.
func overridesUser(kind string) bool { return kind == layer.Units || kind == layer.Sealed }

// image is a finished image.
type image struct {
	view *tree.View
	// masked is the recipe's units.mask.
	masked []string
	// origin has the kind of layer that gave each unit file, and each entry that overrides the user's.
	origin map[*tree.Entry]string
	// tempFilesRead says that a script or provisioner could read what files put in the temporary directories.
	tempFilesRead bool
}

func (img image) checkEnabledUnits(r *manifests.Recipe) error {
	for i, unit := range r.Units.Enable {
		if err := img.checkUnmasked(unit); err != nil {
			return r.Errorf(plan.Field("units.enable", i), "%w", err)
		}
	}
	for _, feature := range plan.FeatureNames(r) {
		for i, unit := range r.Features[feature].Units {
			if err := img.checkUnmasked(unit); err != nil {
				return r.Errorf(plan.FeatureField(feature, "units", i), "%w", err)
			}
		}
	}
	return nil
}

func (img image) checkFile(e *tree.Entry) error {
	if err := notMountedOver(e.Path); err != nil {
		return err
	}
	for _, dir := range sysprep.TempDirs {
		if mtree.IsBelow(e.Path, dir) && !img.tempFilesRead {
			return fmt.Errorf("%s would be removed unread: %s is emptied after the last script, and no script sees files; "+
				"put it elsewhere, such as in /opt", e.Path, dir)
		}
	}
	if e.Type == tree.Dir || unitfile.IsMask(e) {
		return nil
	}
	if err := img.checkUnmasked(unitfile.UnitOf(e.Path)); err != nil {
		return fmt.Errorf("%s would have no effect: %w", e.Path, err)
	}
	return cmp.Or(img.checkNotReplaced(e), img.checkNotOverridden(e))
}

// checkUnmasked rejects a unit that is masked although the recipe does not mask it.
func (img image) checkUnmasked(unit string) error {
	mask := img.view.Lstat(path.Join(unitfile.ConfigDir, unit))
	if !unitfile.IsMask(mask) || slices.Contains(img.masked, unit) {
		return nil
	}
	switch img.origin[mask] {
	case layer.Units:
		return fmt.Errorf("%s is masked by default; to use it, add it to units.enable; "+
			"to keep it off, remove this file or add the unit to units.mask", unit)
	case layer.Sealed:
		return fmt.Errorf("a sealed image masks %s, which would lay unverified files over its root", unit)
	}
	return nil
}

// checkNotReplaced rejects a file that a later, built-in layer replaces.
func (img image) checkNotReplaced(e *tree.Entry) error {
	final := img.view.Lstat(e.Path)
	if !overridesUser(img.origin[final]) || slices.Contains(img.masked, unitfile.UnitOf(e.Path)) {
		return nil
	}
	// Enabling a unit makes its links again.
	if e.Type == tree.Symlink && final.Type == tree.Symlink && path.Base(e.Target) == path.Base(final.Target) {
		return nil
	}
	return fmt.Errorf("%s would be replaced by the built-in layer %q; give the file another name", e.Path, img.origin[final])
}

// checkNotOverridden rejects a unit file if nodebake has its own in a directory that systemd reads first.
func (img image) checkNotOverridden(e *tree.Entry) error {
	earlier := unitfile.Dirs[:max(0, slices.Index(unitfile.Dirs, path.Dir(e.Path)))]
	for _, dir := range earlier {
		first := img.view.Lstat(path.Join(dir, path.Base(e.Path)))
		if first != nil && first.Type == tree.File && !slices.Contains(layer.UserKinds, img.origin[first]) {
			return fmt.Errorf("%s would have no effect, because systemd reads %s in its place; "+
				"write to that path, or leave it out with exclude", e.Path, first.Path)
		}
	}
	return nil
}
