package paths

// Paths that several of the agent's packages share.
const (
	// RunDir holds what the agent recreates on every boot.
	RunDir = "/run/nodebake"
	// SavedConfig is the copy of the user data that later boots read.
	SavedConfig = StateDir + "/node-config"
	// ProxyEnv is an EnvironmentFile of containerd's and kubelet's units.
	ProxyEnv = "/etc/nodebake/proxy.env"
	// KubeletDir is kubelet's root directory.
	KubeletDir = "/var/lib/kubelet"
)
