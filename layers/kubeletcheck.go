package layers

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
)

// checkKubeletSettings refuses a baked setting that the newest baked kubelet would refuse or ignore.
func checkKubeletSettings(view *tree.View, versions []string) error {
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
