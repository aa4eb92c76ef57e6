package debian

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/distro"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// Set is the packages that one root file system is to hold, before they are resolved.
type Set struct {
	system distro.System
	// named are the recipe's packages, each NAME or NAME=VERSION, sorted.
	named []string
	debs  []LocalDeb
	// kernel names the kernel's package, and those that must have the same version.
	kernel []string
	// staying and leaving are the packages of an own base.
	staying, leaving []apt.Control
	// digest returns the lock's digest of a recipe that names some packages and is otherwise this one.
	digest func(named []string) string
}

// BaseSet returns the packages of a node's root file system.
func BaseSet(p plan.Plan, config apt.Config, debs []LocalDeb) Set {
	named := slices.Concat(plan.NamedPackages(p.Recipe), []string{p.Recipe.Base.Kernel}, plan.FeaturePackages(p.Recipe))
	slices.Sort(named)
	// Of a .deb file only the control fields count: a new build of it with the same dependencies moves no pin.
	var controls []apt.Control
	for _, d := range debs {
		control := d.Control
		control.Version = ""
		controls = append(controls, control)
	}
	var fromDistro []bool
	for _, version := range []string{p.Lock.Runtime.Containerd, p.Lock.Runtime.Runc, p.Lock.Runtime.CNI} {
		fromDistro = append(fromDistro, version == manifests.VersionDistro)
	}
	sources := sourcesDigest(config)
	s := Set{system: p.BaseSystem(), named: named, debs: debs, kernel: kernelPackages(p)}
	if p.From != nil {
		s.staying, s.leaving = p.From.Staying, p.From.Leaving
		sources = cache.Key(sources, p.Lock.From.Digest, apt.PackageNames(s.leaving))
	}
	s.digest = func(named []string) string { return cache.Key(sources, named, controls, fromDistro) }
	return s
}

// MounterSet returns the packages of the mounter's root.
func MounterSet(config apt.Config) Set {
	return Set{system: config.Release.Mounter, digest: func([]string) string { return cache.Key(sourcesDigest(config)) }}
}

// sourcesDigest covers what decides which packages can be chosen, but not the mirror that serves them.
func sourcesDigest(c apt.Config) string {
	inputs := []any{c.Release.Name, c.Arch, c.Components, c.Security}
	for _, s := range c.Repositories {
		inputs = append(inputs, s.Name, s.Suites, s.Components, s.Key)
	}
	if c.System != nil {
		for _, s := range c.System.Sources {
			inputs = append(inputs, s.Name, s.Suites, s.Components, s.Keyrings)
		}
		inputs = append(inputs, c.System.Preferences, c.System.DefaultRelease)
	}
	return cache.Key(inputs...)
}

// IsLockedBy reports whether pins were resolved for the same recipe.
func (s Set) IsLockedBy(pins manifests.LockedPackages) bool { return pins.Recipe == s.digest(s.named) }

// Missing returns the built-in packages that pins lack, because an earlier release of nodebake wrote them.
func (s Set) Missing(pins manifests.LockedPackages) []string {
	var pinned []string
	for _, p := range pins.Packages {
		pinned = append(pinned, p.Name)
	}
	return except(s.builtIn(), pinned)
}

// builtIn returns the system's packages that neither the recipe nor its base brings.
func (s Set) builtIn() []string {
	return except(s.system.Packages, slices.Concat(apt.Names(s.named), PackageNames(s.debs), apt.PackageNames(s.staying)))
}

// Unpinned returns the packages of an own base that no pin upgrades. They have no file.
func (s Set) Unpinned(pins []manifests.LockedPackage) (own []manifests.LockedPackage) {
	for _, c := range s.staying {
		if !slices.ContainsFunc(pins, func(p manifests.LockedPackage) bool { return p.Name == c.Package }) {
			own = append(own, c.AsPin())
		}
	}
	return own
}

// Resolve has apt pin the set, changing as few of the old pins as it can.
// The pins that update names, or with updateAll all of them, move to their newest version.
func (s Set) Resolve(ctx context.Context, client *apt.Client, old manifests.LockedPackages, update []string, updateAll bool,
) (manifests.LockedPackages, error) {
	req := apt.Request{
		Packages: slices.Concat(s.named, s.builtIn()), Installed: []apt.Control{Placeholder(s.system)},
		System: s.staying, Leaving: s.leaving, Update: update, UpdateAll: updateAll,
	}
	for _, d := range s.debs {
		req.Debs = append(req.Debs, d.Deb)
	}
	lists := packageLists(client.Config().PublicSources())
	req.Pins, req.Listed = splitPins(old, lists)
	req.Removed = except(s.requestedBefore(old), apt.Names(req.Packages))
	packages, err := client.Resolve(ctx, req)
	if err != nil {
		return old, err
	}
	// The old pins may be those of another base.
	if s.SplitsKernel(old.Packages, packages) || updateAll && s.SplitsKernel(nil, packages) {
		req.Update = slices.Concat(req.Update, s.kernel)
		packages, err = client.Resolve(ctx, req)
		if err != nil {
			return old, err
		}
	}
	if s.IsLockedBy(old) && slices.Equal(packages, old.Packages) {
		return old, nil
	}
	var used []string
	for _, p := range packages {
		used = append(used, lists[p.Repository]...)
	}
	return manifests.LockedPackages{
		Recipe: s.digest(s.named), Requested: sortedSet(apt.Names(s.named)), Sources: sortedSet(used), Packages: packages,
	}, nil
}

