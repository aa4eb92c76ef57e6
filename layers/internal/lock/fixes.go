package lock

import (
	"errors"
	"slices"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/manifests"
)

// Fixes lists the IDs of the advisories that affect a pin and have a fix.
type Fixes func(manifests.LockedPackage) []string

// resolver pins a set of packages, with the named ones at their newest version.
type resolver func(names []string) (manifests.LockedPackages, error)

// take moves the pins that gain a fix by it. blocked names those that cannot move.
func (f Fixes) take(old []manifests.LockedPackage, resolve resolver) (pins manifests.LockedPackages, blocked []string, err error) {
	moving := f.affected(old)
	pins, err = resolve(moving)
	if errors.Is(err, apt.ErrUnresolved) && len(moving) > 0 {
		if pins, err = resolve(nil); err != nil {
			return pins, nil, err
		}
		affected := moving
		if moving, err = movable(nil, affected, resolve); err != nil {
			return pins, nil, err
		}
		blocked = slices.DeleteFunc(affected, func(name string) bool { return slices.Contains(moving, name) })
		pins, err = resolve(moving)
	}
	if err != nil {
		return pins, nil, err
	}
	if helped := f.helped(moving, old, pins.Packages); len(helped) < len(moving) {
		pins, err = resolve(helped)
	}
	return pins, blocked, err
}

// movable returns chosen, and as many of the candidates as can move along with those. It bisects, because each try runs apt.
func movable(chosen, candidates []string, resolve resolver) ([]string, error) {
	all := slices.Concat(chosen, candidates)
	if _, err := resolve(all); !errors.Is(err, apt.ErrUnresolved) {
		return all, err
	}
	if len(candidates) == 1 {
		return chosen, nil
	}
	half := len(candidates) / 2
	chosen, err := movable(chosen, candidates[:half], resolve)
	if err != nil {
		return nil, err
	}
	return movable(chosen, candidates[half:], resolve)
}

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
