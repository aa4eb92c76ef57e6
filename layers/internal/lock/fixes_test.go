package lock

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/manifests"
)

func TestOnlyAMoveThatFixesSomethingHelps(t *testing.T) {
	// Here a pin's version is the list of advisories that affect it.
	fixes := Fixes(func(p manifests.LockedPackage) []string { return strings.Split(p.Version, "") })
	pins := func(specs string) (all []manifests.LockedPackage) {
		for spec := range strings.FieldsSeq(specs) {
			name, version, _ := strings.Cut(spec, "=")
			all = append(all, manifests.LockedPackage{Name: name, Version: version})
		}
		return all
	}
	before := pins("clean= fixed=A partly=BC lagging=D kernel1=K")
	affected := fixes.affected(before)
	for after, want := range map[string]string{
		"clean= fixed= partly=C lagging=DE kernel2=":   "fixed partly kernel1",
		"clean= fixed=A partly=BC lagging=D kernel2=K": "",
	} {
		if got := fixes.helped(affected, before, pins(after)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %v, want %s", after, got, want)
		}
	}
}

func TestAPinThatCannotMoveHoldsNoOtherBack(t *testing.T) {
	fixes := Fixes(func(p manifests.LockedPackage) []string { return strings.Split(p.Version, "") })
	names := strings.Fields("a b c d e")
	lock := func(moved []string) (set manifests.LockedPackages) {
		for _, name := range names {
			pin := manifests.LockedPackage{Name: name}
			if !slices.Contains(moved, name) {
				pin.Version = "X"
			}
			set.Packages = append(set.Packages, pin)
		}
		return set
	}
	got, blocked, err := fixes.take(lock(nil).Packages, func(moved []string) (manifests.LockedPackages, error) {
		if slices.Contains(moved, "b") || slices.Contains(moved, "e") {
			return manifests.LockedPackages{}, apt.ErrUnresolved
		}
		return lock(moved), nil
	})
	if err != nil || !slices.Equal(got.Packages, lock([]string{"a", "c", "d"}).Packages) || !slices.Equal(blocked, []string{"b", "e"}) {
		t.Errorf("got %v, blocked %v: %v", got.Packages, blocked, err)
	}
}
