package install

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/layers/internal/sysprep"
)

// ExtendBase runs an own base's dpkg on the locked packages and the local ones. It returns trees to merge in order:
// the base, and what changes in it.
func (in *Installer) ExtendBase(ctx context.Context, p plan.Plan, local []debian.LocalDeb) (trees []*tree.Tree, hit bool, err error) {
	defer in.setUnderway()
	in.yieldToTransfers(p.Lock.Base.Packages)
	seed, err := seedOver(p)
	if err != nil {
		return nil, false, err
	}
	locked, digests := p.Lock.Base.Packages, packageDigests(p.Lock.Base.Packages)
	// The base's own sources have the system's packages, whatever those sources are called.
	system := apt.Names(slices.Concat(p.BaseSystem().Packages, []string{p.Recipe.Base.Kernel}, p.OwnPackages()))
	vendors := debian.PackageNames(local)
	for _, pin := range locked {
		if !p.Release.HasArchive(pin.Repository) && !slices.Contains(system, pin.Name) {
			vendors = append(vendors, pin.Name)
		}
	}
	for _, d := range local {
		digests = append(digests, d.Digest)
	}
	leaving := apt.PackageNames(p.From.Leaving)
	key := cache.Key("extend", CacheVersion, tree.Digest(p.From.Tree, seed), digests, system, vendors, leaving, debian.StandInFiles())
	changes, hit, err := in.remote.Tree(ctx, remotecache.Debs, key, func(out *tree.Builder) error {
		debs, err := in.gather(ctx, locked, local)
		if err != nil {
			return err
		}
		s := roles{System: system, Vendors: vendors}.stages(debs)
		waves := slices.Concat(s.core(), s.added, s.vendors)
		if err := in.extend(ctx, []*tree.Tree{p.From.Tree, seed}, leaving, waves, out); err != nil {
			return err
		}
		return sysprep.System(out)
	})
	if err != nil {
		return nil, false, err
	}
	// The seed's stand-ins for host keys are for the install only.
	kept := &tree.Tree{Entries: slices.DeleteFunc(slices.Clone(seed.Entries), func(e tree.Entry) bool { return sysprep.IsIdentity(e.Path) })}
	return []*tree.Tree{p.From.Tree, kept, changes}, hit, nil
}

// extend removes some packages from a system, installs the waves, and adds the changes to out.
func (in *Installer) extend(ctx context.Context, system []*tree.Tree, leaving []string, waves []wave, out *tree.Builder) error {
	view, err := layer.Stack{{Name: layer.Base, Replaces: true, Trees: system}}.View()
	if err != nil {
		return err
	}
	start := func(ctx context.Context, o sandbox.Options) (*sandbox.Sandbox, error) {
		box, err := in.sandboxes.Start(ctx, view.Tree().Entries, o)
		if err != nil || len(leaving) == 0 {
			return box, err
		}
		// What takes their place comes later.
		args := append([]string{dpkg, "--force-depends", "--log=/dev/null", "--purge"}, leaving...)
		if err := debian.Run(ctx, box, "dpkg", sandbox.Command{Args: args, Env: debian.Env()}, in.log); err != nil {
			box.Close()
			return nil, err
		}
		return box, nil
	}

	waves = slices.DeleteFunc(waves, func(w wave) bool { return len(w.debs) == 0 })
	for i, w := range waves {
		// A package may break the version of another that a later wave upgrades. apt has checked the end result.
		waves[i].command = append(slices.Clone(w.command), "--force-breaks")
	}
	return in.runSteps(ctx, start, in.copySteps(waves), changesTo(out))
}

// seedOver is seedTree for an own base. It adds to dpkg's records instead of replacing them.
func seedOver(p plan.Plan) (*tree.Tree, error) {
	seed, err := seedTree(p.BaseSystem())
	if err != nil {
		return nil, err
	}
	base, diverted := p.From.View, debian.Database{View: p.From.View}.Diversions()
	var entries []tree.Entry
	for _, e := range seed.Entries {
		theirs, _ := base.ReadFile(e.Path)
		switch {
		case e.Type == tree.Dir:
			continue
		case e.Path == debian.StatusPath:
			e = tree.NewFile(e.Path, e.Mode, slices.Concat(bytes.TrimRight(theirs, "\n"), []byte("\n\n"), e.Data.Bytes))
		case e.Path == debian.DiversionsPath:
			ours := debian.ParseDiversions(e.Data.Bytes)
			for _, from := range slices.Sorted(maps.Keys(ours)) {
				d := ours[from]
				if _, already := diverted[from]; already {
					continue
				}
				theirs = fmt.Appendf(theirs, "%s\n%s\n%s\n", from, d.To, d.Owner)
				if file := base.Lstat(from); file != nil {
					moved := *file
					moved.Path, moved.LinkID = d.To, 0
					entries = append(entries, moved)
				}
			}
			e = tree.NewFile(e.Path, e.Mode, theirs)
		}
		entries = append(entries, e)
	}
	return layer.TreeOf(entries...)
}
