package layers

import (
	"context"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

// packageSet is what one root file system is to hold.
type packageSet struct {
	// part is its name in "lock --update".
	part   string
	system system
	// named are the recipe's packages, each NAME or NAME=VERSION, sorted.
	named []string
	debs  []*apt.Deb
	// kernel names the kernel's package and that of its headers. No relation ties their versions,
	// but a module that is built with another kernel's headers does not load.
	kernel []string
	// digest is the lock's digest of a recipe with such packages.
	digest func(named []string) string
}

// builtIn returns the system's packages that the recipe does not bring itself.
func (s packageSet) builtIn() []string {
	own := apt.Names(s.named)
	for _, d := range s.debs {
		own = append(own, d.Package)
	}
	return except(s.system.packages, own)
}

func except(all, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(unwanted, s) })
}

// lockBase pins the base system's packages.
func (k *locker) lockBase(ctx context.Context) error {
	debs, err := k.debFiles(ctx)
	if err != nil {
		return err
	}
	set := packageSet{part: "base", system: k.baseSystem()}
	set.named = slices.Concat(slices.DeleteFunc(slices.Clone(k.recipe.Base.Packages), isDebFile), []string{k.recipe.Base.Kernel}, k.featurePackages())
	slices.Sort(set.named)
	kernel, _, _ := strings.Cut(k.recipe.Base.Kernel, "=")
	set.kernel = []string{kernel, strings.Replace(kernel, "linux-image-", "linux-headers-", 1)}
	// Of a .deb file only the control fields count: a new build of it with the same needs moves no pin.
	var controls []apt.Control
	for _, d := range debs {
		set.debs, controls = append(set.debs, d.Deb), append(controls, d.Control)
		controls[len(controls)-1].Version = ""
	}
	rt, sources := k.lock.Runtime, k.sourcesDigest()
	fromDistro := []bool{rt.Containerd == manifests.VersionDistro, rt.Runc == manifests.VersionDistro, rt.CNI == manifests.VersionDistro}
	set.digest = func(named []string) string { return cache.Key(sources, named, controls, fromDistro) }
	k.lock.Base, err = k.lockPackages(ctx, k.old.Base, set)
	return err
}

// lockPackages keeps the old pins of one system if they answer the same recipe, and else has apt change as few as it can.
func (k *locker) lockPackages(ctx context.Context, old manifests.LockedPackages, set packageSet) (manifests.LockedPackages, error) {
	req := apt.Request{
		Packages: slices.Concat(set.named, set.builtIn()), Debs: set.debs, Status: set.system.status(), UpdateAll: k.asked(set.part),
	}
	var pinned []string
	for _, p := range old.Packages {
		pinned = append(pinned, p.Name)
		if k.asked(p.Name) || p.Name == cniPackage && k.asked("cni") {
			req.Update = append(req.Update, p.Name)
		}
	}
	digest := set.digest(set.named)
	keep, err := k.keeps(old.Recipe == digest, set.part, set.part)
	if err != nil {
		return old, err
	}
	lacking := except(set.builtIn(), pinned)
	if keep && len(req.Update) == 0 && (len(lacking) == 0 || k.refresh.Frozen || k.offline) {
		for _, name := range lacking {
			k.lacking = append(k.lacking, name+" ("+set.part+")")
		}
		return old, nil
	}
	sources := listsOf(k.aptConf.Sources(ctx))
	req.Pins, req.Listed = sortPins(old, sources)
	req.Removed = except(requestedBefore(old, set), apt.Names(req.Packages))
	packages, err := k.apt.Resolve(ctx, req)
	if err == nil && len(old.Packages) > 0 && inStep(old.Packages, set.kernel) && !inStep(packages, set.kernel) {
		req.Update = append(req.Update, set.kernel...)
		packages, err = k.apt.Resolve(ctx, req)
	}
	if err != nil {
		return old, k.locateUnknown(set.part, err)
	}
	locked := manifests.LockedPackages{Recipe: digest, Requested: slices.Compact(slices.Sorted(slices.Values(apt.Names(set.named)))), Packages: packages}
	for _, p := range packages {
		k.asked(p.Name) // a package may be named as it is added
		locked.Sources = append(locked.Sources, sources[p.Repository]...)
	}
	if old.Recipe == digest && slices.Equal(packages, old.Packages) {
		return old, nil
	}
	locked.Sources = slices.Compact(slices.Sorted(slices.Values(locked.Sources)))
	return locked, nil
}

// inStep reports whether those of the named packages that are pinned have one version.
func inStep(pins []manifests.LockedPackage, names []string) bool {
	versions := map[string]bool{}
	for _, p := range pins {
		if slices.Contains(names, p.Name) {
			versions[p.Version] = true
		}
	}
	return len(versions) <= 1
}

// listsOf returns each repository's entries for LockedPackages.Sources.
func listsOf(sources []apt.Source) map[string][]string {
	lists := map[string][]string{}
	for _, s := range sources {
		for _, suite := range s.Suites {
			if len(s.Components) == 0 {
				lists[s.Name] = append(lists[s.Name], s.Name+" "+suite)
			}
			for _, component := range s.Components {
				lists[s.Name] = append(lists[s.Name], s.Name+" "+suite+" "+component)
			}
		}
	}
	return lists
}

// sortPins sets apart the pins that may be from a repository, suite or component that has left the recipe.
func sortPins(old manifests.LockedPackages, sources map[string][]string) (pins, ifListed []manifests.LockedPackage) {
	narrowed := map[string]bool{}
	for _, list := range old.Sources {
		repository, _, _ := strings.Cut(list, " ")
		narrowed[repository] = narrowed[repository] || !slices.Contains(sources[repository], list)
	}
	for _, p := range old.Packages {
		if sources[p.Repository] == nil || narrowed[p.Repository] {
			ifListed = append(ifListed, p)
		} else {
			pins = append(pins, p)
		}
	}
	return pins, ifListed
}

// requestedBefore returns the packages that the recipe named when old was written. A lock of
// release 0.1.0 does not list them, but its digest shows which one has been taken out since.
func requestedBefore(old manifests.LockedPackages, set packageSet) []string {
	if old.Requested != nil || old.Recipe == set.digest(set.named) {
		return old.Requested
	}
	for _, p := range old.Packages {
		for _, spec := range []string{p.Name, p.Name + "=" + p.Version} {
			if set.digest(slices.Sorted(slices.Values(append(slices.Clone(set.named), spec)))) == old.Recipe {
				return []string{p.Name}
			}
		}
	}
	return nil
}
