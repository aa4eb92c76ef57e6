package layers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/sysctl"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/manifests"
)

// settingsLayers has a layer for each key of the recipe that becomes one file.
func settingsLayers(r *manifests.Recipe) layer.Steps {
	return slices.Concat(
		settingLayer(layer.KubeletConfig, len(r.Kubelet.Config) > 0, func() (tree.Entry, error) { return kubeletDropIn(r) }),
		settingLayer(layer.Timezone, r.Timezone != "", func() (tree.Entry, error) {
			return tree.NewSymlink(paths.LocalTime, paths.ZoneDir+"/"+r.Timezone), nil
		}),
		settingLayer(layer.Sysctls, len(r.Sysctls) > 0, func() (tree.Entry, error) {
			return tree.NewFile(paths.RecipeSysctls, 0o644, sysctl.Format(r.Sysctls)), nil
		}),
		settingLayer(layer.Modules, len(bootModules(r)) > 0, func() (tree.Entry, error) {
			return tree.NewFile(paths.RecipeModules, 0o644, []byte(strings.Join(bootModules(r), "\n")+"\n")), nil
		}),
	)
}

func settingLayer(name string, isSet bool, file func() (tree.Entry, error)) layer.Steps {
	if !isSet {
		return nil
	}
	return layer.One(name, func(context.Context, layer.Stack) (*layer.Layer, error) {
		e, err := file()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return (&layer.Layer{Replaces: true, Volatile: true}).With(e)
	})
}

// kubeletDropIn adds the two keys without which kubelet would not read the file itself.
func kubeletDropIn(r *manifests.Recipe) (tree.Entry, error) {
	objects, err := yamldoc.Objects(r.Kubelet.Config)
	if err != nil {
		return tree.Entry{}, err
	}
	config := map[string]any{}
	maps.Copy(config, objects[0])
	config["apiVersion"], config["kind"] = kubeletconfig.APIVersion, kubeletconfig.Kind
	text, err := yamldoc.JSON(config)
	// staticPodURLHeader, for one, may hold a secret.
	return tree.NewFile(paths.RecipeKubeletConfig, 0o600, text), err
}

// bootModules adds nf_conntrack for its parameters, which otherwise appear only after the boot has set the others.
func bootModules(r *manifests.Recipe) []string {
	const conntrack = "nf_conntrack"
	for key := range r.Sysctls {
		name := sysctl.Dotted(key)
		if strings.HasPrefix(name, "net.") && strings.Contains(name, "."+conntrack+"_") && !slices.Contains(r.Modules, conntrack) {
			return slices.Concat(r.Modules, []string{conntrack})
		}
	}
	return r.Modules
}
