package lock

import (
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// upstreamContainerd is what "auto" means for a Kubernetes that does not support the distribution's containerd.
const upstreamContainerd = "2.3.7"

// pinRuntime resolves each "auto". The choice is locked so that a later release of nodebake keeps it.
func pinRuntime(p plan.Plan, pol *policy, log *slog.Logger) (manifests.LockedRuntime, error) {
	r, packaged, versions := p.Recipe, p.Release.Runtime, plan.KubernetesVersions(p.Recipe)
	tooNew := slices.ContainsFunc(versions, func(version string) bool {
		minor, _ := strconv.Atoi(strings.Split(version, ".")[1])
		return minor > packaged.LastKubernetesMinor
	})
	if tooNew && r.Containerd.Version == manifests.VersionDistro {
		log.Warn(r.Errorf("containerd.version", "Kubernetes after 1.%d does not support the distribution's containerd %s; use auto",
			packaged.LastKubernetesMinor, packaged.ContainerdVersion).Error())
	}
	digest := cache.Key(r.Containerd.Version, r.Runc.Version, r.CNI.Version, versions)
	keep, err := pol.keep(pol.old.Runtime.Recipe == digest, "kubernetes.version", "containerd", "runc", "cni")
	if keep || err != nil {
		return pol.old.Runtime, err
	}
	containerd := manifests.VersionDistro
	if tooNew {
		containerd = upstreamContainerd
	}
	return manifests.LockedRuntime{
		Recipe:     digest,
		Containerd: resolveAuto(r.Containerd.Version, containerd),
		Runc:       resolveAuto(r.Runc.Version, manifests.VersionDistro),
		CNI:        resolveAuto(r.CNI.Version, manifests.VersionDistro),
	}, nil
}

func resolveAuto(version, auto string) string {
	if version == manifests.VersionAuto {
		return auto
	}
	return version
}
