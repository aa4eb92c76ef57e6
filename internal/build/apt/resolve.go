package apt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// patternOnly keeps apt from reading an unknown name as a regular expression.
	patternOnly = "APT::Cmd::Pattern-Only=true"
	// requestPackage is made up to depend on all that must stay. apt names it when that cannot be.
	requestPackage = "nodebake-recipe"
)

// Request is a set of packages to install on an empty system.
type Request struct {
	// Packages are NAME or NAME=VERSION. The essential packages are always added.
	Packages []string
	// Debs are local files. They are left out of the result, but what they need is in it.
	Debs []*Deb
	// Status is dpkg's status file before the install.
	Status []byte

	// Pins are an earlier result. Each stays, also if its repository no longer lists it,
	// unless the request needs another version of it or nothing needs it.
	Pins []manifests.LockedPackage
	// Listed are pins that stay only if a repository lists their file, and then are that repository's.
	Listed []manifests.LockedPackage
	// Update names the pins to move to their newest version, and UpdateAll moves all that no version in Packages holds.
	Update    []string
	UpdateAll bool
	// Removed names the packages that the earlier request had, and this one has not.
	Removed []string
}

// others are the packages that the system has besides its pins.
func (r Request) others() []Control {
	others := ParseControl(r.Status)
	for _, d := range r.Debs {
		others = append(others, d.Control)
	}
	return others
}

// UnknownError reports a requested package, or version, that no repository has.
type UnknownError struct {
	Package string // as it was requested
	// Versions are the ones that do exist.
	Versions []string
}

func (e *UnknownError) Error() string {
	if name, version, ok := strings.Cut(e.Package, "="); ok && len(e.Versions) > 0 {
		return fmt.Sprintf("package %s has no version %s (it has %s)", name, version, strings.Join(e.Versions, ", "))
	}
	return fmt.Sprintf("no repository has the package %s; check its name, base.components and base.repositories", e.Package)
}

// Resolve lets apt choose every package that the request needs. The result is sorted by name.
//
// apt is told that the pins are installed, so it changes as little as it would on a server.
func (c *Client) Resolve(ctx context.Context, req Request) ([]manifests.LockedPackage, error) {
	if err := c.update(ctx); err != nil {
		return nil, err
	}
	pins, args, kept, err := c.plan(ctx, req)
	if err != nil {
		return nil, err
	}
	tied, err := c.tiedVersions(ctx, req.Packages, pins)
	if err != nil {
		return nil, err
	}
	args = slices.DeleteFunc(args, func(spec string) bool { return !hasVersion(spec) && slices.Contains(Names(tied), spec) })
	if err := c.install(ctx, req, pins, append(args, tied...), kept); err != nil {
		return nil, err
	}
	// A pin may have relied on a package that has gone, such as a .deb file that left the recipe.
	if unmet := pins.unmet(req.others()); len(req.Pins)+len(req.Listed) > 0 && len(unmet) > 0 {
		if err := c.install(ctx, req, pins, nil, append(asRelations(req.Packages), unmet...)); err != nil {
			return nil, err
		}
	}
	return pins.result(c.log()), nil
}

// plan returns the pins to start from, what to ask apt for, and the relations that the pins meet and must go on meeting.
func (c *Client) plan(ctx context.Context, req Request) (pins pinSet, args, kept []string, err error) {
	old := slices.Concat(req.Pins, req.Listed)
	if len(old) == 0 || req.UpdateAll && !slices.ContainsFunc(req.Packages, hasVersion) {
		return pinSet{}, append([]string{"?essential"}, req.Packages...), nil, nil
	}
	x, err := c.lookUp(ctx, slices.Concat(names(old), Names(req.Packages)))
	if err != nil {
		return nil, nil, nil, err
	}
	old = slices.DeleteFunc(old, func(p manifests.LockedPackage) bool {
		_, listed := x.bySHA256[p.SHA256]
		return !listed && slices.Contains(req.Listed, p) || p.Arch != "all" && p.Arch != c.config.Arch
	})
	if req.UpdateAll {
		pins, err = c.heldPins(ctx, old, req.Packages, x)
		return pins, append([]string{"?essential"}, req.Packages...), nil, err
	}
	moving := movingTo(req, old, x)
	for _, p := range req.Listed {
		moving[p.Name] = cmp.Or(moving[p.Name], p.Version)
	}
	if pins, err = c.readPins(ctx, slices.DeleteFunc(slices.Clone(old), func(p manifests.LockedPackage) bool { return moving[p.Name] != "" }), x); err != nil {
		return nil, nil, nil, err
	}
	for _, p := range old {
		if version := moving[p.Name]; version != "" {
			pins[p.Name] = standIn(p, x.candidates[p.Name])
			args = append(args, p.Name+"="+version)
		}
	}
	pins.release(req.Removed, req.others())
	present := graphOf(pins.controls())
	for _, spec := range req.Packages {
		name, _, _ := strings.Cut(spec, "=")
		_, isPinned := pins[name]
		_, isReal := x.candidates[name]
		if !hasVersion(spec) && (isPinned || !isReal && len(present[name]) > 0) {
			kept = append(kept, name)
		} else {
			args = append(args, spec)
		}
	}
	if len(old) < len(req.Pins)+len(req.Listed) {
		args = append(args, "?and(?essential,?not(?installed))")
	}
	return pins, args, kept, nil
}

