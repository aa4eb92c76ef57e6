package layers

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mountpoint"
	"github.com/nodebake/nodebake/manifests"
)

// checkNotMounted refuses what a files entry puts in a directory that each boot mounts over.
func checkNotMounted(t *tree.Tree) error {
	for i := range t.Entries {
		if err := mountedOver(&t.Entries[i]); err != nil {
			return err
		}
	}
	return nil
}

func mountedOver(e *tree.Entry) error {
	if dir := mountpoint.Above(e.Path); dir != "" && dir != e.Path {
		return fmt.Errorf("%s: %w; or leave it out with exclude", e.Path, mountpoint.Error(dir))
	}
	return nil
}

// checkEffective refuses what the recipe asks for and the finished image undoes or hides.
// view is the merge of all layers, so its paths are those that the links lead to.
func (b *baker) checkEffective(view *tree.View) error {
	groups := view.Groups()
	img := finished{view: view, recipe: b.recipe, givenBy: map[*tree.Entry]string{}, staging: b.provisioned || anySeesFiles(b.recipe.Run)}
	for _, g := range groups {
		for _, e := range g.Entries {
			if g.Name == "units" || g.Name == "sealed" || strings.Contains(e.Path, "/systemd/system/") {
				img.givenBy[e] = layerKind(g.Name)
			}
		}
	}
	for field, name := range enabledUnits(b.recipe) {
		if err := img.checkUnmasked(name); err != nil {
			return b.recipe.Errorf(field, "%w", err)
		}
	}
	for _, g := range groups {
		check := img.checkFile
		switch layerKind(g.Name) {
		case "files":
		case "run", "provision":
			check = img.checkScriptsFile
		default:
			continue
		}
		for _, e := range g.Entries {
			if err := check(e); err != nil {
				return b.recipe.Errorf(g.Name, "%w", err)
			}
		}
	}
	return nil
}

func layerKind(name string) string { return (&layer{name: name}).kind() }

func anySeesFiles(scripts []manifests.Script) bool {
	return slices.ContainsFunc(scripts, func(s manifests.Script) bool { return len(s.Needs) == 0 || slices.Contains(s.Needs, "files") })
}

// enabledUnits yields the field and name of each unit that the recipe or a feature enables.
func enabledUnits(r *manifests.Recipe) iter.Seq2[string, string] {
	return func(yield func(field, name string) bool) {
		for i, name := range r.Units.Enable {
			if !yield(fmt.Sprintf("units.enable[%d]", i), name) {
				return
			}
		}
		for _, feature := range slices.Sorted(maps.Keys(r.Features)) {
			for i, name := range r.Features[feature].Units {
				if !yield(featureField(feature, "units", i), name) {
					return
				}
			}
		}
	}
}

// finished is an image with all its layers merged.
type finished struct {
	view   *tree.View
	recipe *manifests.Recipe
	// givenBy has the kind of layer that gave each unit file, and each entry that comes after the recipe's own.
	givenBy map[*tree.Entry]string
	// staging says that a script or provisioner could read what files put in the temporary folders.
	staging bool
}

// checkFile judges what a files entry gave.
func (f finished) checkFile(e *tree.Entry) error {
	if err := mountedOver(e); err != nil {
		return err
	}
	for _, dir := range temporaryDirs() {
		if isUnder(e.Path, dir) && !f.staging {
			return fmt.Errorf("%s would be removed unread: %s is emptied after the last script, and no script sees files; put it elsewhere, such as in /opt", e.Path, dir)
		}
	}
	if e.Type == tree.Dir || e.Target == "/dev/null" {
		return nil
	}
	if err := f.checkUnmasked(unitOf(e.Path)); err != nil {
		return fmt.Errorf("%s would have no effect: %w", e.Path, err)
	}
	return cmp.Or(f.checkNotReplaced(e), f.checkNotOverridden(e))
}

// checkScriptsFile judges what a script wrote. It passes over packages' files and links, which an upgrade writes too.
func (f finished) checkScriptsFile(e *tree.Entry) error {
	if e.Type != tree.File || !isUnder(e.Path, "/etc/systemd") {
		return nil
	}
	return f.checkFile(e)
}

// unitOf returns the unit that a path defines, amends or enables, or "".
func unitOf(p string) string {
	dir := path.Dir(p)
	switch ext := path.Ext(dir); {
	case slices.Contains(unitDirs(), dir):
		return path.Base(p)
	case !slices.Contains(unitDirs(), path.Dir(dir)):
		return ""
	case ext == ".d":
		return strings.TrimSuffix(path.Base(dir), ext)
	}
	return path.Base(p)
}

// checkUnmasked refuses a unit that is masked without the recipe's saying so.
func (f finished) checkUnmasked(unit string) error {
	mask := f.view.Lstat(path.Join(unitConfigDir, unit))
	switch {
	case mask == nil || mask.Target != "/dev/null" || slices.Contains(f.recipe.Units.Mask, unit):
	case f.givenBy[mask] == "units":
		return fmt.Errorf("%s is masked by default; to use it, add it to units.enable; to keep it off, remove this file or add the unit to units.mask", unit)
	case f.givenBy[mask] == "sealed":
		return fmt.Errorf("a sealed image masks %s, which would lay unverified files over its root", unit)
	}
	return nil
}

// checkNotReplaced refuses a file in whose place a later, built-in layer puts something else.
func (f finished) checkNotReplaced(e *tree.Entry) error {
	final := f.view.Lstat(e.Path)
	by := f.givenBy[final]
	if by != "units" && by != "sealed" || slices.Contains(f.recipe.Units.Mask, unitOf(e.Path)) {
		return nil
	}
	// Enabling a unit makes its links again.
	if e.Type == tree.Symlink && final.Type == tree.Symlink && path.Base(e.Target) == path.Base(final.Target) {
		return nil
	}
	return fmt.Errorf("%s would be replaced by the built-in layer %q; give the file another name", e.Path, by)
}

// checkNotOverridden refuses a unit file when nodebake has its own in a folder that systemd reads first.
func (f finished) checkNotOverridden(e *tree.Entry) error {
	dirs := unitDirs()
	for _, dir := range dirs[:max(0, slices.Index(dirs, path.Dir(e.Path)))] {
		first := f.view.Lstat(path.Join(dir, path.Base(e.Path)))
		if first != nil && first.Type == tree.File && !slices.Contains([]string{"files", "run", "provision"}, f.givenBy[first]) {
			return fmt.Errorf("%s would have no effect, because systemd reads %s in its place; write to that path, or leave it out with exclude", e.Path, first.Path)
		}
	}
	return nil
}
