package manifests

import (
	"maps"
	"regexp"
	"slices"

	"github.com/nodebake/nodebake/internal/yamldoc"
)

// Feature is a part of an image that is baked but idle. At boot it is switched on or removed.
type Feature struct {
	// When switches the feature on without the node config naming it.
	When Hardware `json:"when,omitzero"`
	// Packages are each NAME or NAME=VERSION.
	Packages []string `json:"packages,omitempty"`
	Files    []File   `json:"files,omitempty"`
	Images   []Image  `json:"images,omitempty"`
	// Modules are kernel modules to load, and Units systemd units to start.
	Modules []string `json:"modules,omitempty"`
	Units   []string `json:"units,omitempty"`
	// Containerd is TOML to merge over containerd's configuration.
	Containerd string `json:"containerd,omitempty"`
}

// Hardware describes what a machine may have.
type Hardware struct {
	// PCIVendor is the id of a PCI device's maker: four hexadecimal digits, such as 10de.
	PCIVendor string `json:"pciVendor,omitempty"`
}

// BakedFeature tells the agent how to switch a feature on, and how to remove it.
type BakedFeature struct {
	Name string   `json:"name"`
	When Hardware `json:"when,omitzero"`
	// Packages are all that it needs and the base does not.
	Packages []string `json:"packages,omitempty"`
	// Files are the paths of its files, without folders.
	Files   []string `json:"files,omitempty"`
	Modules []string `json:"modules,omitempty"`
	// Units are the recipe's, and those that its packages enabled.
	Units      []string `json:"units,omitempty"`
	Containerd string   `json:"containerd,omitempty"`
}

var (
	featureName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)
	pciVendor   = regexp.MustCompile(`^[0-9a-f]{4}$`)
	moduleName  = regexp.MustCompile(`^\w[\w-]*$`)
)

const wantFeatureName = `want a feature's name: up to 63 lower-case letters, digits and "-"`

func (c *nodeChecker) features(names []string) {
	list(&c.checker, "features", names, func(field, name string) string {
		if !featureName.MatchString(name) {
			c.add(field, wantFeatureName)
		}
		return name
	})
}

func (c *recipeChecker) features(features map[string]Feature) {
	for _, name := range slices.Sorted(maps.Keys(features)) {
		f, field := features[name], yamldoc.Key("features", name)
		if !featureName.MatchString(name) {
			c.add(field, wantFeatureName)
		}
		if f.When.PCIVendor != "" && !pciVendor.MatchString(f.When.PCIVendor) {
			c.add(field+".when.pciVendor", `want four hexadecimal digits as "lspci -n" prints them, such as 10de`)
		}
		list(&c.checker, field+".packages", f.Packages, func(field, spec string) string {
			return c.namedPackage(field, spec, "NAME or NAME=VERSION")
		})
		c.files(field+".files", f.Files)
		list(&c.checker, field+".images", f.Images, c.image)
		list(&c.checker, field+".modules", f.Modules, func(field, module string) string {
			if !moduleName.MatchString(module) {
				c.add(field, "%s is not the name of a kernel module; put its options in a file under /etc/modprobe.d", shown(module))
			}
			return module
		})
		list(&c.checker, field+".units", f.Units, c.unit)
		c.containerdConfig(field+".containerd", f.Containerd)
	}
}
