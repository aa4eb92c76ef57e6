package check

import (
	"errors"
	"fmt"
	"path"
	"slices"

	debversion "pault.ag/go/debian/version"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

var requiredBinaries = []string{"/sbin/init", paths.CNIBinDir + "/loopback"}

// Node rejects an image in which the recipe has removed or broken something that a node needs.
func Node(r *manifests.Recipe, view *tree.View) error {
	for _, name := range requiredBinaries {
		if e := view.Stat(name); e == nil || e.Type != tree.File || e.Mode&0o100 == 0 {
			return fmt.Errorf("a node needs the binary %s, and the recipe's files or scripts have removed it", name)
		}
	}
	if err := kubeletSettings(view, plan.KubernetesVersions(r)); err != nil {
		return err
	}
	return KubernetesLinks(r, view)
}

// KubernetesLinks rejects a kubelet, kubeadm or kubectl in /usr/bin that is not the default version's.
func KubernetesLinks(r *manifests.Recipe, view *tree.View) error {
	for _, name := range plan.KubernetesBinaries {
		baked := plan.Kubernetes(r, 0, name).Path
		if view.Stat("/usr/bin/"+name) != view.Stat(baked) {
			return fmt.Errorf("/usr/bin/%s must lead to %s; to use a build of your own, replace that file", name, baked)
		}
	}
	return nil
}

// kubeletSettings rejects a baked setting that the newest baked kubelet would refuse or ignore.
func kubeletSettings(view *tree.View, versions []string) error {
	newest := slices.MaxFunc(versions, func(a, b string) int {
		return debversion.Compare(debversion.Version{Version: a}, debversion.Version{Version: b})
	})
	files := []string{paths.KubeletDefaults}
	for _, e := range view.ReadDir(paths.KubeletDropIns) {
		if path.Ext(e.Path) == ".conf" {
			files = append(files, e.Path)
		}
	}
	var errs []error
	for _, file := range files {
		data, err := view.ReadFile(file)
		if err != nil {
			return fmt.Errorf("read kubelet's settings: %w", err)
		}
		configs, err := yamldoc.Objects(data)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		for _, config := range configs {
			for _, problem := range kubeletconfig.Check(config, "", newest) {
				errs = append(errs, fmt.Errorf("%s: %w", file, problem))
			}
		}
	}
	return errors.Join(errs...)
}
