// Package agent turns a booted image into a Kubernetes node.
//
// steps is the whole sequence. Each step hands what earlier steps have found to the package for
// the thing that it configures. It may be run again after the agent was killed at any point.
package agent

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"time"

	"github.com/nodebake/nodebake/internal/agent/cloudinit"
	"github.com/nodebake/nodebake/internal/agent/cluster"
	"github.com/nodebake/nodebake/internal/agent/controlplane"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/features"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/image"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/agent/network"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/agent/state"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Options say what to provision, and from what.
type Options struct {
	Host *host.Host
	// Config is the file or URL of the user data. Without it the platform is asked.
	Config string
	// Platform overrides detection, and MetadataURL the address of the metadata service.
	Platform, MetadataURL string
	// Target, if TargetCloudInit, prints the result to Output as a cloud-config instead of applying it.
	Target string
	Output io.Writer
	// Cache, if set, is a directory in which a downloaded bundle is kept.
	Cache string
	// Retries is how often a step is retried after a retryable error. A negative number sets no limit.
	Retries int
	// Log receives progress, and Console the errors that are being retried.
	Log     *slog.Logger
	Console io.Writer
}

// timing is how long the agent waits for things.
type timing struct {
	// poll is for a condition that a step waits for. After its timeout the step returns a retryable error.
	poll retry.Poller
	// backoff is the delay between the attempts at a step.
	backoff retry.Backoff
}

var defaultTiming = timing{
	poll:    retry.Poller{Interval: 100 * time.Millisecond, Timeout: 20 * time.Second},
	backoff: retry.Backoff{Initial: 500 * time.Millisecond, Max: 20 * time.Second},
}

// Run provisions the node or, once that has succeeded, restores its per-boot
// state. If a step fails, the error is a *status.Failure and holds no secret.
func Run(ctx context.Context, opts Options) error {
	if opts.Target == TargetCloudInit {
		return printCloudConfig(ctx, opts, defaultTiming)
	}
	return runSteps(ctx, opts, defaultTiming, steps)
}

func runSteps(ctx context.Context, opts Options, t timing, steps []step) error {
	unlock, err := lock(opts.Host)
	if err != nil {
		return err
	}
	r := newRun(opts, t)
	r.unlock = unlock
	defer func() { r.unlock() }()
	defer r.markBootFinished()

	if state.Provisioned(r.host) {
		r.mode = restore
	}
	if r.mode == restore && opts.Config != "" {
		r.log.Warn("this node is provisioned already, so --config is not read")
	}
	r.status.begin(r.mode == restore)
	policy := retry.Policy{Backoff: t.backoff, Attempts: max(opts.Retries+1, 0)}
	if r.host.DryRun() {
		policy.Attempts = 1
	}
	for _, s := range steps {
		if !r.includes(s) {
			continue
		}
		if err := r.status.runStep(ctx, s.name, policy, func() error { return s.run(r, ctx) }); err != nil {
			return err
		}
	}
	// Once the status says that the run has ended, every change is drift.
	if err := r.awaitBaseline(ctx); err != nil {
		return err
	}
	return r.status.finish(r.mode != idle || r.leftToCloudInit)
}

func (r *run) markBootFinished() {
	if err := cloudinit.MarkFinished(r.host); err != nil {
		r.log.Warn("cannot create cloud-init's boot-finished", "error", err)
	}
}

// withoutLock lets the agent be run again, with --config, while this run only waits. If that happens, this run ends without a trace.
func (r *run) withoutLock(wait func() error) error {
	r.status.pause()
	r.unlock()
	err := wait()
	unlock, lockErr := lock(r.host)
	if lockErr == nil {
		r.unlock = unlock
	}
	if lockErr != nil || !r.status.resume() {
		r.mode = superseded
	}
	return err
}

func lock(h *host.Host) (unlock func(), err error) {
	unlock, err = h.Lock(paths.RunDir + "/agent.lock")
	if errors.Is(err, host.ErrLocked) {
		return nil, fault.New(fault.Other, "another run of the agent is under way").
			WithHint(`watch it with "nodebake-agent status", or end it with "systemctl stop nodebake-agent"`)
	}
	if err != nil {
		return nil, fault.New(fault.Other, "take the agent's lock: %w", err).WithHint("run the agent as root")
	}
	return unlock, nil
}

// run carries what each step finds to the steps after it. It never leaves this package.
type run struct {
	opts Options
	timing
	mode    mode
	host    *host.Host
	log     *runlog.Logger
	status  *recorder
	kubelet *kubelet.Service
	unlock  func()

	// The rest is in the order in which the steps set it.
	image    *image.Image
	platform platform.Platform
	userData platform.UserData
	metadata platform.InstanceMetadata
	// leftToCloudInit says that the image's cloud-init is to act on some of the user data.
	leftToCloudInit bool
	// configInBucket says that some of the user data is where the instance's identity can read it.
	configInBucket bool
	// config is empty until the user data is parsed, and stays so in idle mode.
	config *dialect.Config
	joiner dialect.Joiner
	// document is what config was parsed from, as it is saved, and scrubbed says that this lacks its credentials.
	document  []byte
	scrubbed  bool
	cluster   *cluster.Connection
	identity  state.Identity
	features  features.Selection
	addresses network.Addresses
	// member is nil unless the agent makes the node a member of the control plane.
	member *controlplane.Member
	// discoveredFrom are the addresses with which the step "discovery" ran.
	discoveredFrom []netip.Addr
}

func newRun(opts Options, t timing) *run {
	log := runlog.New(opts.Log, opts.Config, opts.MetadataURL)
	return &run{
		opts: opts, timing: t, mode: provision, host: opts.Host, log: log, config: &dialect.Config{},
		status:  &recorder{host: opts.Host, log: log, console: opts.Console, saveDelay: t.poll.Interval},
		kubelet: &kubelet.Service{Host: opts.Host, Log: log, Poll: t.poll},
	}
}
