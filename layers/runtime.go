package layers

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// lastMinorForDistro is the last Kubernetes 1.x that lists containerd 1.7, which Debian 13 has.
	lastMinorForDistro = 35
	// upstreamContainerd is what "auto" takes after that.
	upstreamContainerd = "2.3.7"
)

// lockRuntime settles each "auto". The choice is locked so that a later release of nodebake keeps it.
func (k *locker) lockRuntime(context.Context) error {
	r := k.recipe
	tooNew := false
	for _, v := range k.kubernetesVersions() {
		minor, _ := strconv.Atoi(strings.Split(v, ".")[1])
		tooNew = tooNew || minor > lastMinorForDistro
	}
	if tooNew && r.Containerd.Version == manifests.VersionDistro {
		k.log.Warn(r.Errorf("containerd.version", "Kubernetes after 1.%d does not support the distribution's containerd 1.7; use auto", lastMinorForDistro).Error())
	}
	digest := cache.Key(r.Containerd.Version, r.Runc.Version, r.CNI.Version, k.kubernetesVersions())
	k.lock.Runtime = k.old.Runtime
	if keep, err := k.keeps(k.old.Runtime.Recipe == digest, "kubernetes.version", "containerd", "runc", "cni"); keep || err != nil {
		return err
	}
	settle := func(choice, auto string) string {
		if choice == manifests.VersionAuto {
			return auto
		}
		return choice
	}
	containerd := manifests.VersionDistro
	if tooNew {
		containerd = upstreamContainerd
	}
	k.lock.Runtime = manifests.LockedRuntime{
		Recipe: digest, Containerd: settle(r.Containerd.Version, containerd),
		Runc: settle(r.Runc.Version, manifests.VersionDistro), CNI: settle(r.CNI.Version, manifests.VersionDistro),
	}
	return nil
}

func (b *baker) runtimeDownloads() (all []download) {
	for _, d := range []download{b.containerdDownload(), b.runcDownload(), b.cniDownload()} {
		if d.version != manifests.VersionDistro {
			all = append(all, d)
		}
	}
	return all
}

func (b *baker) containerdDownload() download {
	v := b.lock.Runtime.Containerd
	file := fmt.Sprintf("containerd-%s-linux-%s.tar.gz", v, b.recipe.Base.Arch)
	return githubRelease("containerd", "containerd/containerd", v, file, file+".sha256sum")
}

func (b *baker) runcDownload() download {
	return githubRelease("runc", "opencontainers/runc", b.lock.Runtime.Runc, "runc."+b.recipe.Base.Arch, "runc.sha256sum")
}

func (b *baker) cniDownload() download {
	v := b.lock.Runtime.CNI
	file := fmt.Sprintf("cni-plugins-linux-%s-v%s.tgz", b.recipe.Base.Arch, v)
	return githubRelease("cni", "containernetworking/plugins", v, file, file+".sha256")
}

func githubRelease(name, repository, version, file, checksums string) download {
	dir := "https://github.com/" + repository + "/releases/download/v" + version + "/"
	return download{
		name: name, version: version, part: name, field: name + ".version",
		Download: manifests.Download{URLs: []string{dir + file}, ChecksumURL: dir + checksums},
	}
}
