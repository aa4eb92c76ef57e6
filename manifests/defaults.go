package manifests

import (
	"cmp"
	"strings"
)

// The only values that this release builds, and so the defaults.
const (
	defaultDistro   = "debian"
	defaultRelease  = "trixie"
	defaultArch     = "amd64"
	defaultDiskMode = DiskWritable
	defaultFormat   = "raw"
)

const sizeAuto = "auto"

func defaultKernel(arch string) string { return "linux-image-cloud-" + arch }

// setDefaults also gives each value one spelling, so that respelling a recipe leaves its lock fresh.
func (r *Recipe) setDefaults() {
	r.APIVersion = cmp.Or(r.APIVersion, APIVersion)
	r.Kind = cmp.Or(r.Kind, KindImage)

	b := &r.Base
	b.Distro = cmp.Or(b.Distro, defaultDistro)
	b.Release = cmp.Or(b.Release, defaultRelease)
	b.Arch = cmp.Or(b.Arch, defaultArch)
	b.Kernel = cmp.Or(b.Kernel, defaultKernel(b.Arch))
	if len(b.Components) == 0 {
		b.Components = []string{"main"}
	}

	for _, version := range []*string{&r.Containerd.Version, &r.Runc.Version, &r.CNI.Version} {
		*version = cmp.Or(trimV(*version), VersionAuto)
	}

	k := &r.Kubernetes
	k.Version = trimV(k.Version)
	for i, v := range k.ExtraVersions {
		k.ExtraVersions[i] = trimV(v)
	}
	k.ImageRepository = cmp.Or(k.ImageRepository, "registry.k8s.io")
	for i := range k.CredentialProviders {
		k.CredentialProviders[i].lowerDigests()
	}
	for i := range r.Files {
		r.Files[i].lowerDigests()
	}

	for name, f := range r.Features {
		f.When.PCIVendor = strings.TrimPrefix(strings.ToLower(f.When.PCIVendor), "0x")
		for i := range f.Files {
			f.Files[i].lowerDigests()
		}
		r.Features[name] = f
	}

	r.Disk.Size = cmp.Or(r.Disk.Size, sizeAuto)
	r.Disk.Mode = cmp.Or(r.Disk.Mode, defaultDiskMode)
	if len(r.Formats) == 0 {
		r.Formats = []string{defaultFormat}
	}
}

func (n *NodeConfig) setDefaults() {
	n.APIVersion = cmp.Or(n.APIVersion, APIVersion)
	n.Kind = cmp.Or(n.Kind, KindNode)
	n.Role = cmp.Or(n.Role, RoleWorker)
	// kubelet and kubeadm do the same.
	n.Node.Name = strings.Map(lowerASCII, n.Node.Name)
	n.Kubernetes.Version = trimV(n.Kubernetes.Version)
	// A value read from a file or written after | ends in a line break.
	n.Cluster.Server = strings.TrimSpace(n.Cluster.Server)
	n.Cluster.Token = strings.TrimSpace(n.Cluster.Token)
}

func (d *Download) lowerDigests() {
	d.SHA256, d.SHA512, d.SHA1 = strings.ToLower(d.SHA256), strings.ToLower(d.SHA512), strings.ToLower(d.SHA1)
}

// trimV turns v1.2.3 into 1.2.3.
func trimV(version string) string {
	if len(version) > 1 && version[0] == 'v' && '0' <= version[1] && version[1] <= '9' {
		return version[1:]
	}
	return version
}
