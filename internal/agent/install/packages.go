package install

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/installlog"
	"github.com/nodebake/nodebake/manifests"
)

const packagesPart = "packages"

// installPackages installs the missing packages and the bundle's own. It does not run apt if there are none.
func installPackages(ctx context.Context, apt apt, files *extractor, p *progress, specs []string) error {
	if p.isDone(packagesPart) {
		if err := errors.Join(files.archive.skip(bundle.AptMembers), files.archive.skip(bundle.DebMembers)); err != nil {
			return err
		}
		// The last run may have been killed while a script was running apt.
		return apt.repair(ctx, nil)
	}
	if _, err := files.extractUnder(bundle.AptMembers, "/"); err != nil {
		return err
	}
	debs, err := files.extractUnder(bundle.DebMembers, workDir)
	if err != nil {
		return err
	}
	if err := apt.repair(ctx, debs); err != nil {
		return err
	}
	if wanted := append(missingPackages(apt.host, specs), debs...); len(wanted) > 0 {
		apt.log.Info("installing packages", "packages", strings.Join(wanted, " "))
		if err := apt.install(ctx, nil, wanted); err != nil {
			return err
		}
	}
	return p.markDone(ctx, packagesPart)
}

func missingPackages(h *host.Host, specs []string) []string {
	present := loadPackages(h)
	return slices.DeleteFunc(slices.Clone(specs), func(spec string) bool {
		return slices.ContainsFunc(present, func(p dpkgPackage) bool { return p.satisfies(spec) })
	})
}

// dpkgPackage is a stanza of dpkg's database.
type dpkgPackage struct {
	manifests.Package
	state    string
	provides []string
}

func (p dpkgPackage) installed() bool { return p.state == "installed" }

func (p dpkgPackage) unfinished() bool {
	return !p.installed() && p.state != "not-installed" && p.state != "config-files"
}

// satisfies takes NAME or NAME=VERSION. Providing a name counts, as Docker's containerd.io does for containerd and runc.
func (p dpkgPackage) satisfies(spec string) bool {
	return p.installed() && (spec == p.Name || spec == p.Name+"="+p.Version || slices.Contains(p.provides, spec))
}

// loadPackages reads dpkg's database. It needs only single-line fields, so the agent links no parser for it.
func loadPackages(h *host.Host) []dpkgPackage {
	var packages []dpkgPackage
	for stanza := range strings.SplitSeq(h.Text("/var/lib/dpkg/status"), "\n\n") {
		if p := parseStanza(stanza); p.Name != "" {
			packages = append(packages, p)
		}
	}
	return packages
}

func parseStanza(stanza string) dpkgPackage {
	fields := map[string]string{}
	for line := range strings.Lines(stanza) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	described := installlog.Package(fields["Package"], fields["Version"], fields["Architecture"], fields["Source"])
	status := fields["Status"] // such as "install ok installed"
	p := dpkgPackage{
		Package: installlog.WithBuiltUsing(described, fields["Built-Using"], fields["Static-Built-Using"]),
		state:   status[strings.LastIndex(status, " ")+1:],
	}
	for item := range strings.SplitSeq(fields["Provides"], ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(item), " ")
		p.provides = append(p.provides, name)
	}
	return p
}
