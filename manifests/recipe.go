// Package manifests defines nodebake's documents: the recipe of an image, its
// lock, the manifest of what was installed, and the config of a node.
package manifests

// APIVersion is the apiVersion of every document in this package.
const APIVersion = "nodebake/v1"

// The kinds of document.
const (
	KindImage    = "Image"
	KindLock     = "Lock"
	KindManifest = "Manifest"
	KindNode     = "Node"
)

// Recipe says what goes into an image.
type Recipe struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	// Name is the image's name, and the stem of the output files.
	Name       string     `json:"name"`
	Base       Base       `json:"base"`
	Containerd Containerd `json:"containerd,omitzero"`
	Runc       Release    `json:"runc,omitzero"`
	CNI        Release    `json:"cni,omitzero"`
	Kubernetes Kubernetes `json:"kubernetes"`
	// Mounter adds a root with NFS and CIFS helpers that kubelet mounts volumes through.
	Mounter bool `json:"mounter,omitempty"`
	// Images are container images to store unpacked, so that their pods start without a pull.
	Images []Image `json:"images,omitempty"`
	// Files are files, folders and archives to add, in order.
	Files []File `json:"files,omitempty"`
	// Run lists scripts that run in the image, in order, after the files are added.
	Run   []Script `json:"run,omitempty"`
	Units Units    `json:"units,omitzero"`
	// Features are by name.
	Features map[string]Feature `json:"features,omitempty"`
	Disk     Disk               `json:"disk,omitzero"`
	// SecureBoot signs the kernel image.
	SecureBoot *SecureBoot `json:"secureBoot,omitempty"`
	Formats    []string    `json:"formats,omitempty"`

	// Dir is the folder that the recipe's relative paths start from.
	Dir string `json:"-"`

	// source is nil for a recipe that was built in Go.
	source *source
}

// Base is the operating system.
type Base struct {
	Distro  string `json:"distro,omitempty"`
	Release string `json:"release,omitempty"`
	Arch    string `json:"arch,omitempty"`
	// Mirror is the URL of the distribution's archive.
	Mirror string `json:"mirror,omitempty"`
	// Security, unless false, takes packages from the security archive too.
	Security *bool `json:"security,omitempty"`
	// Kernel is the kernel's package: NAME or NAME=VERSION.
	Kernel string `json:"kernel,omitempty"`
	// Components are the parts of the distribution's archive to use. The default is main.
	Components []string `json:"components,omitempty"`
	// Packages are each NAME, NAME=VERSION, or the path or URL of a .deb file.
	Packages []string `json:"packages,omitempty"`
	// Repositories are signed third-party apt repositories.
	Repositories []Repository `json:"repositories,omitempty"`
	// KernelArgs are more arguments for the kernel, one to an item.
	KernelArgs []string `json:"kernelArgs,omitempty" yamldoc:"args"`
}

// Repository is a signed third-party apt repository.
type Repository struct {
	URL string `json:"url"`
	// Suite ends in "/" for a flat repository, which has no components.
	Suite      string   `json:"suite"`
	Components []string `json:"components,omitempty"`
	// Key is the public key that signs it: armored text, or the path of a key file.
	Key string `json:"key"`
}

// The values of Release.Version that are not release numbers.
const (
	VersionAuto   = "auto"
	VersionDistro = "distro"
)

// Containerd chooses where containerd comes from, and how it is configured.
type Containerd struct {
	// Version is VersionAuto, VersionDistro or an upstream release such as 2.1.5.
	Version string `json:"version,omitempty"`
	// Config is TOML to merge over the baked settings, key by key.
	Config string `json:"config,omitempty"`
}

// Release chooses where runc or the CNI plugins come from.
type Release struct {
	// Version is VersionAuto, VersionDistro or an upstream release such as 2.1.5.
	Version string `json:"version,omitempty"`
}

// Kubernetes chooses kubelet, kubeadm, kubectl and the images that they need.
type Kubernetes struct {
	// Version is MAJOR.MINOR.PATCH, with no leading "v" once the recipe is loaded.
	Version string `json:"version"`
	// ExtraVersions are baked too, for a node's config to choose from.
	ExtraVersions []string `json:"extraVersions,omitempty"`
	// ControlPlane also bakes the control plane's and etcd's images.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// ImageRepository is where Kubernetes' own images come from: HOST[:PORT][/PATH].
	ImageRepository string `json:"imageRepository,omitempty"`
	// CredentialProviders are programs that kubelet asks for registry credentials.
	CredentialProviders []CredentialProvider `json:"credentialProviders,omitempty"`
}

