package lock

import (
	"slices"

	"github.com/nodebake/nodebake/manifests"
)

// Fixes lists the IDs of the advisories that affect a pin and have a fix.
type Fixes func(manifests.LockedPackage) []string

// affected returns the names of the pins that have a fix to gain.
func (f Fixes) affected(pins []manifests.LockedPackage) (names []string) {
	for _, p := range pins {
		if f != nil && len(f(p)) > 0 {
			names = append(names, p.Name)
		}
	}
	return names
}

// helped returns those of the named pins for which moving from before to after fixes an advisory. The newest version does not
// if the fix has not reached the mirror, or if it is in a library with which the package has not been built again.
func (f Fixes) helped(names []string, before, after []manifests.LockedPackage) []string {
	named := func(pins []manifests.LockedPackage, name string) int {
		return slices.IndexFunc(pins, func(p manifests.LockedPackage) bool { return p.Name == name })
	}
	// A pin that has gone, as a kernel's does, lives on in those that are new.
	added := slices.DeleteFunc(slices.Clone(after), func(p manifests.LockedPackage) bool { return named(before, p.Name) >= 0 })
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		successors := added
		if i := named(after, name); i >= 0 {
			successors = after[i : i+1]
		}
		left := map[string]bool{}
		for _, p := range successors {
			for _, id := range f(p) {
				left[id] = true
			}
		}
		return !slices.ContainsFunc(f(before[named(before, name)]), func(id string) bool { return !left[id] })
	})
}