// movingTo returns the version that each pin is asked to move to.
func movingTo(req Request, old []manifests.LockedPackage, x index) map[string]string {
	moving := map[string]string{}
	for _, name := range req.Update {
		moving[name] = x.candidates[name].Version
	}
	for _, spec := range req.Packages {
		name, version, pinned := strings.Cut(spec, "=")
		if !pinned {
			continue
		}
		moving[name] = version
		if slices.ContainsFunc(old, func(p manifests.LockedPackage) bool { return p.Name == name && p.Version == version }) {
			delete(moving, name)
		}
	}
	return moving
}

// install runs "apt-get install" on paper, and applies what it would do to pins. The result meets the relations in needs.
func (c *Client) install(ctx context.Context, req Request, pins pinSet, args, needs []string) error {
	out, err := c.simulate(ctx, req, pins, args, needs)
	if err != nil {
		return err
	}
	added, err := c.parseURIs(out, req.Debs)
	if err != nil {
		return err
	}
	controls, err := c.show(ctx, "--all-versions", names(added))
	if err != nil {
		return err
	}
	if m := removedPackages.FindStringSubmatch(out); m != nil {
		for name := range strings.FieldsSeq(m[1]) {
			if slices.Contains(Names(req.Packages), name) {
				return fmt.Errorf("resolve packages: %s is needed, and conflicts with a package that the recipe adds or updates", name)
			}
			delete(pins, name)
		}
	}
	for _, d := range req.Debs {
		delete(pins, d.Package)
	}
	for _, p := range added {
		i := slices.IndexFunc(controls, func(control Control) bool { return control.SHA256 == p.SHA256 })
		if i < 0 {
			return fmt.Errorf("apt chose %s %s, which its lists do not show", p.Name, p.Version)
		}
		// Another repository may have the same file.
		if old, ok := pins[p.Name]; ok && !old.unread && old.SHA256 == p.SHA256 && !slices.Contains(req.Listed, old.LockedPackage) {
			p = old.LockedPackage
		}
		pins[p.Name] = pin{LockedPackage: p, control: controls[i]}
	}
	pins.prune(req.Packages, req.others())
	return nil
}

var removedPackages = regexp.MustCompile(`(?m)^The following packages will be REMOVED:\n((?: .*\n)+)`)

// simulate returns what apt says that it would download and remove.
func (c *Client) simulate(ctx context.Context, req Request, pins pinSet, specs, needs []string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	installed := ParseControl(req.Status)
	if err := os.WriteFile(filepath.Join(c.dir, "status"), slices.Concat(pins.status(installed), req.Status), 0o600); err != nil {
		return "", err
	}
	// Left to itself, apt also upgrades the other packages that are built from the same source.
	args := []string{"install", "--print-uris", "--yes", "--allow-downgrades", "-o", patternOnly, "-o", "APT::Get::Upgrade-By-Source-Package=false"}
	if len(pins) == 0 && len(needs) == 0 {
		args = append(args, "--no-remove")
	} else {
		for _, control := range installed {
			needs = append(needs, control.Package)
		}
		request := Control{Package: requestPackage, Version: "1", Architecture: "all", Depends: strings.Join(needs, ", ")}
		list := filepath.Join(c.dir, "request_Packages") // apt goes by the name's ending
		if err := os.WriteFile(list, append([]byte("Filename: request.deb\nSize: 1\n"), request.stanza()...), 0o600); err != nil {
			return "", err
		}
		args, specs = append(args, "--with-source", list), append(slices.Clone(specs), requestPackage)
	}
	args = append(append(args, "--"), specs...)
	for i, deb := range req.Debs {
		link := filepath.Join(c.dir, fmt.Sprintf("local%d.deb", i))
		_ = os.Remove(link)
		if err := os.Symlink(deb.Path, link); err != nil {
			return "", err
		}
		args = append(args, link)
	}
	out, err := c.run(ctx, "apt-get", args...)
	if err == nil {
		return out, nil
	}
	if unknown := c.unknown(ctx, out, req.Packages); unknown != nil {
		return "", unknown
	}
	return "", fmt.Errorf("resolve packages: %w", err)
}

