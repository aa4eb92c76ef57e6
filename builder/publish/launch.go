package publish

// DefaultBootDiskGiB leaves room for the container images that a node pulls.
const DefaultBootDiskGiB = 30

// LaunchOptions are the settings of Launch on every cloud.
type LaunchOptions struct {
	Common
	// Name is required. If an earlier Launch created a machine with this name from the same
	// image and user data, Launch returns it. Any other machine with this name is an error.
	Name string
	// UserData is the node config, in any form that the agent reads.
	UserData []byte
	// MachineType defaults to one with two CPUs and 8 GiB for the image's architecture.
	MachineType string
	// BootDiskGiB defaults to DefaultBootDiskGiB, or to the image's root size if that is more.
	BootDiskGiB int
	// InternalAddress is the machine's address in its subnet. By default the cloud chooses.
	InternalAddress string
	// ReservedAddress names an existing public address. By default the machine has none.
	ReservedAddress string
	// Spot asks for a machine that the cloud may reclaim.
	Spot bool
	// DataDisk names a disk to attach, which outlives the machine. If it does
	// not exist, it is created with DataDiskGiB, which is then required.
	DataDisk    string
	DataDiskGiB int
}

// Machine describes a launched machine.
type Machine struct {
	// Cloud is the Cloud's Name.
	Cloud string `json:"cloud"`
	ID    string `json:"id"`
	Name  string `json:"name"`
	// Zone is the machine's zone, or its region if it has none.
	Zone            string `json:"zone"`
	InternalAddress string `json:"internalAddress,omitempty"`
	PublicAddress   string `json:"publicAddress,omitempty"`
	// DataDisk is the data disk's ID, and DataDevice its path on the machine.
	DataDisk   string `json:"dataDisk,omitempty"`
	DataDevice string `json:"dataDevice,omitempty"`
	// Existed says that the machine was already there.
	Existed bool `json:"existed"`
	// Plan is set by a dry run, and has a line for each change that a real run would make.
	Plan []string `json:"plan,omitempty"`
}

// Termination is the result of Terminate.
type Termination struct {
	// Cloud is the Cloud's Name.
	Cloud string `json:"cloud"`
	Name  string `json:"name"`
	// Removed describes each resource that is now gone. It is empty in a dry run, and if there was nothing to remove.
	Removed []string `json:"removed,omitempty"`
	// Kept describes what outlives the machine: its data disk and its reserved address.
	Kept []string `json:"kept,omitempty"`
	// Plan is set by a dry run, and has a line for each change that a real run would make.
	Plan []string `json:"plan,omitempty"`
}
