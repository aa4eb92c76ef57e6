package agent

import (
	"context"
	"io"
	"reflect"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// The values of Options.Target.
const (
	TargetDirect    = "direct"
	TargetCloudInit = "cloud-init"
)

// optionalCommands are those whose failure the steps tolerate.
var optionalCommands = [][]string{
	{"modprobe", "qemu_fw_cfg"},
	{"chronyc", "reload", "sources"},
	{"systemctl", "try-restart", "--no-block", "chrony.service"},
	{"systemctl", "try-restart", "--no-block", "systemd-timesyncd.service"},
	{"systemctl", "start", "--no-block", "nodebake-cleanup.service"},
}

// printCloudConfig is a dry run that keeps every change, and writes them to out as a cloud-config.
func printCloudConfig(ctx context.Context, opts Options, pace pace, all []step) error {
	actual := opts.Host
	if actual.Exists(paths.ProvisionComplete) {
		return fault.New(fault.Usage, "--target cloud-init: this node is provisioned already").WithHint("run it on a machine, or with --root on a folder, that is not")
	}
	var changes []host.Change
	recording := &host.Host{Root: actual.Root, System: actual.System, Plan: io.Discard, Record: func(c host.Change) {
		c.MayFail = slices.ContainsFunc(optionalCommands, func(argv []string) bool { return slices.Equal(argv, c.Command.Argv) })
		changes = append(changes, c)
	}}
	opts.Host = recording

	var steps []step
	for _, s := range all {
		switch inner := s.run; s.name {
		case "report-ready":
			continue
		case "config":
			s.run = func(a *agent, ctx context.Context) error {
				if err := inner(a, ctx); err != nil {
					return err
				}
				return a.checkPrintable()
			}
		case "discovery":
			// It only asks the cluster, and the answers go into the files.
			s.run = func(a *agent, ctx context.Context) error {
				a.Host = &host.Host{Root: actual.Root, System: actual.System}
				defer func() { a.Host = recording }()
				return inner(a, ctx)
			}
		case "mounter", "complete":
			s.live = false
		}
		steps = append(steps, s)
	}
	if err := run(ctx, opts, pace, steps); err != nil {
		return err
	}
	_, err := opts.Output.Write(cloudconfig.Format(changes, paths.ProvisionComplete))
	return err
}

// checkPrintable refuses the steps that decide what to do from how their own commands turn out.
func (a *agent) checkPrintable() error {
	var reason string
	switch {
	case a.mode != provision:
		reason = "it needs a node config, and " + a.found.Source + " has none"
	case a.config.Role != manifests.RoleWorker && !a.standalone():
		reason = "the role " + a.config.Role + " cannot be written as a cloud-config"
	case !reflect.ValueOf(a.config.Storage).IsZero():
		reason = "storage cannot be written as a cloud-config, which would format disks without looking at them"
	case len(a.config.Network.Interfaces) > 0 && len(a.config.Node.IP) == 0:
		reason = "network.interfaces needs node.ip, since the address is not there yet to be found"
	case !a.Host.Running() && len(a.config.Users)+len(a.config.Hooks.BeforeKubelet)+len(a.config.Hooks.AfterKubelet) > 0:
		reason = "with --root, users and hooks cannot be written as a cloud-config"
	default:
		return nil
	}
	return fault.New(fault.Usage, "--target cloud-init: %s", reason).WithHint("use --target direct")
}
