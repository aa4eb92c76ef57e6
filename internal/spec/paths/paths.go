// Package paths names the paths on which the image's layers and the boot
// agent must agree. All are absolute paths as a running node sees them.
package paths

// What the layers bake.
const (
	// Agent is the boot agent.
	Agent = "/usr/bin/nodebake-agent"

	// KubernetesDir has a directory per baked version, such as 1.34.3, with kubelet, kubeadm and kubectl.
	KubernetesDir = "/usr/lib/nodebake/kubernetes"
	// KubernetesLink points at the version in use. It is outside /usr, which may be read-only.
	KubernetesLink = "/etc/nodebake/kubernetes"
	// KubeletDefaults is the baked KubeletConfiguration.
	KubeletDefaults = "/usr/share/nodebake/kubelet-config.yaml"
	// KubeletDropIns may hold *.conf files with parts of a KubeletConfiguration, which win over the cluster's.
	KubeletDropIns = "/usr/share/nodebake/kubelet.conf.d"
	// FileList describes every file of the image.
	FileList = "/usr/share/nodebake/files.mtree"

	// CredentialProviderDir holds kubelet's image credential providers.
	CredentialProviderDir = "/usr/lib/nodebake/credential-providers"
	// CredentialProviderConfig exists only in an image that has such providers.
	CredentialProviderConfig = "/usr/lib/nodebake/credential-providers.yaml"

	// Mounter is the binary through which kubelet mounts NFS and CIFS volumes.
	Mounter = "/usr/lib/nodebake/mounter/mounter"
	// MounterRoot is the root file system in which Mounter runs mount.
	MounterRoot = "/usr/lib/nodebake/mounter/rootfs"

	// CNIBinDir holds the CNI plugins.
	CNIBinDir = "/opt/cni/bin"
	// CNIConfigDir is where containerd looks for a network.
	CNIConfigDir = "/etc/cni/net.d"
	// ContainerdSocket is where containerd serves CRI.
	ContainerdSocket = "/run/containerd/containerd.sock"
	// StaticPodDir holds the pods that kubelet runs without an API server.
	StaticPodDir = "/etc/kubernetes/manifests"

	// ProvisionCompleteLink points at ProvisionComplete, for provisioning scripts that test this path.
	ProvisionCompleteLink = "/opt/azure/containers/provision.complete"
)

// What the agent writes.
const (
	// StateDir holds what the agent keeps between boots.
	StateDir = "/var/lib/nodebake"
	// FeatureUnitsDir has a file for each unit of a feature that is on. Without it the unit does not start.
	FeatureUnitsDir = "/run/nodebake/feature-units"
	// StagedBundle is where user data leaves a bundle that it had to download for the agent in it.
	StagedBundle = StateDir + "/staged.bundle.tar.zst"
	// Status says how far provisioning has come.
	Status = StateDir + "/status.json"
	// ProvisionComplete exists only after provisioning has succeeded.
	ProvisionComplete = StateDir + "/provision.complete"
)

// FwCfgName is the entry of QEMU's -fw_cfg in which the agent looks for a node config.
const FwCfgName = "opt/nodebake/config"
