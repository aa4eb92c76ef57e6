// Package agent turns a booted image into a Kubernetes node.
//
// steps is the whole story. Each step has a file, may be run again after the
// agent was killed at any point, and reaches the machine only through host.Host.
package agent

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// runDir holds what the agent makes anew on every boot.
const runDir = "/run/nodebake"

// A mode is a kind of run. A step names those in which it takes part.
type mode int

const (
	// provision is every run until one succeeds.
	provision mode = 1 << iota
	// restore is every run after that: it brings back what a reboot loses.
	restore
	// idle is what provision turns into when there is no node config.
	idle
	// delegated is what provision turns into when the node is described by a cloud-config,
	// whose own commands run kubeadm, or by GCE's kube-env. Later boots restore such a node too.
	delegated
)

type step struct {
	name  string
	modes mode
	// live marks a step that means nothing for a folder.
	live bool
	run  func(*agent, context.Context) error
}

// Options say what to provision, and from what.
type Options struct {
	Host *host.Host
	// Config is the file or URL of the node config. Without it the platform is asked.
	Config string
	// Platform overrides what DMI says, and MetadataURL where its metadata is.
	Platform, MetadataURL string
	// Target, if TargetCloudInit, prints the result to Output as a cloud-config instead of applying it.
	Target string
	Output io.Writer
	// Cache, if set, is a folder in which a downloaded bundle stays.
	Cache string
	// Retries is how often a step is tried again after a passing fault; if negative, for ever.
	Retries int
	// Log receives progress, and Console the faults that are being retried.
	Log     *slog.Logger
	Console io.Writer
}

// pace is how long the agent waits for things. Tests shorten it.
type pace struct {
	// poll is the time between looks at something that is awaited.
	poll time.Duration
	// patience is how long a step waits before it reports a passing fault.
	patience time.Duration
	// backoff is the pause before the first retry. It doubles, up to patience.
	backoff time.Duration
}

// agent is one run: its options, and what the steps have learnt for those after them.
type agent struct {
	Options
	pace pace
	mode mode

	manifest *manifests.Manifest
	platform platform.Platform
	// found is the user data as the platform or --config gave it, and facts what else the platform knows.
	found platform.UserData
	facts platform.InstanceMetadata
	// userData is what config was parsed from. Both are nil in idle mode.
	userData []byte
	config   *manifests.NodeConfig
	identity identity
	network  network
	families familyState
	// healthURL is kubelet's health check, or "" if it is switched off.
	healthURL string
	// kubeletRestarts is how often systemd had restarted kubelet at the last look.
	kubeletRestarts int

	input    inputState
	cluster  clusterState
	features featureState

	record
}

// Run provisions the node or, once that has succeeded, restores its per-boot
// state. If a step fails, the error is a *status.Failure and holds no secret.
func Run(ctx context.Context, opts Options) error {
	run := run
	if opts.Target == TargetCloudInit {
		run = printCloudConfig
	}
	return run(ctx, opts, usualPace(), steps())
}

func usualPace() pace {
	return pace{poll: 100 * time.Millisecond, patience: 20 * time.Second, backoff: 500 * time.Millisecond}
}

func lock(h *host.Host) (unlock func(), err error) {
	unlock, err = h.Lock(runDir + "/agent.lock")
	if errors.Is(err, host.ErrLocked) {
		return nil, fault.New(fault.Other, "another run of the agent is under way").
			WithHint("watch it with \"nodebake-agent status\", or end it with \"systemctl stop nodebake-agent\"")
	}
	if err != nil {
		return nil, fault.New(fault.Other, "take the agent's lock: %w", err).WithHint("run the agent as root")
	}
	return unlock, nil
}

func run(ctx context.Context, opts Options, pace pace, steps []step) error {
	unlock, err := lock(opts.Host)
	if err != nil {
		return err
	}
	defer unlock()

	a := &agent{Options: opts, pace: pace, mode: provision}
	if a.Host.Exists(paths.ProvisionComplete) {
		a.mode = restore
	}
	a.begin()
	for _, s := range steps {
		if s.modes&a.mode == 0 || s.live && !a.Host.Running() {
			continue
		}
		if err := a.runStep(ctx, s); err != nil {
			return err
		}
	}
	return a.finish()
}
