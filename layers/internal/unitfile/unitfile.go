// Package unitfile finds systemd units in a tree, and makes the links that
// "systemctl enable" and "systemctl mask" would, without running anything. See systemd.unit(5).
package unitfile

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	// ConfigDir holds the administrator's units, and the links that enable and mask units.
	ConfigDir = "/etc/systemd/system"
	// VendorDir holds the units of packages.
	VendorDir = "/usr/lib/systemd/system"
)

// Dirs is where systemd looks for units, in order.
var Dirs = []string{ConfigDir, "/usr/local/lib/systemd/system", VendorDir}

// Mask returns the link that masks a unit.
func Mask(name string) tree.Entry { return tree.NewSymlink(path.Join(ConfigDir, name), "/dev/null") }

// IsMask reports whether an entry, which may be nil, is such a link.
func IsMask(e *tree.Entry) bool { return e != nil && e.Target == "/dev/null" }

// InUnitDir reports whether a file is directly in a directory of units, under any prefix, such as /lib.
func InUnitDir(file string) bool { return strings.HasSuffix(path.Dir(file), "/systemd/system") }

// UnitOf returns the unit that a path defines, amends or enables, or "".
func UnitOf(file string) string {
	dir := path.Dir(file)
	switch {
	case slices.Contains(Dirs, dir):
		return path.Base(file)
	case !slices.Contains(Dirs, path.Dir(dir)):
		return ""
	case path.Ext(dir) == ".d":
		return strings.TrimSuffix(path.Base(dir), ".d")
	}
	return path.Base(file)
}

// Installable returns the units among some in-memory files that can be enabled.
func Installable(files []tree.Entry) (names []string) {
	for _, f := range files {
		if InUnitDir(f.Path) && bytes.Contains(f.Data.Bytes, []byte("\n[Install]\n")) {
			names = append(names, path.Base(f.Path))
		}
	}
	return names
}

// Wanted returns the units that a link makes another unit want or require.
func Wanted(view *tree.View) (names []string) {
	for _, dir := range Dirs {
		view.Walk(dir, func(e *tree.Entry) {
			if suffix := path.Ext(path.Dir(e.Path)); suffix == ".wants" || suffix == ".requires" {
				names = append(names, path.Base(e.Path))
			}
		})
	}
	return names
}

// Find returns the file that defines a unit, which for an instance may be its template, or nil.
func Find(view *tree.View, name string) *tree.Entry {
	candidates := []string{name}
	if prefix, _, isInstance := strings.Cut(name, "@"); isInstance {
		candidates = append(candidates, prefix+"@"+path.Ext(name))
	}
	for _, candidate := range candidates {
		for _, dir := range Dirs {
			if e := view.Stat(path.Join(dir, candidate)); e != nil && e.Type == tree.File {
				return e
			}
		}
	}
	return nil
}

// installSection parses the [Install] settings of a unit and its drop-ins.
func installSection(view *tree.View, name string, file *tree.Entry) (map[string][]string, error) {
	files := []*tree.Entry{file}
	for _, dir := range slices.Backward(Dirs) {
		for _, e := range view.ReadDir(path.Join(dir, name+".d")) {
			if e.Type == tree.File && strings.HasSuffix(e.Path, ".conf") {
				files = append(files, e)
			}
		}
	}
	settings := map[string][]string{}
	for _, f := range files {
		text, err := f.ReadAll()
		if err != nil {
			return nil, err
		}
		options, err := unit.DeserializeOptions(bytes.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
		for _, o := range options {
			if o.Section != "Install" {
				continue
			}
			words := strings.Fields(strings.ReplaceAll(o.Value, "\\\n", " "))
			settings[o.Name] = append(settings[o.Name], words...)
			if len(words) == 0 {
				delete(settings, o.Name) // an empty value resets the list
			}
		}
	}
	return settings, nil
}
