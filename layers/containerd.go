package layers

import (
	"context"
	_ "embed"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/manifests"
)

const containerdConfigPath = containerd.ConfigPath

//go:embed containerd.toml
var containerdConfig string

// containerd is the runtime's unit and configuration, and containerd and runc
// themselves where they are upstream's. Those go in /usr/local, ahead of any package's on the PATH.
func (b *baker) containerd(ctx context.Context, _ stack) (*layer, error) {
	l := &layer{}
	daemon := component{name: "containerd", fromPackage: "containerd", path: "/usr/bin/containerd"}
	runc := component{name: "runc", fromPackage: "runc", path: "/usr/sbin/runc"}
	var hits []bool
	if d := b.containerdDownload(); d.version != manifests.VersionDistro {
		t, hit, err := b.fromDownload(ctx, d, "unpack", unpack)
		if err != nil {
			return nil, err
		}
		l.trees, hits = append(l.trees, t.Under("/usr/local")), append(hits, hit)
		daemon = component{name: "containerd", version: d.version, path: "/usr/local/bin/containerd"}
	}
	if d := b.runcDownload(); d.version != manifests.VersionDistro {
		runc = component{name: "runc", version: d.version, path: "/usr/local/sbin/runc"}
		t, hit, err := b.program(ctx, d, runc.path)
		if err != nil {
			return nil, err
		}
		l.trees, hits = append(l.trees, t), append(hits, hit)
	}
	l.components, l.cached = []component{daemon, runc}, allHit(hits)
	config, err := bakedContainerdConfig(b.sandboxImage(), b.recipe.Containerd.Config)
	if err != nil {
		return nil, err
	}
	mode := uint32(0o644)
	if b.recipe.Containerd.Config != "" {
		mode = 0o600 // it may hold a registry's password
	}
	return l.with(append(assetFiles("containerd.d"),
		tree.NewFile(containerd.DefaultsPath, mode, config),
		tree.NewFile(containerdConfigPath, mode, config),
		tree.NewDir(containerd.DropInDir, 0o755),
		tree.NewDir(containerd.HostsDir, 0o755),
	)...)
}

func stockContainerdConfig(sandboxImage string) []byte {
	return []byte(strings.ReplaceAll(containerdConfig, "@SANDBOX_IMAGE@", sandboxImage))
}

// bakedContainerdConfig returns nodebake's settings with the recipe's merged in.
func bakedContainerdConfig(sandboxImage, recipeConfig string) ([]byte, error) {
	text := stockContainerdConfig(sandboxImage)
	if recipeConfig == "" {
		return text, nil
	}
	ours, err := containerd.Parse(containerd.DefaultsPath, text)
	if err != nil {
		return nil, err
	}
	theirs, err := containerd.Parse(containerdConfigField, []byte(recipeConfig))
	if err != nil {
		return nil, err
	}
	return containerd.Merge(ours, theirs).Marshal()
}
