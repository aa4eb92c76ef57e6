package plan

import (
	"fmt"
	"net/url"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// Download is a remote file that the recipe needs.
type Download struct {
	manifests.Download
	Name, Version string
	// Part is the part of the lock that a user names to update it, and Field is where the recipe asks for it.
	Part, Field string
	// Unpinned means that no digest is published, so the lock takes what is served.
	Unpinned bool
	// Path is where a binary is installed. If Member is set, the download is an archive and the binary is that file in it.
	Path, Member string
}

// Label is what messages call the download.
func (d Download) Label() string {
	if d.Version == "" {
		return d.Name
	}
	return d.Name + " " + d.Version
}

// HasDigest reports whether the recipe itself gives a digest.
func (d Download) HasDigest() bool { return d.SHA256+d.SHA512+d.SHA1 != "" }

// Key identifies the download in a lock. A digest in the recipe identifies the file
// wherever it comes from, so then the URLs are free to change.
func (d Download) Key() string {
	if d.HasDigest() {
		return cache.Key(d.Name, d.SHA256+d.SHA512+d.SHA1)
	}
	return cache.Key(d.Name, d.URLs, d.ChecksumURL)
}

// Pin returns the download's entry in a lock.
func (d Download) Pin(lock *manifests.Lock) (manifests.LockedDownload, bool) {
	key := d.Key()
	i := slices.IndexFunc(lock.Downloads, func(pin manifests.LockedDownload) bool { return pin.Recipe == key })
	if i < 0 {
		return manifests.LockedDownload{}, false
	}
	return lock.Downloads[i], true
}

// Downloads lists every remote file, in the order that a lock has them.
func (p Plan) Downloads() (all []Download) {
	for _, d := range []Download{p.Containerd(), p.Runc(), p.CNI()} {
		if d.Version != manifests.VersionDistro {
			all = append(all, d)
		}
	}
	all = append(all, p.KubernetesDownloads()...)
	if p.Recipe.Mounter {
		all = append(all, Mounter(p.Recipe))
	}
	for i, entry := range p.Recipe.Base.Packages {
		if IsURL(entry) {
			all = append(all, Deb(p.Recipe, i))
		}
	}
	for _, f := range Files(p.Recipe) {
		if len(f.URLs) > 0 {
			all = append(all, f.Remote())
		}
	}
	return all
}

// Containerd is upstream's release of the locked version, which may be manifests.VersionDistro. So are Runc and CNI.
func (p Plan) Containerd() Download {
	version := p.Lock.Runtime.Containerd
	file := fmt.Sprintf("containerd-%s-linux-%s.tar.gz", version, p.Recipe.Base.Arch)
	return githubRelease("containerd", "containerd/containerd", version, file, file+".sha256sum")
}

// Runc is upstream's runc.
func (p Plan) Runc() Download {
	return githubRelease("runc", "opencontainers/runc", p.Lock.Runtime.Runc, "runc."+p.Recipe.Base.Arch, "runc.sha256sum")
}

// CNI is upstream's CNI plugins.
func (p Plan) CNI() Download {
	version := p.Lock.Runtime.CNI
	file := fmt.Sprintf("cni-plugins-linux-%s-v%s.tgz", p.Recipe.Base.Arch, version)
	return githubRelease("cni", "containernetworking/plugins", version, file, file+".sha256")
}

func githubRelease(name, repository, version, file, checksums string) Download {
	dir := "https://github.com/" + repository + "/releases/download/v" + version + "/"
	return Download{
		Name: name, Version: version, Part: name, Field: name + ".version",
		Download: manifests.Download{URLs: []string{dir + file}, ChecksumURL: dir + checksums},
	}
}

// KubernetesBinaries are baked for every version.
var KubernetesBinaries = []string{"kubelet", "kubeadm", "kubectl"}

// KubernetesDownloads lists the binaries of every version, the credential providers, and the tools that the lock has.
func (p Plan) KubernetesDownloads() (all []Download) {
	for i := range KubernetesVersions(p.Recipe) {
		for _, name := range KubernetesBinaries {
			all = append(all, Kubernetes(p.Recipe, i, name))
		}
	}
	for i, provider := range p.Recipe.Kubernetes.CredentialProviders {
		all = append(all, Download{
			Name: provider.Name, Part: "kubernetes", Field: Field("kubernetes.credentialProviders", i),
			Download: provider.Download, Path: path.Join(paths.CredentialProviderDir, provider.Name),
		})
	}
	for _, t := range p.Tools {
		if d, ok := t.Pinned(p.Lock, p.Recipe.Base.Arch); ok {
			all = append(all, d)
		}
	}
	return all
}

// Kubernetes is one binary of the i-th version.
func Kubernetes(r *manifests.Recipe, i int, name string) Download {
	version := KubernetesVersions(r)[i]
	location := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/linux/%s/%s", version, r.Base.Arch, name)
	return Download{
		Name: name, Version: version, Part: "kubernetes", Field: VersionField(i), Path: path.Join(paths.KubernetesDir, version, name),
		Download: manifests.Download{URLs: []string{location}, ChecksumURL: location + ".sha256"},
	}
}

// Mounter is the mounter of the default Kubernetes version.
func Mounter(r *manifests.Recipe) Download {
	d := Kubernetes(r, 0, "mounter")
	d.Part, d.Field, d.Path = "mounter", "mounter", paths.Mounter
	return d
}

// Deb is base.packages[i], a URL. The recipe has no place for its digest.
func Deb(r *manifests.Recipe, i int) Download {
	entry := r.Base.Packages[i]
	name := "package"
	if u, err := url.Parse(entry); err == nil {
		name = path.Base(u.Path)
	}
	return Download{
		Name: name, Part: "base", Field: Field("base.packages", i), Unpinned: true,
		Download: manifests.Download{URLs: []string{entry}},
	}
}

// Remote is the download of an entry that has URLs.
func (f File) Remote() Download {
	return Download{Name: f.Path, Part: "files", Field: f.Field, Download: f.Download}
}
