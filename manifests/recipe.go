package manifests

import (
	"encoding/json"
	"path"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// A Recipe is a YAML or JSON file, usually `nodebake.yaml`, that says what goes into an image.
// Only `name`, `base` and `kubernetes.version` are required:
//
//	name: worker
//	base: {distro: debian, release: trixie}
//	kubernetes: {version: 1.37.3}
//
// `nodebake init` writes a commented recipe, and `nodebake validate FILE` validates one.
//
// A relative path starts from the directory of the file that contains it. Neither `~` nor `$VARIABLE` is expanded.
//
// For a worked example, see docs/guides/customize.md. For the YAML rules and editor support, see docs/reference/yaml.md.
type Recipe struct {
	// APIVersion is the version of the recipe format.
	APIVersion string `json:"apiVersion,omitempty" jsonschema:"default=nodebake/v1"`
	// Kind identifies the document as a recipe.
	Kind string `json:"kind,omitempty" jsonschema:"default=Image"`
	// Name is the name of the image. The output files are named after it, as in `out/NAME.raw`.
	// It has up to 63 letters, digits, `.`, `_` and `-`, and starts with a letter or digit.
	Name string `json:"name"`
	// Base chooses the operating system and its packages. Write `base: {}` to take every default.
	// For how packages are installed, see docs/reference/packages.md.
	//
	//	base:
	//	  components: [main, contrib]
	//	  packages:
	//	    - open-iscsi
	//	    - jq=1.7.1-6
	//	    - debs/monitor_2.0_amd64.deb
	//	  kernelArgs: [transparent_hugepage=madvise, "isolcpus=2,3"]
	Base Base `json:"base"`
	// Containerd chooses where containerd comes from and changes its settings.
	//
	//	containerd:
	//	  version: 2.3.9
	//	  config: |
	//	    [plugins."io.containerd.grpc.v1.cri"]
	//	    max_concurrent_downloads = 10
	Containerd Containerd `json:"containerd,omitzero"`
	// Runc chooses where runc comes from.
	//
	//	runc: {version: distro}
	Runc Release `json:"runc,omitzero"`
	// CNI chooses where the CNI plugins come from.
	CNI Release `json:"cni,omitzero"`
	// Kubernetes chooses the versions of kubelet, kubeadm and kubectl, and with them Kubernetes' own container images.
	//
	//	kubernetes:
	//	  version: 1.37.3
	//	  extraVersions: [1.36.3]
	Kubernetes Kubernetes `json:"kubernetes"`
	// Kubelet changes kubelet's settings on every node.
	Kubelet BakedKubelet `json:"kubelet,omitzero"`
	// Mounter adds a separate root file system with the NFS and CIFS helpers. kubelet mounts such volumes through it.
	Mounter bool `json:"mounter,omitempty"`
	// Images lists container images to store unpacked, so that their pods start without a pull.
	//
	// Every node image already has pause, kube-proxy and CoreDNS, at the versions that kubeadm names.
	// An item that names one of those replaces it.
	//
	//	images:
	//	  - registry.example.com/app:1.2
	//	  - {ref: "example.com/tool:3", from: tool.tar, pinned: false}
	Images []Image `json:"images,omitempty"`
	// Users lists accounts that every node has. They have no password, and log in with their SSH keys.
	// They exist before `files` and `run`, so either can give them files. A script can do that only for a `uid` up to 65535.
	//
	//	users:
	//	  - name: ops
	//	    sshKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops"]
	//	    sudo: true
	//	    groups: [systemd-journal]
	//
	// A node config can give the same user more keys, groups and sudo. It takes nothing away.
	Users []User `json:"users,omitempty"`
	// Timezone is the machine's time zone, such as `Europe/Berlin`. The default is UTC. Containers keep their own.
	// An old name such as `US/Eastern` needs `tzdata-legacy` in `base.packages`.
	Timezone string `json:"timezone,omitempty"`
	// Sysctls maps kernel parameters to the values that each boot sets. They override nodebake's and the distribution's.
	//
	//	sysctls:
	//	  vm.max_map_count: 1048576
	//	  net.ipv4.ip_local_port_range: 10240 65535
	//
	// A parameter that the kernel does not have at boot is skipped, so list the module that provides it in `modules`.
	// `nf_conntrack` is loaded without that, if a parameter needs it.
	// It is an error to change a parameter that kubelet sets itself, such as `vm.overcommit_memory`.
	Sysctls map[string]string `json:"sysctls,omitempty"`
	// Modules lists kernel modules to load on every boot. The build fails if a module is not in the image.
	// A module's options go in a file under `/etc/modprobe.d`.
	//
	//	modules: [ip_vs, ip_vs_rr]
	Modules []string `json:"modules,omitempty"`
	// TrustedCAs lists certificate authorities that the machine trusts, besides the distribution's.
	// That covers containerd's pulls, the agent, apt and curl, but not programs in containers.
	//
	// An item is the path of a file with one or more certificates, in PEM or DER, or else the PEM itself.
	// A private key is an error. A node config's `trustedCAs` adds to these.
	// The build's own downloads use the build host's CAs.
	TrustedCAs []string `json:"trustedCAs,omitempty"`
	// Files lists files, directories and archives to add to the image, in order.
	// Each item has a `path` and exactly one source: `content`, `from` or `urls`.
	// For what an item may replace and what is rejected, see docs/reference/files.md.
	//
	//	files:
	//	  - {path: /etc/motd, content: "hello\n", mode: "0644", owner: "root:root"}
	//	  - {path: /etc/app, from: conf/, exclude: ["*.log"]}
	//	  - path: /opt/tool
	//	    urls: ["https://a.example.com/tool.tar.gz", "https://b.example.com/tool.tar.gz"]
	//	    sha256: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
	//	    extract: true
	Files []File `json:"files,omitempty"`
	// Run lists scripts that run inside the image while it is built. They run in order, after `files` are added.
	// For their environment and caching, see docs/reference/scripts.md.
	//
	//	run:
	//	  - {script: ldconfig, needs: [base, files]}
	//	  - script: |
	//	      echo "built for $KERNEL_VERSION" > /etc/build-note
	Run []Script `json:"run,omitempty"`
	// Units enables and masks systemd units. This happens after `files` and `run`. A unit cannot be both enabled and masked.
	//
	//	units:
	//	  enable: [iscsid.service, getty@tty2.service]
	//	  mask: [ssh.service]
	Units Units `json:"units,omitzero"`
	// Features defines optional parts of the image, by name. Each node either turns a feature on or removes it.
	// A name has up to 63 lower-case letters, digits and `-`. See docs/reference/features.md.
	Features map[string]Feature `json:"features,omitempty"`
	// Disk sets the size of the disk and whether its root file system is writable.
	//
	//	disk: {size: 8GiB}
	Disk Disk `json:"disk,omitzero"`
	// SecureBoot signs the UKI (unified kernel image) for UEFI Secure Boot.
	// `nodebake keygen` writes a suitable key and certificate. See docs/reference/sealed.md#keys.
	SecureBoot *SecureBoot `json:"secureBoot,omitempty"`
	// Formats lists the outputs to write. For the disk formats, see docs/reference/formats.md.
	// For `bundle`, see docs/reference/bundle.md.
	Formats []string `json:"formats,omitempty" jsonschema:"default=raw"`

	// Dir is the directory that the recipe's relative paths start from.
	Dir string `json:"-"`

	// source is nil for a recipe that was built in Go.
	source *source
}

// Base is the operating system and its packages.
type Base struct {
	// From is a system of your own to start from, instead of an empty one: an image in a registry, or the path of
	// an OCI layout, a `docker save` file or a tarball of a root file system. See docs/guides/own-base.md.
	//
	//	base: {from: "registry.example.com/golden/debian:13"}
	//
	// A value with a tag or a digest is an image in a registry, and any other is a path.
	// The system says which release it is, so `distro` and `release` have no default then.
	From string `json:"from,omitempty"`
	// Distro is the Linux distribution.
	Distro string `json:"distro,omitempty" jsonschema:"default=debian"`
	// Release is the code name of the distribution's release. `trixie` is Debian 13. With `distro: ubuntu` the default is `noble`.
	// For the releases, and which of them have been tested, see docs/reference/releases.md.
	Release string `json:"release,omitempty" jsonschema:"default=trixie"`
	// Arch is the CPU architecture. An amd64 host builds for both. See docs/guides/arm64.md.
	Arch string `json:"arch,omitempty" jsonschema:"default=amd64"`
	// Mirror is the URL of the distribution's archive. It starts with `https://`, `http://` or `file://`.
	// For the archive that is used without it, see docs/reference/mirrors.md#the-distributions-archive.
	Mirror string `json:"mirror,omitempty"`
	// Security takes packages from the distribution's security archive too.
	Security *bool `json:"security,omitempty" jsonschema:"default=true"`
	// Kernel is the kernel package, as `NAME` or `NAME=VERSION`.
	// The default is the architecture's cloud kernel, such as `linux-image-cloud-amd64`, and on Ubuntu `linux-image-virtual`.
	Kernel string `json:"kernel,omitempty"`
	// Components lists the components of the distribution's archive to use. On Ubuntu the default is `[main, universe]`.
	// Your list replaces the default, so include `main`, as in `[main, contrib]`.
	Components []string `json:"components,omitempty" jsonschema:"default=main"`
	// Packages lists more packages to install.
	// An item is `NAME`, `NAME=VERSION`, or the path or URL of a file with a name that ends in `.deb`.
	// The lock pins a URL to the file that it served first.
	//
	// For the packages that every image has, see docs/reference/image.md#system.
	Packages []string `json:"packages,omitempty"`
	// Repositories lists signed third-party apt repositories.
	// For one that needs a password, see docs/reference/packages.md#private-repositories.
	//
	//	base:
	//	  repositories:
	//	    - {url: "https://apt.example.com/debian", suite: trixie, components: [main], key: keys/example.asc}
	//	    - {url: "https://apt.example.com/flat", suite: /, key: keys/example.asc}
	Repositories []Repository `json:"repositories,omitempty"`
	// KernelArgs lists more arguments for the kernel's command line, one in each item.
	// An argument is printable ASCII, with spaces only inside double quotes. `root=` and `--` are rejected.
	//
	// Quote an argument that contains a comma, as in `["console=ttyS1,115200"]`, or YAML splits it.
	KernelArgs []string `json:"kernelArgs,omitempty" yamldoc:"args"`
}

// archiveName matches the names of tarballs, which may hold a time with its colons.
var archiveName = lazyregexp.New(`\.(tar|tar\.\w+|t[gx]z|tzst)$`)

// FromRegistry reports whether From is an image reference, and not a path.
func (b Base) FromRegistry() bool {
	isPath := strings.HasPrefix(b.From, ".") || path.IsAbs(b.From) || archiveName.MatchString(b.From)
	return !isPath && strings.Contains(path.Base(b.From), ":")
}

// Repository is a signed third-party apt repository.
type Repository struct {
	// URL is the address of the repository. It starts with `https://`, `http://` or `file://`.
	URL string `json:"url"`
	// Suite is the suite to use, such as `trixie`. The suite of a flat repository ends in `/`.
	Suite string `json:"suite"`
	// Components lists the components to use, such as `[main]`.
	// It is required, except for a flat repository, which has none.
	Components []string `json:"components,omitempty"`
	// Key is the public key that signs the repository: either the path of a key file, or the key itself as armored text.
	Key string `json:"key"`
}

// The values of Containerd.Version and Release.Version that are not release numbers.
const (
	VersionAuto   = "auto"
	VersionDistro = "distro"
)

// Containerd is the source and configuration of containerd.
type Containerd struct {
	// Version is `auto`, `distro` or a release number.
	//
	//   - `auto` is a supported upstream release. A lock keeps the one that it was first given.
	//     See docs/reference/locking.md#supported-versions.
	//   - `distro` is the distribution's package. Debian 13 has containerd 1.7, which is past its end of life.
	//     It has no user namespaces, and does not support Kubernetes 1.36 or later.
	//   - A number such as `2.3.9` or `v2.3.9` is that upstream release, from the project's GitHub releases.
	Version string `json:"version,omitempty" jsonschema:"default=auto"`
	// Config is TOML that is merged, key by key, over containerd's baked settings. Only root can read the result.
	// For the baked settings, see docs/reference/image.md#containerds-configuration.
	Config string `json:"config,omitempty"`
}

// Release is the source of runc or of the CNI plugins.
type Release struct {
	// Version is `auto`, `distro` or a release number. `auto` is a supported upstream release, and `distro` is the distribution's package.
	// A number such as `1.5.4` or `v1.5.4` is that upstream release, from the project's GitHub releases.
	Version string `json:"version,omitempty" jsonschema:"default=auto"`
}

// Kubernetes is the choice of Kubernetes versions and of what comes with them.
type Kubernetes struct {
	// Version is the Kubernetes version, as `MAJOR.MINOR.PATCH`. It must be 1.29 or later. A leading `v` is dropped.
	Version string `json:"version"`
	// ExtraVersions lists more versions to bake. A node config chooses one with its own `kubernetes.version`.
	ExtraVersions []string `json:"extraVersions,omitempty"`
	// ControlPlane also bakes the container images of the control plane and of etcd.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// ImageRepository is the registry that Kubernetes' own images come from, as `HOST[:PORT][/PATH]`.
	ImageRepository string `json:"imageRepository,omitempty" jsonschema:"default=registry.k8s.io"`
	// CredentialProviders lists the plugins that kubelet asks for registry credentials.
	// Each one is downloaded, so it needs `urls` and a digest.
	//
	//	kubernetes:
	//	  version: 1.37.3
	//	  credentialProviders:
	//	    - name: ecr-credential-provider
	//	      urls: ["https://downloads.example.com/ecr-credential-provider"]
	//	      checksumURL: https://downloads.example.com/ecr-credential-provider.sha256
	//	      matchImages: ["*.dkr.ecr.*.amazonaws.com"]
	CredentialProviders []CredentialProvider `json:"credentialProviders,omitempty"`
}

// BakedKubelet is an image's additions to kubelet's settings.
type BakedKubelet struct {
	// Config holds KubeletConfiguration fields. They override nodebake's defaults and the cluster's settings,
	// and a node config's `kubelet.config` overrides them. See docs/reference/agent.md#kubelets-settings.
	//
	//	kubelet:
	//	  config:
	//	    maxPods: 200
	//	    evictionHard: {memory.available: 200Mi}
	//
	// They are validated like a node config's, for the newest Kubernetes version in the image.
	// The image has them in `/usr/share/nodebake/kubelet.conf.d/50-recipe.conf`, which only root can read.
	Config json.RawMessage `json:"config,omitempty"`
}

// CredentialProvider is a plugin that kubelet asks for registry credentials.
type CredentialProvider struct {
	// Name is the file name of the plugin's binary.
	Name     string `json:"name"`
	Download `json:",inline"`
	// MatchImages lists the images that the plugin has credentials for, each as `HOST[:PORT][/PATH]`.
	// Only the host may contain `*`.
	MatchImages []string `json:"matchImages"`
	// Args lists the arguments that kubelet passes to the plugin.
	Args []string `json:"args,omitempty" yamldoc:"args"`
	// CacheDuration is how long kubelet caches credentials when the plugin does not return a duration itself.
	CacheDuration string `json:"cacheDuration,omitempty" jsonschema:"default=5m"`
}

// Download is a remote file and the means to verify it.
type Download struct {
	// URLs lists `https://` or `http://` addresses of one file. They are tried in order.
	// A download also needs exactly one of `sha256`, `sha512`, `sha1` and `checksumURL`.
	URLs []string `json:"urls,omitempty"`
	// SHA256 is the SHA-256 digest of the download, in upper- or lower-case hexadecimal.
	SHA256 string `json:"sha256,omitempty"`
	// SHA512 is the SHA-512 digest of the download, in upper- or lower-case hexadecimal.
	SHA512 string `json:"sha512,omitempty"`
	// SHA1 is the SHA-1 digest of the download, in upper- or lower-case hexadecimal.
	SHA1 string `json:"sha1,omitempty"`
	// ChecksumURL is the URL of a checksum file that contains the digest of the download.
	ChecksumURL string `json:"checksumURL,omitempty"`
}

// Image is a container image to cache. A plain string stands for its `ref`.
type Image struct {
	// Ref is the image reference, as `[HOST/]NAME[:TAG][@sha256:DIGEST]`.
	// As with Docker, `nginx` means `docker.io/library/nginx:latest`.
	Ref string `json:"ref" yamldoc:"shorthand"`
	// From is the path of an OCI layout or a `docker save` file. The image is taken from there instead of the registry.
	//
	// `ref` selects one of the images in it. If there is only one, `ref` may move it to another registry or project,
	// so `localhost/app:1` can become `example.com/team/app:1`. A different last name or tag is rejected.
	// An image that has no name accepts any `ref`, and so does one that `ref` selects by digest.
	From string `json:"from,omitempty"`
	// Pinned protects the image from kubelet's garbage collector.
	Pinned *bool `json:"pinned,omitempty" jsonschema:"default=true"`
	// KeepLayers also stores the compressed layers. You need them to export the image from a node.
	KeepLayers bool `json:"keepLayers,omitempty"`
}

// IsPinned returns Pinned, or its default.
func (i Image) IsPinned() bool { return i.Pinned == nil || *i.Pinned }

// File is a file, directory or archive to add to the image. It has one source: `content`, `from` or `urls`.
type File struct {
	// Path is the absolute path in the image. It has no `.` or `..` element, and no doubled or trailing `/`.
	// Two items may have the same path only if both are directories or archives.
	Path string `json:"path"`
	// Content is the text of the file. Write `""` for an empty file.
	Content *string `json:"content,omitempty"`
	// From is a file or directory on the build host. Symlinks inside a directory are copied as symlinks.
	// Build outputs, locks, caches and version control are left out. See docs/reference/files.md#what-from-leaves-out.
	From string `json:"from,omitempty"`
	// Exclude lists patterns for what to leave out of a directory or an archive. They work like a `.gitignore` file
	// at its top level. Examples are `*.log`, `/build/`, `docs/**/*.png` and `!keep.log`.
	Exclude  []string `json:"exclude,omitempty"`
	Download `json:",inline"`
	// Extract unpacks the archive in `from` or `urls` into the directory `path`.
	// The archive is a zip file, or a tar file that is uncompressed or compressed with gzip, zstd, xz, lzma or bzip2.
	Extract bool `json:"extract,omitempty"`
	// Mode is the permission bits. It is always read as octal, so `"0644"`, `0644`, `644` and `0o644` are equal.
	//
	// For a directory or an archive, it applies to the files inside. Whoever may read those files
	// may also list and enter the directories.
	//
	// The default depends on the source. See docs/reference/files.md#modes.
	Mode string `json:"mode,omitempty"`
	// Owner is `USER` or `USER:GROUP`. Each is a number, or a name that exists in the image.
	// The default is root, also for the contents of an archive. If you give only a user, the group is root.
	Owner string `json:"owner,omitempty"`
	// AnyArch allows binaries for another architecture than the image's, which are otherwise an error.
	// See docs/reference/files.md#binaries-for-another-architecture.
	AnyArch bool `json:"anyArch,omitempty"`
	// RewriteRegistry maps old registries to new ones, as in `{old.example: new.example}`.
	// It rewrites the image references inside the files. See docs/reference/files.md#rewriting-registries.
	RewriteRegistry map[string]string `json:"rewriteRegistry,omitempty"`
}

// Perm returns Mode as Unix permission bits, including setuid, setgid and sticky, and whether a mode is set.
func (f File) Perm() (mode uint32, set bool) { return parseMode(f.Mode) }

// Script is a script that runs inside the image while it is built.
type Script struct {
	// Script is the text of the script. It runs as root.
	// Unless it starts with `#!`, it runs under `bash` with `-e` and `pipefail`.
	// `$KERNEL_VERSION` is the version of the image's kernel.
	Script string `json:"script"`
	// Network gives the script access to the build host's network. The result of such a script is never cached.
	Network bool `json:"network,omitempty"`
	// Needs limits the layers that the script sees. Only a change to one of those layers runs the script again.
	// The layer `run` stands for the scripts before this one. A script always sees `base`.
	// By default it sees every layer except the cached container images.
	Needs []string `json:"needs,omitempty"`
}

// Units is the systemd units to enable and to mask.
type Units struct {
	// Enable lists the units to enable, by full name, such as `iscsid.service`.
	// It is an error if the image does not have the unit.
	Enable []string `json:"enable,omitempty"`
	// Mask lists the units to mask, by full name, such as `ssh.service`.
	//
	// Only masking turns off containerd, kubelet, systemd-networkd or the agent. A script that disables one fails the build.
	//
	// These units are masked by default, unless the recipe or a feature enables them or a script unmasks them: `apt-daily.timer`,
	// `apt-daily-upgrade.timer`, `dpkg-db-backup.timer`, `e2scrub_all.timer`, `e2scrub_reap.service`,
	// `modprobe@drm.service` and `systemd-firstboot.service`.
	Mask []string `json:"mask,omitempty"`
}

// Feature is an optional part of an image. At boot, a node either turns it on or removes it.
type Feature struct {
	// When turns the feature on automatically on machines that have certain hardware.
	When Hardware `json:"when,omitzero"`
	// Packages lists the feature's packages, each as `NAME` or `NAME=VERSION`.
	//
	// When the feature is on, the units that the packages enable are started. When it is off, those units
	// never start, and the packages are purged together with the packages that only they need.
	Packages []string `json:"packages,omitempty"`
	// Files lists the feature's files. Unlike the recipe's own `files`, they cannot replace another file.
	//
	// When the feature is off, they are removed. Static pods, CNI configs and files in `/etc/containerd/conf.d`
	// are removed before kubelet starts, and the rest during the cleanup.
	Files []File `json:"files,omitempty"`
	// Images lists the feature's container images. When the feature is off, they are removed from containerd's store.
	Images []Image `json:"images,omitempty"`
	// Modules lists kernel modules that the agent loads on every boot when the feature is on.
	// The build fails if a module is not in the image. If a module does not load, provisioning fails with exit code 49.
	Modules []string `json:"modules,omitempty"`
	// Units lists systemd units that start on every boot when the feature is on, after the node's disks are mounted.
	// When it is off, they never start. The build fails if a unit is not in the image.
	Units []string `json:"units,omitempty"`
	// Containerd is TOML that is merged over containerd's configuration when the feature is on.
	// See docs/reference/image.md#containerds-configuration.
	Containerd string `json:"containerd,omitempty"`
}

// Hardware is a condition on a machine's hardware.
type Hardware struct {
	// PCIVendor matches a machine that has a PCI device from this vendor.
	// It is four hexadecimal digits, as `lspci -n` prints them, such as `10de`.
	PCIVendor string `json:"pciVendor,omitempty"`
}

// The values of Disk.Mode.
const (
	DiskWritable = "writable"
	DiskSealed   = "sealed"
)

// Disk is the size and mode of the image's disk.
type Disk struct {
	// Size is `auto` or the size of the disk. `auto` is a whole number of GiB that leaves the disk less than 70% full.
	//
	// A size is a whole number of MiB, up to 16 TiB, written in `M`, `G` or `T`.
	// The units are binary, so `8G`, `8Gi` and `8GiB` are equal. `8GB` is rejected as ambiguous.
	// The build warns if a size leaves the root file system 80% full or more.
	Size string `json:"size,omitempty" jsonschema:"default=auto"`
	// Mode is `writable` for an ordinary root file system, or `sealed` for a read-only one that dm-verity verifies.
	// See docs/reference/sealed.md.
	Mode string `json:"mode,omitempty" jsonschema:"default=writable"`
	// Writable lists more directories that a sealed node can write to. It requires `mode: sealed`.
	Writable []string `json:"writable,omitempty"`
}

// Bytes returns Size in bytes, or 0 for "auto".
func (d Disk) Bytes() int64 {
	n, _ := parseSize(d.Size)
	return n
}

// SecureBoot is the key and certificate that sign the UKI.
type SecureBoot struct {
	// Key is the path of an RSA private key.
	Key string `json:"key"`
	// Cert is the path of the key's X.509 certificate.
	Cert string `json:"cert"`
}
