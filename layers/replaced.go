package layers

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// markReplaced takes the version from each of a manifest's packages and components whose binary the recipe has replaced.
func markReplaced(ctx context.Context, c *cache.Cache, m *manifests.Manifest, s stack, view *tree.View) error {
	v := newInventory(c, s, view)
	if len(v.written) == 0 {
		return nil
	}
	next := m.Components // in the order of the layers
	for _, l := range s {
		for i, own := range l.components {
			if err := v.checkComponent(ctx, &next[i], l, own); err != nil {
				return err
			}
		}
		next = next[len(l.components):]
	}
	return errors.Join(v.checkPackages(ctx, m.Packages, ""), v.checkPackages(ctx, m.MounterPackages, paths.MounterRoot))
}

// inventory holds the merged files against what the layers and packages brought.
type inventory struct {
	cache *cache.Cache
	stack stack
	view  *tree.View
	// written has the base names of the binaries that files, scripts and provisioners wrote. No other needs checking.
	written map[string]bool
}

// binaryPath matches what holds code whatever its mode: commands, libraries, kernels and their modules.
var binaryPath = regexp.MustCompile(`/(s?bin|libexec)/|\.(so|ko|efi|efi\.stub)(\.[^/]*)?$|^/boot/vmlinu`)

func isBinary(e *tree.Entry) bool {
	return !isUnder(e.Path, "/etc") && (e.Type == tree.File && e.Mode&0o111 != 0 || binaryPath.MatchString(e.Path))
}

func newInventory(c *cache.Cache, s stack, view *tree.View) *inventory {
	written := map[string]bool{}
	for _, l := range s.only("files", "run", "provision") {
		for _, t := range l.trees {
			for i := range t.Entries {
				if e := &t.Entries[i]; e.Type == tree.Symlink || e.Type == tree.File && isBinary(e) {
					written[path.Base(e.Path)] = true
				}
			}
		}
	}
	return &inventory{c, s, view, written}
}

// checkPackages takes the packages of dpkg's database under root.
func (v *inventory) checkPackages(ctx context.Context, packages []manifests.Package, root string) error {
	diversions := readDiversions(v.view, root)
	for i, p := range packages {
		replaced, err := v.replacedIn(ctx, root, p.Name, p.Arch, diversions)
		if err != nil {
			return err
		}
		if len(replaced) > 0 {
			packages[i] = manifests.Package{Name: p.Name, Version: manifests.VersionUnknown, Arch: p.Arch, Source: p.Source, Replaced: replaced}
		}
	}
	return nil
}

// diversion moves every package's file but its owner's; see dpkg-divert(1).
type diversion struct{ to, owner string }

func readDiversions(view *tree.View, root string) map[string]diversion {
	text, _ := view.ReadFile(root + "/var/lib/dpkg/diversions") // the mounter's root has none
	diversions := map[string]diversion{}
	for lines := strings.Split(string(text), "\n"); len(lines) >= 3; lines = lines[3:] {
		diversions[lines[0]] = diversion{lines[1], lines[2]}
	}
	return diversions
}

// shippedFile is a line of a package's md5sums.
type shippedFile struct{ path, md5 string }

// suspects returns the files of a package that have the name of one that the recipe wrote.
func (v *inventory) suspects(root, pkg, arch string) (files []shippedFile) {
	for _, name := range []string{pkg, pkg + ":" + arch} {
		text, _ := v.view.ReadFile(root + md5sumsPath(name)) // dpkg uses one of the two names
		for line := range strings.Lines(string(text)) {
			sum, file, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "  ")
			if v.written[path.Base(file)] {
				files = append(files, shippedFile{path.Join("/", file), sum})
			}
		}
	}
	return files
}

func md5sumsPath(name string) string { return "/var/lib/dpkg/info/" + name + ".md5sums" }

// replacedIn returns a package's binaries that are not as it shipped them. dpkg's own digests judge, so an upgrade by a script does not count.
func (v *inventory) replacedIn(ctx context.Context, root, pkg, arch string, diversions map[string]diversion) (replaced []string, err error) {
	for _, f := range v.suspects(root, pkg, arch) {
		if d, diverted := diversions[f.path]; diverted && d.owner != pkg {
			f.path = d.to
		}
		there, content := v.view.Lstat(root+f.path), v.view.Stat(root+f.path)
		if there == nil || !isBinary(there) && (content == nil || !isBinary(content)) {
			continue
		}
		sum, err := v.md5Of(ctx, content)
		if err != nil {
			return nil, err
		}
		if sum != f.md5 {
			replaced = append(replaced, there.Path)
		}
	}
	return replaced, nil
}

// md5Of returns "" for what is no file. The cache keeps the digest of a large one, which would slow every rebuild.
func (v *inventory) md5Of(ctx context.Context, e *tree.Entry) (string, error) {
	if e == nil || e.Type != tree.File {
		return "", nil
	}
	if e.Size < 4<<20 {
		return readMD5(e)
	}
	t, _, err := tree.Cached(ctx, v.cache, cache.Key("md5", e.SHA256), func(out *tree.Builder) error {
		sum, err := readMD5(e)
		out.Note = []byte(sum)
		return err
	})
	if err != nil {
		return "", err
	}
	return string(t.Note), nil
}

func readMD5(e *tree.Entry) (string, error) {
	content, err := e.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	sum := md5.New()
	_, err = io.Copy(sum, content)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// checkComponent makes out describe the binary that a node runs for one of a layer's components.
func (v *inventory) checkComponent(ctx context.Context, out *manifests.Component, l *layer, c component) error {
	if out.SHA256 == "" { // a bundle's install finds it on the machine
		return nil
	}
	out.Path = v.runningPath(c)
	file := v.view.Stat(out.Path)
	out.SHA256 = hex.EncodeToString(file.SHA256[:])
	genuine, err := v.isGenuine(ctx, file, l, c)
	if !genuine {
		out.Version = manifests.VersionUnknown
	}
	return err
}

// isGenuine reports whether file is the one that a component's layer or package brought.
func (v *inventory) isGenuine(ctx context.Context, file *tree.Entry, l *layer, c component) (bool, error) {
	if c.fromPackage == "" {
		return slices.ContainsFunc(l.trees, func(t *tree.Tree) bool {
			return slices.ContainsFunc(t.Entries, func(e tree.Entry) bool { return e.SHA256 == file.SHA256 })
		}), nil
	}
	if !v.written[path.Base(c.path)] {
		return true, nil
	}
	sum, err := v.md5Of(ctx, file)
	return slices.Contains(v.suspects("", c.fromPackage, ""), shippedFile{c.path, sum}), err
}

// runningPath returns a component's path, unless another binary of its name is found first.
func (v *inventory) runningPath(c component) string {
	var dirs []string
	switch c.name {
	case "containerd", "runc":
		dirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"} // systemd's PATH
	case "cni-plugins":
		dirs = []string{paths.CNIBinDir}
	}
	own := v.view.Stat(c.path)
	for _, dir := range dirs {
		p := path.Join(dir, path.Base(c.path))
		found := v.view.Stat(p)
		switch {
		case found == nil || found.Type != tree.File || found.Mode&0o111 == 0:
		case own != nil && own.SHA256 == found.SHA256:
			return c.path
		default:
			return p
		}
	}
	return c.path
}
