package agent

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	mounterRun = runDir + "/mounter"
	// mounterNFS outlives a boot: rpc.statd notes there whom to tell that its locks are gone.
	mounterNFS = paths.StateDir + "/mounter/nfs"
)

// prepareMounter makes the mounter's root fit to run mount in. It writes
// nothing there, since /usr may be read-only.
func (a *agent) prepareMounter(context.Context) error {
	if !a.baked("mounter") {
		return nil
	}
	for _, dir := range []string{kubeletDir, mounterRun + "/run/rpcbind", mounterRun + "/tmp", mounterNFS + "/sm", mounterNFS + "/sm.bak"} {
		if err := a.Host.MkdirAll(dir); err != nil {
			return err
		}
	}
	// A copy, and only one per boot: a bind mount stays with the file it was made from.
	if resolvConf := mounterRun + "/resolv.conf"; !a.Host.Exists(resolvConf) {
		if err := a.Host.WriteFile(resolvConf, []byte(a.Host.Text(hostResolvConf)+"\n"), 0o644); err != nil {
			return err
		}
	}
	for _, m := range mounterMounts(paths.MounterRoot) {
		if err := a.Host.Mount(m); err != nil {
			return fault.New(fault.Mount, "prepare the mounter: %w", err).WithHint("check the image with \"nodebake verify\"")
		}
	}
	return nil
}

func mounterMounts(root string) []host.Mount {
	return []host.Mount{
		// systemd makes every mount shared, so this one becomes a peer of the mount
		// that holds kubelet's folder, and a volume comes and goes at both paths.
		// Binding the folder on itself first would only double each volume's entries.
		{Source: kubeletDir, Target: root + kubeletDir, Shared: true},
		{Source: "proc", Target: root + "/proc", Type: "proc"},
		{Source: "/dev", Target: root + "/dev", ReadOnly: true},
		// Not the host's /run: seeing systemd there, mount.nfs would ask it for rpc.statd.
		{Source: mounterRun + "/run", Target: root + "/run"},
		{Source: mounterRun + "/tmp", Target: root + "/tmp"},
		{Source: mounterNFS, Target: root + "/var/lib/nfs"},
		{Source: mounterRun + "/resolv.conf", Target: root + "/etc/resolv.conf", ReadOnly: true},
	}
}
