package install

import (
	"bytes"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/installlog"
	"github.com/nodebake/nodebake/manifests"
)

const (
	packagesPart = "packages"
	// lockTries bounds the wait for another apt: half an hour, with the usual pause of half a second.
	lockTries = 3600
)

// dpkgPackage is a stanza of dpkg's database.
type dpkgPackage struct {
	manifests.Package
	state    string
	provides []string
}

func (p dpkgPackage) installed() bool { return p.state == "installed" }

func (p dpkgPackage) unfinished() bool {
	return !slices.Contains([]string{"installed", "not-installed", "config-files"}, p.state)
}

// satisfies takes NAME or NAME=VERSION. What provides a name counts, as Docker's containerd.io does for containerd and runc.
func (p dpkgPackage) satisfies(spec string) bool {
	return p.installed() && (spec == p.Name || spec == p.Name+"="+p.Version || slices.Contains(p.provides, spec))
}

func (in *installer) packages() (all []dpkgPackage) {
	for stanza := range strings.SplitSeq(in.Host.Text("/var/lib/dpkg/status"), "\n\n") {
		fields := map[string]string{}
		for line := range strings.Lines(stanza) {
			name, value, _ := strings.Cut(line, ":")
			fields[name] = strings.TrimSpace(value)
		}
		p := dpkgPackage{Package: installlog.Package(fields["Package"], fields["Version"], fields["Architecture"], fields["Source"])}
		p.Package = installlog.WithBuiltUsing(p.Package, fields["Built-Using"], fields["Static-Built-Using"])
		p.state = fields["Status"][strings.LastIndex(fields["Status"], " ")+1:]
		for item := range strings.SplitSeq(fields["Provides"], ",") {
			name, _, _ := strings.Cut(strings.TrimSpace(item), " ")
			p.provides = append(p.provides, name)
		}
		if p.Name != "" {
			all = append(all, p)
		}
	}
	return all
}

// installPackages adds what is missing, and leaves apt alone if nothing is.
func (in *installer) installPackages(ctx context.Context) error {
	done := in.isDone(packagesPart)
	var debs []string
	err := in.each(bundle.AptMembers, func(rest string) error {
		if done {
			return nil
		}
		return in.place("/" + rest)
	})
	if err == nil {
		err = in.each(bundle.DebMembers, func(rest string) error {
			if done {
				return nil
			}
			debs = append(debs, path.Join(workDir, rest))
			return in.place(debs[len(debs)-1])
		})
	}
	if err != nil {
		return err
	}
	// Even when this part is done: the run may have been killed in a script's apt.
	if err := in.mendPackages(ctx, debs); err != nil || done {
		return err
	}
	present := in.packages()
	wanted := slices.DeleteFunc(slices.Clone(in.index.Packages), func(spec string) bool {
		return slices.ContainsFunc(present, func(p dpkgPackage) bool { return p.satisfies(spec) })
	})
	if wanted = append(wanted, debs...); len(wanted) > 0 {
		in.Log.Info("installing packages", "packages", strings.Join(wanted, " "))
		// --reinstall is for a .deb that was built anew under the same version.
		if err := in.aptInstall(ctx, append([]string{"--reinstall", "--allow-downgrades"}, wanted...)...); err != nil {
			return err
		}
	}
	return in.markDone(ctx, packagesPart)
}

// mendPackages finishes what an interrupted dpkg has left.
func (in *installer) mendPackages(ctx context.Context, debs []string) error {
	unfinished := func() bool { return slices.ContainsFunc(in.packages(), dpkgPackage.unfinished) }
	if !unfinished() && len(in.Host.Names("/var/lib/dpkg/updates")) == 0 {
		return nil
	}
	// It fails if a package's dependencies were not unpacked yet, which only apt can mend.
	if _, err := in.runLocking(ctx, "dpkg", "--force-confdef", "--force-confold", "--configure", "-a"); err == nil && !unfinished() {
		return nil
	}
	// apt does nothing at all while a package is half unpacked and it has no archive of it.
	return in.aptInstall(ctx, append([]string{"--fix-broken", "--reinstall", "--allow-downgrades"}, debs...)...)
}

func (in *installer) aptInstall(ctx context.Context, args ...string) error {
	apt := []string{"apt-get", "--quiet", "--yes", "-o", "Acquire::Retries=3"}
	// A repository that is out of order matters only if it has one of the packages.
	updating, err := in.runLocking(ctx, append(apt, "update")...)
	if f := fault.From(err); err != nil && (ctx.Err() != nil || f.Retryable) {
		return err
	} else if err != nil {
		in.Log.Warn("apt goes on with the lists that it has", "error", err)
	}
	installing, err := in.runLocking(ctx, slices.Concat(apt, []string{
		"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=false",
		"-o", "APT::Keep-Downloaded-Packages=false", "install", "--no-install-recommends", "--no-remove",
	}, args)...)
	switch {
	case err == nil || fault.From(err).Retryable:
		return err
	case strings.Contains(updating+installing, "Failed to fetch"):
		return fault.Retryable(fault.Install, "%w", err).WithHint("apt cannot reach a repository: see \"apt-get update\"")
	}
	return fault.New(fault.Install, "%w", err).WithHint("base.packages must exist, by name and version, in this machine's repositories, and conflict with nothing that it has")
}

func packageEnv() []string {
	// needrestart would restart sshd and whatever else it finds, under the session that runs the install.
	return []string{"DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1", "APT_LISTCHANGES_FRONTEND=none", "UCF_FORCE_CONFFOLD=1"}
}

// runLocking runs apt or dpkg, again while another holds a lock. apt's own time-out covers neither the lists' lock nor dpkg.
func (in *installer) runLocking(ctx context.Context, argv ...string) (output string, err error) {
	locked := regexp.MustCompile(`Could not get lock|locked by another process`)
	for try := 0; ; try++ {
		var out bytes.Buffer
		err = in.Exec(ctx, argv[0], host.Command{Argv: argv, Env: append(packageEnv(), "LC_ALL=C"), Stdout: &out})
		switch {
		case err == nil || !locked.Match(out.Bytes()):
			return out.String(), err
		case try >= lockTries:
			return "", fault.Retryable(fault.Install, "another program keeps apt's lock: %w", err)
		case try == 0:
			in.Log.Info("waiting for apt's lock")
		}
		// The pauses grow, so that the log stays short.
		skip := min(try, 20)
		try += skip
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(in.Pause * time.Duration(1+skip)):
		}
	}
}
