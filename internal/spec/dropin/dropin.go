// Package dropin has the drop-ins that the agent adds to the image's units. They
// only delay a unit, and are the only ones that a sealed node keeps over a reboot.
package dropin

import "path"

const (
	// StorageReady exists once this boot's disks are mounted.
	StorageReady = "/run/nodebake/storage.ready"
	// KubeletEnv holds kubelet's flags for this boot.
	KubeletEnv = "/run/nodebake/kubelet.env"
	// HyperVClock is the PTP clock that Azure's hosts offer.
	HyperVClock = "/dev/ptp_hyperv"
	// ChronyPath is where AfterClock goes.
	ChronyPath = unitDir + "/chrony.service.d/nodebake.conf"

	unitDir = "/etc/systemd/system"
)

// File is a drop-in.
type File struct{ Path, Text string }

// StorageGates keep containerd and kubelet from starting by themselves before their mounts. Unlike
// a dependency on a mount unit they block no target, however long a disk is missing.
// They are named to come after numbered drop-ins, which may reset the conditions.
func StorageGates() []File {
	const text = "# nodebake-agent starts this unit once the node's disks are mounted.\n[Unit]\nConditionPathExists=" + StorageReady + "\n"
	return []File{
		{unitDir + "/containerd.service.d/nodebake-storage.conf", text},
		{unitDir + "/kubelet.service.d/nodebake-storage.conf", text},
	}
}

// AfterAgent keeps kubeadm's flags file from letting kubelet start on later boots before the agent has restored its mounts.
func AfterAgent() File {
	const text = "# kubelet waits for nodebake-agent, which writes this file on every boot.\n" +
		"[Unit]\nConditionPathExists=\nConditionPathExists=" + KubeletEnv + "\nConditionPathExists=/var/lib/kubelet/config.yaml\n"
	return File{unitDir + "/kubelet.service.d/20-cloud-config.conf", text}
}

// AfterClock keeps chronyd from starting on later boots before udev has made the link to its reference clock.
func AfterClock(device string) File {
	unit := "dev-" + path.Base(device) + ".device"
	return File{ChronyPath, "[Unit]\nWants=" + unit + "\nAfter=" + unit + "\n"}
}

// All returns every drop-in that the agent may write.
func All() []File { return append(StorageGates(), AfterAgent(), AfterClock(HyperVClock)) }
