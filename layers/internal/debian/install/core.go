package install

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

const ldconfig = "/usr/sbin/ldconfig"

// ldconfigStub puts off the cache of libraries until the core is complete. ldconfig reads every library, so none would be replaceable.
// Scripts call it with no arguments, or with "-r /".
var ldconfigStub = stub(ldconfig, "", "-r /")

// core is the installed system without its kernel.
type core struct {
	root *tree.Tree
	// updates are the packages of which root has another version. With them installed, it is what a new install would give.
	updates []*apt.Deb
}

// coreRecord is the note of a core's tree. It has a row for each package, by name.
type coreRecord map[string]corePackage

type corePackage struct {
	Digest string
	// Shape is set if the package is replaceable: it has no scripts or conffiles, and no script read or changed its files.
	// Another version of the same shape would then have made no difference to any script.
	Shape string
}

// installCore returns the cached core, or the last one with the same packages if it differs only in replaceable ones. Otherwise it runs dpkg.
func (in *Installer) installCore(ctx context.Context, seed *tree.Tree, s stages) (core, error) {
	debs := packagesOf(s.core())
	var names [][]string
	for _, w := range s.core() {
		var inWave []string
		for _, d := range w.debs {
			inWave = append(inWave, d.Package+":"+d.Architecture)
		}
		names = append(names, inWave)
	}
	family := cache.Key("core", CacheVersion, tree.Digest(seed), names)
	if last, err := in.lastCore(ctx, family, debs); !errors.Is(err, errNoCore) {
		return last, err
	}
	key := cache.Key(family, digestsOf(debs))
	root, _, err := tree.Cached(ctx, in.cache, key, func(out *tree.Builder) error { return in.makeCore(ctx, seed, s, out) })
	if errors.Is(err, errNotIndependent) {
		in.log.Debug("installing the system again, in sequence", "reason", err.Error())
		root, _, err = tree.Cached(ctx, in.cache, key, func(out *tree.Builder) error { return in.makeCore(ctx, seed, s.inSequence(), out) })
	}
	if err != nil {
		return core{}, err
	}
	return core{root: root}, in.cache.WriteNote(cache.Aliases, tree.Name(family), []byte(key))
}

// makeCore installs the essential packages. Then it installs the system on them, and meanwhile the independent packages on a copy.
func (in *Installer) makeCore(ctx context.Context, seed *tree.Tree, s stages, out *tree.Builder) error {
	var accessed []string
	// A cached tree cannot be read until it is complete. These hold only what scripts have written.
	essential, system, independent := tree.NewBuilder(), tree.NewBuilder(), tree.NewBuilder()
	copied := make(chan struct{})
	g, groupCtx := errgroup.WithContext(ctx)
	g.Go(func() error {
		share := func(context.Context, *sandbox.Sandbox) error { close(copied); return nil }
		steps := slices.Concat(in.linkSteps([]wave{s.essential}), []step{ready(contentsTo(essential)), ready(share)}, in.linkSteps(s.system, ldconfigStub))
		return in.runSteps(groupCtx, in.onPackages(s.essential.debs, seed, true), steps, func(ctx context.Context, box *sandbox.Sandbox) (err error) {
			accessed, err = box.Contents(ctx, system)
			return err
		})
	})
	g.Go(func() error {
		select {
		case <-copied:
		case <-groupCtx.Done():
			return context.Cause(groupCtx)
		}
		return in.runSteps(groupCtx, in.onTree(essential.Tree(), true), in.linkSteps(s.independent, ldconfigStub), changesTo(independent))
	})
	if err := g.Wait(); err != nil {
		return err
	}
	if err := mergeChanges(system, essential, independent.Tree()); err != nil {
		return err
	}
	if err := out.Graft(system.Tree()); err != nil {
		return err
	}
	return in.recordCore(ctx, s, accessed, out)
}

var errNoCore = errors.New("no core in the cache will do")

// lastCore returns the core that was last made for a family, if updates can turn it into one of debs.
func (in *Installer) lastCore(ctx context.Context, family string, debs []*apt.Deb) (core, error) {
	key := in.cache.ReadNote(cache.Aliases, tree.Name(family))
	if key == nil {
		return core{}, errNoCore
	}
	root, _, err := tree.Cached(ctx, in.cache, string(key), func(*tree.Builder) error { return errNoCore })
	if err != nil {
		return core{}, err
	}
	var record coreRecord
	if err := json.Unmarshal(root.Note, &record); err != nil {
		return core{}, err
	}
	updates := slices.DeleteFunc(slices.Clone(debs), func(d *apt.Deb) bool { return record[d.Package].Digest == digestOf(d) })
	if slices.ContainsFunc(updates, func(d *apt.Deb) bool { return record[d.Package].Shape == "" || !isPassive(d) }) {
		return core{}, errNoCore
	}
	packages, err := in.unpacker.unpack(ctx, updates)
	if err != nil {
		return core{}, err
	}
	if slices.ContainsFunc(packages, func(p unpacked) bool { return p.shape() != record[p.Package].Shape }) {
		return core{}, errNoCore
	}
	return core{root, updates}, nil
}

// updateSteps install a core's updates.
func (in *Installer) updateSteps(updates []*apt.Deb) []step {
	if len(updates) == 0 {
		return nil
	}
	// One may need, break or conflict with the version of another. apt has checked the end result.
	return in.linkSteps([]wave{{updates, []string{dpkg, "--force-depends", "--force-breaks", "--force-conflicts"}}}, ldconfigStub)
}

// isPassive reports whether installing a package does no more than put its files in place.
func isPassive(d *apt.Deb) bool { return !d.HasScripts && len(d.Conffiles) == 0 }

// recordCore sets the note of a new core.
func (in *Installer) recordCore(ctx context.Context, s stages, accessed []string, root *tree.Builder) error {
	packages, err := in.unpacker.unpack(ctx, packagesOf(s.core()))
	if err != nil {
		return err
	}
	slices.Sort(accessed)
	// An essential package's files are there before dpkg replaces them, and that leaves no sign of who read them.
	record, watched := coreRecord{}, packagesOf(s.system)
	for _, p := range packages {
		row := corePackage{Digest: digestOf(p.Deb)}
		if isPassive(p.Deb) && slices.Contains(watched, p.Deb) && isUntouched(p, root, accessed) {
			row.Shape = p.shape()
		}
		record[p.Package] = row
	}
	root.Note, err = json.Marshal(record)
	return err
}

// isUntouched reports whether root has all of a package's files as they came, and none of them is in the sorted list accessed.
func isUntouched(p unpacked, root *tree.Builder, accessed []string) bool {
	for _, shipped := range p.files().Entries {
		if shipped.Type == tree.Dir {
			continue
		}
		e := root.Find(shipped.Path)
		if !sameFile(e, &shipped) || e.LinkID != 0 {
			return false
		}
		if _, found := slices.BinarySearch(accessed, e.Path); found {
			return false
		}
	}
	return true
}

func digestsOf(debs []*apt.Deb) (digests []string) {
	for _, d := range debs {
		digests = append(digests, digestOf(d))
	}
	return digests
}