// CredentialProvider is a program that kubelet asks for registry credentials.
type CredentialProvider struct {
	Name     string `json:"name"`
	Download `json:",inline"`
	// MatchImages are the images that it serves: HOST[:PORT][/PATH], with * only in the host.
	MatchImages []string `json:"matchImages"`
	Args        []string `json:"args,omitempty" yamldoc:"args"`
	// CacheDuration is how long kubelet keeps an answer that names no duration itself.
	CacheDuration string `json:"cacheDuration,omitempty"`
}

// Download is a remote file. One of the digests, or ChecksumURL, is required.
type Download struct {
	// URLs are tried in order.
	URLs []string `json:"urls,omitempty"`
	// SHA256 is the file's digest in hexadecimal. SHA512 or SHA1 may stand in its place.
	SHA256 string `json:"sha256,omitempty"`
	SHA512 string `json:"sha512,omitempty"`
	SHA1   string `json:"sha1,omitempty"`
	// ChecksumURL names a checksum file that holds the digest.
	ChecksumURL string `json:"checksumURL,omitempty"`
}

// Image is a container image to cache. In YAML a plain string stands for Ref.
type Image struct {
	// Ref is [HOST/]NAME[:TAG][@sha256:DIGEST].
	Ref string `json:"ref" yamldoc:"shorthand"`
	// From is an OCI layout or a "docker save" file to take the image from.
	From string `json:"from,omitempty"`
	// Pinned, unless false, keeps kubelet's collector away from the image.
	Pinned *bool `json:"pinned,omitempty"`
	// KeepLayers also stores the compressed layers, which exporting the image from a node needs.
	KeepLayers bool `json:"keepLayers,omitempty"`
}

// File is a file or folder to add. It has one source: Content, From or URLs.
type File struct {
	// Path is an absolute path in the image.
	Path string `json:"path"`
	// Content is the file's text.
	Content *string `json:"content,omitempty"`
	// From is a file or folder on the build host.
	From string `json:"from,omitempty"`
	// Exclude lists patterns for what to leave out of the folder From.
	Exclude  []string `json:"exclude,omitempty"`
	Download `json:",inline"`
	// Extract unpacks the source, an archive, into the folder Path.
	Extract bool `json:"extract,omitempty"`
	// Mode is in octal, such as "0644". For a folder or an archive it applies to the files in it.
	Mode string `json:"mode,omitempty"`
	// Owner is USER or USER:GROUP, by name or number.
	Owner string `json:"owner,omitempty"`
	// RewriteRegistry replaces registries in the image references that the files hold.
	RewriteRegistry map[string]string `json:"rewriteRegistry,omitempty"`
}

// Script is a shell script that runs in the image while it is built.
type Script struct {
	// Script runs as root, under bash with -e and pipefail unless it starts with #!.
	Script string `json:"script"`
	// Network lets the script reach the host's network. Its result is then never cached.
	Network bool `json:"network,omitempty"`
	// Needs limits what the script sees, and so what makes it run again, to some layers:
	// base, containerd, cni, kubernetes, mounter, agent, files, run (the scripts before it).
	// It always sees base.
	Needs []string `json:"needs,omitempty"`
}

// Units are systemd units to switch on or off.
type Units struct {
	// Enable and Mask list full unit names, such as iscsid.service.
	Enable []string `json:"enable,omitempty"`
	Mask   []string `json:"mask,omitempty"`
}

// Disk describes the disk.
type Disk struct {
	// Size is "auto" or a size such as 8GiB.
	Size string `json:"size,omitempty"`
	// Mode is "writable", or "sealed" for a read-only root under dm-verity.
	Mode string `json:"mode,omitempty"`
	// Writable are more folders that a sealed node can write to.
	Writable []string `json:"writable,omitempty"`
}

// The values of Disk.Mode.
const (
	DiskWritable = "writable"
	DiskSealed   = "sealed"
)

// SecureBoot names the files that "nodebake keygen" writes, or others like them.
type SecureBoot struct {
	// Key is the path of an RSA private key.
	Key string `json:"key"`
	// Cert is the path of its X.509 certificate.
	Cert string `json:"cert"`
}