func hasVersion(spec string) bool { return strings.Contains(spec, "=") }

// Names returns the name in each NAME or NAME=VERSION.
func Names(specs []string) (names []string) {
	for _, spec := range specs {
		name, _, _ := strings.Cut(spec, "=")
		names = append(names, name)
	}
	return names
}

func names(packages []manifests.LockedPackage) (names []string) {
	for _, p := range packages {
		names = append(names, p.Name)
	}
	return names
}

// asRelations writes each NAME or NAME=VERSION as Depends does.
func asRelations(specs []string) (items []string) {
	for _, spec := range specs {
		if name, version, pinned := strings.Cut(spec, "="); pinned {
			spec = fmt.Sprintf("%s (= %s)", name, version)
		}
		items = append(items, spec)
	}
	return items
}

func (c *Client) update(ctx context.Context) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.updated {
		return nil
	}
	if c.fetch.Offline {
		return errors.New("resolving packages needs the network: run \"nodebake lock\" without --offline first")
	}
	if err := c.prepare(ctx); err != nil {
		return err
	}
	const task = "download package lists"
	c.fetch.Progress.Report(progress.Event{Task: task, State: progress.Running})
	defer func() { c.fetch.Progress.Finish(task, err) }()
	if _, err := c.run(ctx, "apt-get", "update"); err != nil {
		return fmt.Errorf("fetch package lists: %w", err)
	}
	c.updated = true
	return nil
}

// unknown returns an UnknownError for each requested package that apt's output says it could not find.
func (c *Client) unknown(ctx context.Context, out string, requested []string) error {
	missing := regexp.MustCompile(`(?m)^E: (?:Unable to locate package (\S+)|Version '.*' for '(.*)' was not found|Package '(.*)' has no installation candidate)`)
	var names []string
	for _, m := range missing.FindAllStringSubmatch(out, -1) {
		names = append(names, m[1]+m[2]+m[3])
	}
	var errs []error
	for _, spec := range requested {
		name, _, _ := strings.Cut(spec, "=")
		if !slices.Contains(names, name) && !slices.Contains(names, spec) {
			continue
		}
		e := &UnknownError{Package: spec}
		table, _ := c.run(ctx, "apt-cache", "-o", patternOnly, "madison", name)
		for line := range strings.Lines(table) {
			if f := strings.Split(line, "|"); len(f) == 3 && !slices.Contains(e.Versions, strings.TrimSpace(f[1])) {
				e.Versions = append(e.Versions, strings.TrimSpace(f[1]))
			}
		}
		errs = append(errs, e)
	}
	return errors.Join(errs...)
}

// parseURIs reads the lines of --print-uris: 'URL' NAME_VERSION_ARCH.deb SIZE SHA256:HEX.
func (c *Client) parseURIs(out string, local []*Deb) ([]manifests.LockedPackage, error) {
	line := regexp.MustCompile(`(?m)^'(.*)' ([^_ ]+)_([^_ ]+)_([^_ ]+)\.deb (\d+) ?(.*)$`)
	var packages []manifests.LockedPackage
	for _, m := range line.FindAllStringSubmatch(out, -1) {
		if m[2] == requestPackage || slices.ContainsFunc(local, func(d *Deb) bool { return d.Package == m[2] }) {
			continue
		}
		location := unescape(PublicURL(m[1]))
		p := manifests.LockedPackage{Name: m[2], Version: unescape(m[3]), Arch: m[4]}
		p.Size, _ = strconv.ParseInt(m[5], 10, 64)
		var ok bool
		if p.SHA256, ok = strings.CutPrefix(m[6], "SHA256:"); !ok {
			return nil, fmt.Errorf("the repository gives no SHA-256 for the package %s", p.Name)
		}
		for _, s := range c.sources {
			// apt writes file:///x as file:/x.
			prefix := strings.Replace(unescape(PublicURL(s.URL)), ":///", ":/", 1) + "/"
			if rest, ok := strings.CutPrefix(location, prefix); ok && (p.Path == "" || len(rest) < len(p.Path)) {
				p.Repository, p.Path = s.Name, rest
			}
		}
		if p.Path == "" {
			return nil, fmt.Errorf("apt chose %s, which is in none of the recipe's repositories", location)
		}
		packages = append(packages, p)
	}
	return packages, nil
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}
