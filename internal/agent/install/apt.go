package install

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/retry"
)

// lockTimeout is how long to wait for another process to release apt's or dpkg's lock.
const lockTimeout = 30 * time.Minute

var (
	// aptEnv keeps packages from asking questions, and needrestart from restarting sshd under the session that runs the install.
	aptEnv = []string{"DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1", "APT_LISTCHANGES_FRONTEND=none", "UCF_FORCE_CONFFOLD=1"}

	aptGet     = []string{"apt-get", "--quiet", "--yes", "-o", "Acquire::Retries=3"}
	aptInstall = []string{
		"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=false",
		"-o", "APT::Keep-Downloaded-Packages=false", "install", "--no-install-recommends", "--no-remove",
	}
	lockMessage = lazyregexp.New(`Could not get lock|locked by another process`)
)

// apt runs the machine's apt-get and dpkg.
type apt struct {
	host       *host.Host
	exec       ExecFunc
	retryDelay time.Duration
	log        *slog.Logger
}

// repair finishes what an interrupted dpkg has left. debs are the bundle's own packages.
func (a apt) repair(ctx context.Context, debs []string) error {
	unfinished := func() bool { return slices.ContainsFunc(loadPackages(a.host), dpkgPackage.unfinished) }
	if !unfinished() && len(a.host.Names("/var/lib/dpkg/updates")) == 0 {
		return nil
	}
	// This fails if a package's dependencies were not unpacked yet, which only apt can fix.
	if _, err := a.run(ctx, "dpkg", "--force-confdef", "--force-confold", "--configure", "-a"); err == nil && !unfinished() {
		return nil
	}
	// apt refuses to do anything while a package is half unpacked and it has no archive of it.
	return a.install(ctx, []string{"--fix-broken"}, debs)
}

// install updates the lists and installs packages, each NAME, NAME=VERSION or a file.
func (a apt) install(ctx context.Context, options, packages []string) error {
	updateOutput, err := a.run(ctx, slices.Concat(aptGet, []string{"update"})...)
	if err != nil {
		if ctx.Err() != nil || fault.From(err).Retryable {
			return err
		}
		// A broken repository matters only if it has one of the packages.
		a.log.Warn("apt continues with the lists that it has", "error", err)
	}
	// --reinstall is for a .deb that was rebuilt under the same version.
	installOutput, err := a.run(ctx, slices.Concat(aptGet, aptInstall, options, []string{"--reinstall", "--allow-downgrades"}, packages)...)
	if err == nil || fault.From(err).Retryable {
		return err
	}
	if strings.Contains(updateOutput+installOutput, "Failed to fetch") {
		return fault.Retryable(fault.Install, "%w", err).WithHint(`apt cannot reach a repository: see "apt-get update"`)
	}
	return fault.New(fault.Install, "%w", err).
		WithHint("base.packages must exist, by name and version, in this machine's repositories, and conflict with nothing that it has")
}

// run runs apt-get or dpkg and returns its output. It retries while another process
// holds a lock, since apt's own lock timeout covers neither the lists' lock nor dpkg.
func (a apt) run(ctx context.Context, argv ...string) (string, error) {
	var output bytes.Buffer
	locked := func() bool { return lockMessage.Match(output.Bytes()) }
	logOnce := sync.OnceFunc(func() { a.log.Info("waiting for apt's lock") })
	policy := retry.Policy{
		Backoff:   retry.Backoff{Initial: a.retryDelay, Max: 20 * a.retryDelay},
		Timeout:   lockTimeout,
		Retryable: func(error) (time.Duration, bool) { return 0, locked() },
		OnRetry:   func(error, time.Duration) { logOnce() },
	}
	err := policy.Do(ctx, func() error {
		output.Reset()
		return a.exec(ctx, argv[0], host.Command{Argv: argv, Env: slices.Concat(aptEnv, []string{"LC_ALL=C"}), Stdout: &output})
	})
	if err != nil && locked() {
		return "", fault.Retryable(fault.Install, "another process holds apt's lock: %w", err)
	}
	return output.String(), err
}
