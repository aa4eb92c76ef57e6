package lock

import (
	"slices"
	"strings"
	"testing"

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
