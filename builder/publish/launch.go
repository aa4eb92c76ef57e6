package publish

// LaunchOptions are the settings of every Launch.
type LaunchOptions struct {
	Common
	// Name is the machine's, and is required. If an earlier Launch made a machine
	// of that name from the same image and user data, Launch returns it; any other of that name is an error.
	Name string
	// UserData is the node config, in any form that the agent reads.
	UserData []byte
	// MachineType defaults to one with two CPUs and 8 GiB for the image's architecture.
	MachineType string
	// BootDiskGiB defaults to 30, or to the image's size if that is more.
	BootDiskGiB int
	// InternalAddress is the machine's address in its subnet. By default the cloud chooses.
	InternalAddress string
	// ReservedAddress names a public address that exists already. Without it the machine has none by default.
	ReservedAddress string
	// Spot asks for a machine that the cloud may take back.
	Spot bool
	// DataDisk names a disk to attach, which outlives the machine. If there is
	// none of that name, it is made with DataDiskGiB, which is then required.
	DataDisk    string
	DataDiskGiB int
}

// Machine describes a launched machine.
type Machine struct {
	// Cloud is aws, azure or gce.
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
	// Existed says that the machine was there already.
	Existed bool `json:"existed"`
	// Plan is set by a dry run, and has a line for each change that a real run would make.
	Plan []string `json:"plan,omitempty"`
}