// SplitsKernel reports whether a change of pins leaves the kernel's headers at another version than the kernel.
// Either may be an own base's.
func (s Set) SplitsKernel(before, after []manifests.LockedPackage) bool {
	before, after = slices.Concat(before, s.Unpinned(before)), slices.Concat(after, s.Unpinned(after))
	return len(before) > 0 && sameVersion(before, s.kernel) && !sameVersion(after, s.kernel)
}

// sameVersion reports whether those of the named packages that are pinned have one version.
func sameVersion(pins []manifests.LockedPackage, names []string) bool {
	versions := map[string]bool{}
	for _, p := range pins {
		if slices.Contains(names, p.Name) {
			versions[p.Version] = true
		}
	}
	return len(versions) <= 1
}

// packageLists returns each repository's entries for LockedPackages.Sources.
func packageLists(sources []apt.Source) map[string][]string {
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

// splitPins sets apart the pins that may be from a repository, suite or component that has left the recipe.
func splitPins(old manifests.LockedPackages, lists map[string][]string) (pins, ifListed []manifests.LockedPackage) {
	narrowed := map[string]bool{}
	for _, list := range old.Sources {
		repository, _, _ := strings.Cut(list, " ")
		narrowed[repository] = narrowed[repository] || !slices.Contains(lists[repository], list)
	}
	for _, p := range old.Packages {
		if lists[p.Repository] == nil || narrowed[p.Repository] {
			ifListed = append(ifListed, p)
		} else {
			pins = append(pins, p)
		}
	}
	return pins, ifListed
}

// requestedBefore returns the packages that the recipe named when old was written. A lock of
// release 0.1.0 does not list them, but its digest shows which one has been taken out since.
func (s Set) requestedBefore(old manifests.LockedPackages) []string {
	if old.Requested != nil || s.IsLockedBy(old) {
		return old.Requested
	}
	for _, p := range old.Packages {
		for _, spec := range []string{p.Name, p.Name + "=" + p.Version} {
			named := append(slices.Clone(s.named), spec)
			slices.Sort(named)
			if s.digest(named) == old.Recipe {
				return []string{p.Name}
			}
		}
	}
	return nil
}

// LocateError points each unknown package in an error of Resolve at its line in the recipe, and the rest at field.
func LocateError(r *manifests.Recipe, field string, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var located []error
		for _, e := range joined.Unwrap() {
			located = append(located, LocateError(r, field, e))
		}
		return errors.Join(located...)
	}
	if _, ok := errors.AsType[*apt.LeavingError](err); ok {
		return r.Errorf("base.from", "%w; drop that dependency, or to keep cloud-init, name it in base.packages", err)
	}
	if unknown, ok := errors.AsType[*apt.UnknownError](err); ok {
		field = cmp.Or(packageField(r, unknown.Package), field)
	}
	return r.Errorf(field, "%w", err)
}

// packageField returns a field of the recipe that names a package, or "".
func packageField(r *manifests.Recipe, spec string) string {
	for _, name := range slices.Backward(plan.FeatureNames(r)) {
		if i := slices.Index(r.Features[name].Packages, spec); i >= 0 {
			return plan.FeatureField(name, "packages", i)
		}
	}
	if i := slices.Index(r.Base.Packages, spec); i >= 0 {
		return plan.Field("base.packages", i)
	}
	if spec == r.Base.Kernel {
		return "base.kernel"
	}
	return ""
}

// BundlePackages returns what a bundle installs with the machine's own apt, sorted: the recipe's
// named packages, and the built-in ones that the recipe neither pins nor brings as a file.
func BundlePackages(p plan.Plan, debs []LocalDeb) []string {
	named := plan.NamedPackages(p.Recipe)
	builtIn := slices.Concat(p.Release.BundlePackages, p.RuntimePackages())
	return sortedSet(append(except(builtIn, append(apt.Names(named), PackageNames(debs)...)), named...))
}

func except(all, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(unwanted, s) })
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// Placeholder is the one package that a system has before the install. It is empty, and provides what the system does without.
func Placeholder(s distro.System) apt.Control {
	return apt.Control{
		Package: apt.PlaceholderPackage, Version: "1", Architecture: "all",
		Status: "install ok installed", Provides: s.Placeholder,
	}
}
