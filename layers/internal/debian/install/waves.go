package install

import (
	"cmp"
	"slices"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/layers/internal/debian"
)

const dpkg = "/usr/bin/dpkg"

// roles names the packages that decide the stages. Those that it does not name are dependencies, or the recipe's from the distribution.
type roles struct{ System, Independent, Kernel, Vendors []string }

// stages are the waves of an install. The recipe's packages go onto a finished system,
// where their scripts find the tools that they do not depend on.
type stages struct {
	essential wave
	system    []wave
	// independent is the rest of the system. It needs only the essential packages, so it can be installed beside system.
	independent            []wave
	kernel, added, vendors []wave
}

// wave is the packages of one run of dpkg.
type wave struct {
	debs []*apt.Deb
	// command is what comes before dpkg's usual arguments.
	command []string
}

func (r roles) stages(debs []*apt.Deb) stages {
	isVendor := func(d *apt.Deb) bool { return slices.Contains(r.Vendors, d.Package) }
	among := func(names []string) func(*apt.Deb) bool {
		return func(d *apt.Deb) bool { return !isVendor(d) && slices.Contains(names, d.Package) }
	}
	isSystem, isIndependent := among(r.System), among(r.Independent)
	parts := apt.Stages(debs, isVendor, (*apt.Deb).IsEssential, func(d *apt.Deb) bool { return isSystem(d) && !isIndependent(d) },
		isIndependent, among(r.Kernel), func(d *apt.Deb) bool { return !isVendor(d) }, isVendor)
	waves := func(part int, command ...string) (all []wave) {
		for _, group := range apt.Waves(parts[part], slices.Concat(parts[:part]...)) {
			all = append(all, wave{baseFilesFirst(group), command})
		}
		return all
	}
	s := stages{
		// The essential packages have circular dependencies, which their unpacked files already satisfy.
		essential:   wave{baseFilesFirst(parts[0]), []string{dpkg, "--force-depends"}},
		system:      waves(1, dpkg),
		independent: waves(2, dpkg),
		kernel:      waves(3, dpkg),
		added:       waves(4, dpkg),
		vendors:     waves(5, debian.DpkgWithStandIns(dpkg)...),
	}
	if alone := apt.Stages(debs, isVendor, (*apt.Deb).IsEssential, isIndependent)[1]; !slices.Equal(alone, parts[2]) {
		return s.inSequence()
	}
	return s
}

// inSequence returns the stages with the independent packages after the others of the system.
func (s stages) inSequence() stages {
	s.system, s.independent = slices.Concat(s.system, s.independent), nil
	return s
}

// core returns the waves of the system without its kernel.
func (s stages) core() []wave { return slices.Concat([]wave{s.essential}, s.system, s.independent) }

func packagesOf(waves []wave) (debs []*apt.Deb) {
	for _, w := range waves {
		debs = append(debs, w.debs...)
	}
	return debs
}

// install returns the command that installs the wave from some files. Their order is fixed, because it decides the ids of system users.
func (w wave) install(files []string) sandbox.Command {
	args := slices.Concat(w.command, []string{"--force-unsafe-io", "--force-confold", "--log=/dev/null", "--install"}, files)
	// A vendor's scripts may do anything, as a user's may.
	return sandbox.Command{Args: args, Env: debian.Env(), Shortcuts: w.command[0] == dpkg}
}

// baseFilesFirst moves base-files, which holds the links from /bin and /lib into /usr, to the front, and base-passwd after it.
func baseFilesFirst(debs []*apt.Deb) []*apt.Deb {
	priority := func(d *apt.Deb) int { return slices.Index([]string{"base-passwd", "base-files"}, d.Package) }
	return slices.SortedStableFunc(slices.Values(debs), func(a, b *apt.Deb) int { return cmp.Compare(priority(b), priority(a)) })
}
