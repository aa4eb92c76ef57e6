package debian

import (
	"context"
	"regexp"
	"slices"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

const depmod = "/usr/sbin/depmod"

var (
	// moduleList matches the file that a kernel's package has at the top of its modules.
	moduleList = regexp.MustCompile(`^(?:/usr)?/lib/modules/([\w.+~-]+)/modules\.order$`)
	// depmodInput matches what else depmod reads.
	depmodInput = regexp.MustCompile(`/depmod\.d/|^(/usr)?/lib/modules/`)
)

// moduleIndex is what depmod writes for the kernel's packages. Their scripts would run it after the core, and again with each change to the base.
type moduleIndex struct {
	versions []string
	files    *tree.Tree
}

// stub keeps the scripts from doing the same again.
func (m moduleIndex) stub() tree.Entry { return stub(depmod, m.versions...) }

// indexModules runs the image's depmod on a root that has only what it reads.
func (in *Installer) indexModules(ctx context.Context, s stages) (moduleIndex, error) {
	index := moduleIndex{files: tree.NewBuilder().Tree()}
	// In this order, dpkg's first waves do not wait for the kernel to be unpacked.
	var packages []unpacked
	for _, w := range slices.Concat(s.core(), s.kernel) {
		more, err := in.unpacker.unpack(ctx, w.debs)
		if err != nil {
			return index, err
		}
		packages = append(packages, more...)
	}
	isKmod := func(d *apt.Deb) bool { return d.Package == "kmod" }
	// kmod loads its decompressors only as it needs them, and does not depend on all. dpkg does.
	inputs := apt.Stages(packagesOf(slices.Concat(s.core(), s.kernel)), func(*apt.Deb) bool { return false },
		func(d *apt.Deb) bool { return d.IsEssential() || isKmod(d) })[0]
	for _, p := range packages {
		for _, e := range p.tree.Entries {
			if m := moduleList.FindStringSubmatch(e.Path); m != nil {
				index.versions = append(index.versions, m[1])
			}
			if e.Type != tree.Dir && !slices.Contains(inputs, p.Deb) && depmodInput.MatchString(e.Path) {
				inputs = append(inputs, p.Deb)
			}
		}
	}
	if len(index.versions) == 0 || !slices.ContainsFunc(inputs, isKmod) {
		return moduleIndex{files: index.files}, nil
	}
	var steps []step
	for _, version := range index.versions {
		steps = append(steps, in.programStep(depmod, version))
	}
	var err error
	index.files, _, err = tree.Cached(ctx, in.cache, cache.Key("depmod", CacheVersion, digestsOf(inputs)), func(out *tree.Builder) error {
		root := func(ctx context.Context) (*tree.Tree, error) { return in.bootstrap(ctx, inputs, &tree.Tree{}) }
		return in.runSteps(ctx, in.inMemory(root), steps, changesTo(out))
	})
	return index, err
}
