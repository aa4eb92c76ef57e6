// Package cloudconfig reads the part of cloud-init's cloud-config that
// Cluster API's kubeadm provider writes.
package cloudconfig

// Config is a cloud-config, with its Jinja variables filled in and each of
// cloud-init's several spellings brought to one form.
type Config struct {
	// BootCmd and RunCmd are lines for a shell.
	BootCmd, RunCmd []string
	Files           []File
	Users           []User
	// SSHAuthorizedKeys are for the default user.
	SSHAuthorizedKeys []string
	// DiskSetup is in the order of the document.
	DiskSetup []Disk
	FSSetup   []FileSystem
	// Mounts are fstab entries as given: one to six fields, of which a null is "".
	Mounts [][]string
	// NTP is the servers and then the pools, or nothing if ntp.enabled is false.
	NTP []string
	// Hostname is hostname or else fqdn.
	Hostname string
}

// File is an entry of write_files.
type File struct {
	// Path is absolute and clean.
	Path string
	// Content is decoded.
	Content []byte
	// Owner is USER or USER:GROUP, or "" for root.
	Owner string
	// Mode is Unix permission bits.
	Mode   uint32
	Append bool
}

// User is an entry of users. The entry "default" is left out.
type User struct {
	Name, Gecos, HomeDir, Shell string
	PrimaryGroup                string
	Groups                      []string
	// Passwd is a password's hash. It is a secret.
	Passwd string
	// LockPasswd is true unless the document says otherwise.
	LockPasswd bool
	// Inactive asks for an account that nobody can log in to.
	Inactive bool
	// Sudo are sudoers rules without the user's name, such as "ALL=(ALL) NOPASSWD:ALL".
	Sudo              []string
	SSHAuthorizedKeys []string
}

// Disk is an entry of disk_setup.
type Disk struct {
	Device string
	// TableType is "mbr", "gpt" or "".
	TableType string
	// Layout asks for one partition that fills the disk. Parse refuses a list of partitions.
	Layout    bool
	Overwrite bool
}

// FileSystem is an entry of fs_setup.
type FileSystem struct {
	Device, Label string
	// Type is the key "filesystem", such as ext4.
	Type string
	// Partition is a number, "auto", "any", "none" or "".
	Partition string
	Overwrite bool
	ReplaceFS string
	// ExtraOpts are arguments for mkfs.
	ExtraOpts []string
}
