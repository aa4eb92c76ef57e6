package layers

import (
	"fmt"
	"path"

	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// checkRecipeLayer refuses what a files entry or a script may not put in an image.
func checkRecipeLayer(t *tree.Tree) error {
	for _, e := range t.Entries {
		switch {
		case e.Type == tree.Dir || e.Type == tree.Deleted:
		case matchesAny(identityFiles(), e.Path):
			return fmt.Errorf("%s would be the same on every node; each makes its own as it boots", e.Path)
		case e.Path == paths.ProvisionComplete:
			return fmt.Errorf("%s would keep every node from being provisioned", e.Path)
		case isUnder(e.Path, imagestore.Root):
			return fmt.Errorf("%s is in containerd's store; add container images under images", e.Path)
		}
	}
	return nil
}

// checkBoots refuses an image from which the recipe has taken something that a node cannot do without.
func (b *baker) checkBoots(view *tree.View) error {
	for _, p := range []string{"/sbin/init", paths.CNIBinDir + "/loopback"} {
		if e := view.Stat(p); e == nil || e.Type != tree.File || e.Mode&0o100 == 0 {
			return fmt.Errorf("a node needs the program %s, and the recipe's files or scripts have removed it", p)
		}
	}
	if err := checkKubeletSettings(view, b.kubernetesVersions()); err != nil {
		return err
	}
	return b.checkKubernetesLinks(view)
}

func (b *baker) checkKubernetesLinks(view *tree.View) error {
	for _, program := range kubernetesPrograms() {
		baked := path.Join(paths.KubernetesDir, b.recipe.Kubernetes.Version, program)
		if view.Stat("/usr/bin/"+program) != view.Stat(baked) {
			return fmt.Errorf("/usr/bin/%s must lead to %s; to use a build of your own, replace that file", program, baked)
		}
	}
	return nil
}
