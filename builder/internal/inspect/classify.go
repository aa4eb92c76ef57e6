package inspect

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	partPackages = "other packages"
	partOther    = "other files"
	partMounter  = "mounter"
	partOverhead = "file system overhead"
)

// partsByPath gives the part of a path and of everything below it. It takes precedence over packages and features.
var partsByPath = map[string]string{
	imagestore.Root:             "container images",
	path.Dir(paths.Mounter):     partMounter,
	paths.KubernetesDir:         "Kubernetes",
	paths.CredentialProviderDir: "Kubernetes",
	paths.CNIBinDir:             "CNI plugins",
	"/usr/lib/cni":              "CNI plugins",
	"/boot":                     "kernel",
	"/usr/lib/modules":          "kernel",
	"/usr/lib/firmware":         "kernel",
	paths.Agent:                 "nodebake-agent",
}

// classifier assigns each path of an image to a part.
type classifier struct {
	root *ext4.FS
	// owners has the part of each path that a package or a feature lists.
	owners map[string]string
	// resolved caches the paths of directories with their symlinks resolved.
	resolved map[string]string
}

func newClassifier(root *ext4.FS, features []manifests.BakedFeature) (*classifier, error) {
	c := &classifier{root: root, owners: map[string]string{}, resolved: map[string]string{}}
	partsByPackage := map[string]string{}
	for _, f := range features {
		part := "feature " + f.Name
		for _, p := range f.Files {
			c.assign(p, part)
		}
		for _, name := range f.Packages {
			partsByPackage[name] = part
		}
	}
	entries, err := root.ReadDir("/var/lib/dpkg/info")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		name, isList := strings.CutSuffix(path.Base(e.Path), ".list")
		if !isList {
			continue
		}
		list, err := root.ReadFile(e.Path)
		if err != nil {
			return nil, err
		}
		name, _, _ = strings.Cut(name, ":") // NAME:ARCH
		for line := range strings.Lines(string(list)) {
			c.assign(strings.TrimSuffix(line, "\n"), cmp.Or(partsByPackage[name], partPackages))
		}
	}
	return c, nil
}

// assign records the part of a path that may lead through symlinks.
// A path that several parts list, such as a shared directory, counts for the packages.
func (c *classifier) assign(p, part string) {
	p = path.Join(c.resolve(path.Dir(p)), path.Base(p))
	if other := c.owners[p]; other != "" && other != part {
		part = partPackages
	}
	c.owners[p] = part
}

func (c *classifier) resolve(dir string) string {
	if resolved, ok := c.resolved[dir]; ok {
		return resolved
	}
	c.resolved[dir] = dir
	if info, err := c.root.Stat(dir); err == nil {
		c.resolved[dir] = info.Path
	}
	return c.resolved[dir]
}

func (c *classifier) partOf(p string) string {
	for above := p; above != ""; above = above[:strings.LastIndexByte(above, '/')] {
		if part := partsByPath[above]; part != "" {
			return part
		}
	}
	dir, name := path.Split(p)
	if strings.HasSuffix(dir, "bin/") && (name == "ctr" || name == "runc" || strings.HasPrefix(name, "containerd")) {
		return "containerd and runc"
	}
	return cmp.Or(c.owners[p], partOther)
}
