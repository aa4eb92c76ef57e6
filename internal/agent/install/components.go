package install

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const cniPlugins = "cni-plugins"

var (
	// binaryDirs are searched in the order that systemd and containerd use.
	binaryDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"}
	// distroCNIDirs are where distributions put the CNI plugins.
	distroCNIDirs = []string{"/usr/lib/cni", "/usr/libexec/cni"}
)

// minimumVersions has the components that may come from the machine's packages.
var minimumVersions = []struct {
	component, recipeField string
	major, minor           int
	reason                 string
}{
	{"containerd", "containerd.version", 1, 7, "it cannot pin images"},
	{"runc", "runc.version", 1, 0, "it lacks cgroup v2"},
	{cniPlugins, "cni.version", 1, 0, "they cannot read a network of CNI 1.0"},
}

// machineComponent returns the component with a name if it comes from the machine and not from the bundle, or else nil.
func machineComponent(m *manifests.Manifest, name string) *manifests.Component {
	for i, c := range m.Components {
		if c.Name == name && c.SHA256 == "" {
			return &m.Components[i]
		}
	}
	return nil
}

// resolveComponents sets the path and version of each component that comes from the machine, and rejects one that is too old.
func resolveComponents(ctx context.Context, h *host.Host, m *manifests.Manifest) error {
	for _, want := range minimumVersions {
		c := machineComponent(m, want.component)
		if c == nil {
			continue
		}
		if err := resolveComponent(ctx, h, c); err != nil {
			return err
		}
		var major, minor int
		if _, err := fmt.Sscanf(c.Version, "%d.%d", &major, &minor); err == nil && cmp.Or(major-want.major, minor-want.minor) < 0 {
			return fault.New(fault.Unfit, "this machine has %s %s, and a node needs %d.%d or later: %s",
				c.Name, c.Version, want.major, want.minor, want.reason).
				WithHint("set " + want.recipeField + " in the recipe to an upstream release, which the bundle then carries")
		}
	}
	return nil
}

func resolveComponent(ctx context.Context, h *host.Host, c *manifests.Component) error {
	if c.Name == cniPlugins {
		c.Path = findFile(h, "bridge", distroCNIDirs)
		for _, p := range loadPackages(h) {
			if p.satisfies("containernetworking-plugins") {
				c.Version = p.Version[strings.Index(p.Version, ":")+1:] // without the epoch
			}
		}
		return nil
	}
	// Ask the binary and not dpkg, since one in /usr/local may come first. containerd and runc print the version as their third word.
	c.Path = findFile(h, c.Name, binaryDirs)
	out, err := h.System.Run(ctx, c.Path, "--version")
	if words := strings.Fields(out); len(words) > 2 {
		c.Version = strings.TrimPrefix(words[2], "v")
	}
	return err
}

// linkCNIPlugins links the distribution's plugins into the directory where containerd looks, and keeps any that are there.
func linkCNIPlugins(h *host.Host, m *manifests.Manifest) error {
	if machineComponent(m, cniPlugins) == nil {
		return nil
	}
	dir := path.Dir(findFile(h, "bridge", distroCNIDirs))
	for _, plugin := range h.Names(dir) {
		link := path.Join(paths.CNIBinDir, plugin)
		if h.Exists(link) {
			continue
		}
		if err := h.Link(path.Join(dir, plugin), link); err != nil {
			return err
		}
	}
	return nil
}

// findFile returns the path of name in the first directory that has it, or else in the last.
func findFile(h *host.Host, name string, dirs []string) string {
	for _, dir := range dirs {
		if candidate := path.Join(dir, name); h.Exists(candidate) {
			return candidate
		}
	}
	return path.Join(dirs[len(dirs)-1], name)
}
