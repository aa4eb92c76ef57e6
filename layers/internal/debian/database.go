package debian

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/installlog"
	"github.com/nodebake/nodebake/manifests"
)

// The files of dpkg's database.
const (
	StatusPath     = "/var/lib/dpkg/status"
	DiversionsPath = "/var/lib/dpkg/diversions"
	InfoDir        = "/var/lib/dpkg/info"
)

// MD5SumsPath is where dpkg keeps the digests of a package's files.
func MD5SumsPath(name string) string { return InfoDir + "/" + name + ".md5sums" }

// Database reads dpkg's database. A root without one has no packages.
type Database struct {
	View *tree.View
	// Root is the directory that the packages are installed in, or "" for the top of the view.
	Root string
}

// Installed returns the packages that have their files in place.
func (db Database) Installed() ([]apt.Control, error) {
	status, _ := db.View.ReadFile(db.Root + StatusPath)
	all, err := apt.ParseControl(status)
	if err != nil {
		return nil, fmt.Errorf("parse the image's %s: %w", db.Root+StatusPath, err)
	}
	return slices.DeleteFunc(all, func(c apt.Control) bool {
		// In any other state, such as unpacked or with triggers pending, the files are there.
		return strings.HasSuffix(c.Status, " not-installed") || strings.HasSuffix(c.Status, " config-files")
	}), nil
}

// Packages describes the installed packages for a manifest. Those that are still as locked get their file's digest.
func (db Database) Packages(locked manifests.LockedPackages) ([]manifests.Package, error) {
	installed, err := db.Installed()
	if err != nil {
		return nil, err
	}
	var packages []manifests.Package
	for _, c := range installed {
		p := Describe(c)
		i := slices.IndexFunc(locked.Packages, func(pin manifests.LockedPackage) bool {
			return pin.Name == p.Name && pin.Version == p.Version && pin.Arch == p.Arch
		})
		if i >= 0 {
			p.SHA256 = locked.Packages[i].SHA256
		}
		packages = append(packages, p)
	}
	return packages, nil
}

// Describe returns a package as a manifest lists it, without a digest.
func Describe(c apt.Control) manifests.Package {
	return installlog.WithBuiltUsing(installlog.Package(c.Package, c.Version, c.Architecture, c.Source), c.BuiltUsing, c.StaticBuiltUsing)
}

// Files returns the paths that were in the archives of some packages, as those spell them.
func (db Database) Files(ofPackage func(name string) bool) ([]string, error) {
	var files []string
	for _, e := range db.View.ReadDir(db.Root + InfoDir) {
		qualified, isList := strings.CutSuffix(path.Base(e.Path), ".list")
		name, _, _ := strings.Cut(qualified, ":")
		if !isList || !ofPackage(name) {
			continue
		}
		list, err := db.View.ReadFile(e.Path)
		if err != nil {
			return nil, err
		}
		files = append(files, strings.Split(string(list), "\n")...)
	}
	return files, nil
}

// Checksum is the MD5 of a file as its package shipped it.
type Checksum struct{ Path, MD5 string }

// Checksums returns those of a package's files.
func (db Database) Checksums(name, arch string) (sums []Checksum) {
	for _, qualified := range []string{name, name + ":" + arch} {
		text, _ := db.View.ReadFile(db.Root + MD5SumsPath(qualified)) // dpkg uses one of the two names
		for line := range strings.Lines(string(text)) {
			sum, file, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "  ")
			sums = append(sums, Checksum{path.Join("/", file), sum})
		}
	}
	return sums
}

// Diversion moves a file of every package but its owner; see dpkg-divert(1).
type Diversion struct{ To, Owner string }

// Diversions returns the diversions by their original paths.
func (db Database) Diversions() map[string]Diversion {
	text, _ := db.View.ReadFile(db.Root + DiversionsPath) // the mounter's root has none
	return ParseDiversions(text)
}

// ParseDiversions reads the text of dpkg's list of diversions.
func ParseDiversions(text []byte) map[string]Diversion {
	diversions := map[string]Diversion{}
	for lines := strings.Split(string(text), "\n"); len(lines) >= 3; lines = lines[3:] {
		diversions[lines[0]] = Diversion{To: lines[1], Owner: lines[2]}
	}
	return diversions
}

// OnlyNeededBy returns, for each group of specs, the installed packages that are there only because of such groups.
// A package is not among them if it is essential, if no group needs it (as when a script installed it),
// or if such a package or one in kept needs it.
func (db Database) OnlyNeededBy(groups map[string][]string, kept []string) (map[string][]string, error) {
	installed, err := db.Installed()
	if err != nil {
		return nil, err
	}
	needs := map[string][]string{}
	var optional []string
	for name, specs := range groups {
		needs[name] = apt.Needed(installed, specs)
		optional = append(optional, needs[name]...)
	}
	kept = slices.Clone(kept)
	for _, c := range installed {
		if c.IsEssential() || !slices.Contains(optional, c.Package) {
			kept = append(kept, c.Package)
		}
	}
	kept = apt.Needed(installed, kept)
	for name := range needs {
		needs[name] = except(needs[name], kept)
	}
	return needs, nil
}
