package agent

import (
	"context"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// chooseKubernetes points kubelet, kubeadm and kubectl at one of the baked versions.
func (a *agent) chooseKubernetes(context.Context) error {
	want := a.config.Kubernetes.Version
	version := pickVersion(a.manifest.Kubernetes, want)
	if version == "" {
		field := "kubernetes.version"
		if a.input.cloud != nil {
			field = "the kubeadm configuration's kubernetesVersion"
		} else if a.input.kubeEnv != nil {
			field = "the version in SERVER_BINARY_TAR_URL"
		}
		return fault.New(fault.VersionNotBaked, "Kubernetes %s is not in this image, which has: %s", want, strings.Join(a.manifest.Kubernetes, ", ")).
			WithHint("set " + field + " to one of those, or add it to the recipe's kubernetes.extraVersions")
	}
	dir := paths.KubernetesDir + "/" + version
	if !a.Host.Exists(dir + "/kubelet") {
		return fault.New(fault.VersionNotBaked, "the manifest lists Kubernetes %s, but %s/kubelet is missing", version, dir).
			WithHint("check the image with \"nodebake verify\"")
	}
	a.identity.Kubernetes, a.status.Kubernetes = version, version
	return a.Host.Symlink(dir, paths.KubernetesLink)
}

// pickVersion returns the baked version that want names, or "". Nothing names
// the default, which is the first, and MAJOR.MINOR its newest patch release.
func pickVersion(baked []string, want string) string {
	best, bestPatch := "", -1
	for _, version := range baked {
		if want == "" || version == want {
			return version
		}
		if rest, ok := strings.CutPrefix(version, want+"."); ok {
			// A pre-release has no plain number, and counts as patch 0.
			if patch, _ := strconv.Atoi(rest); patch > bestPatch {
				best, bestPatch = version, patch
			}
		}
	}
	return best
}
