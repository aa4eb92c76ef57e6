package distro

import (
	"encoding/json"
	"io/fs"
	"path"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/manifests"
)

func set(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(names, func(name string) bool { return name == "" }))))
}

// The recipe's schema is generated from the lists that validation uses.
func TestRecipesAcceptExactlyTheReleasesOfTheTable(t *testing.T) {
	type field struct {
		Enum    []string
		Default string
	}
	var schema struct {
		Properties struct {
			Base struct {
				Properties struct{ Distro, Release field }
			}
		}
	}
	data, err := manifests.Schema("recipe")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	base := schema.Properties.Base.Properties
	var distros, names []string
	for _, r := range Releases {
		distros, names = append(distros, r.Distro), append(names, r.Name)
	}
	if !slices.Equal(set(base.Distro.Enum), set(distros)) || !slices.Equal(set(base.Release.Enum), set(names)) {
		t.Errorf("recipes accept %+v, and the table has %v %v", base, distros, names)
	}
	if r := Default(); base.Distro.Default != r.Distro || base.Release.Default != r.Name {
		t.Errorf("recipes default to %+v, and the table to %s %s", base, r.Distro, r.Name)
	}
}

func TestEveryReleaseHasKeysAndEveryKeyARelease(t *testing.T) {
	var used []string
	for _, r := range Releases {
		if keyring, err := r.Keyring(); err != nil || len(keyring) == 0 {
			t.Errorf("%s has %d bytes of keys: %v", r.Name, len(keyring), err)
		}
		used = append(used, r.KeyFiles...)
	}
	files, _ := fs.Glob(keys, "keys/*")
	for _, file := range files {
		if !slices.Contains(used, path.Base(file)) {
			t.Errorf("no release uses %s", file)
		}
	}
}
