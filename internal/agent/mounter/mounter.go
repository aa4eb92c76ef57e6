// Package mounter prepares the root file system in which kubelet's mounter runs mount for NFS and CIFS volumes.
package mounter

import (
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	runDir     = paths.RunDir + "/mounter"
	resolvConf = runDir + "/resolv.conf"
	// nfsDir lasts over a reboot: rpc.statd records there which peers to notify of lost locks.
	nfsDir = paths.StateDir + "/mounter/nfs"
	root   = paths.MounterRoot
)

var mounts = []host.Mount{
	// systemd makes every mount shared, so this one becomes a peer of the mount
	// that holds kubelet's directory, and a volume comes and goes at both paths.
	// Binding the directory on itself first would only double each volume's entries.
	{Source: paths.KubeletDir, Target: root + paths.KubeletDir, Shared: true},
	{Source: "proc", Target: root + "/proc", Type: "proc"},
	{Source: "/dev", Target: root + "/dev", ReadOnly: true},
	// Not the host's /run: if mount.nfs saw systemd there, it would ask it for rpc.statd.
	{Source: runDir + "/run", Target: root + "/run"},
	{Source: runDir + "/tmp", Target: root + "/tmp"},
	{Source: nfsDir, Target: root + "/var/lib/nfs"},
	{Source: resolvConf, Target: root + "/etc/resolv.conf", ReadOnly: true},
}

// Prepare mounts what the mounter needs into its root. It writes nothing there, since /usr may be read-only.
func Prepare(h *host.Host) error {
	for _, dir := range []string{paths.KubeletDir, runDir + "/run/rpcbind", runDir + "/tmp", nfsDir + "/sm", nfsDir + "/sm.bak"} {
		if err := h.MkdirAll(dir); err != nil {
			return err
		}
	}
	// A copy, and only one per boot: a bind mount stays with the file that it was made from.
	if !h.Exists(resolvConf) {
		if err := h.WriteFile(resolvConf, []byte(h.Text("/etc/resolv.conf")+"\n"), 0o644); err != nil {
			return err
		}
	}
	for _, m := range mounts {
		if err := h.Mount(m); err != nil {
			return fault.New(fault.Mount, "prepare the mounter: %w", err).WithHint(`check the image with "nodebake verify"`)
		}
	}
	return nil
}
