package layers

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/layers/internal/check"
	"github.com/nodebake/nodebake/layers/internal/chroot"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/manifests"
)

// scriptCacheVersion changes whenever the same script, layers and stand-ins would give another tree.
const scriptCacheVersion = 2

// defaultNeeds are the layers, besides the base, that a script sees unless it lists its needs.
var defaultNeeds = []string{layer.Containerd, layer.CNI, layer.Kubernetes, layer.Mounter, layer.Agent, layer.Files, layer.Run}

var errScriptOffline = errors.New("the script has network: true, and the build is offline. No lock or mirror holds what a script " +
	"fetches: move that to files, images or base.packages, or build from the mirror only, where the script can reach its servers")

// runLayers has a layer for each script, with what the script changes.
func runLayers(r *manifests.Recipe, chroots chroot.Launcher, remote *remotecache.Cache, o fetch.Options) (steps layer.Steps) {
	for i, script := range r.Run {
		field := plan.Field(layer.Run, i)
		steps = append(steps, layer.Step{Name: field, Build: func(ctx context.Context, below layer.Stack) (*layer.Layer, error) {
			visible := visibleTo(script, below)
			links, err := unitsPreview(chroots.Plan, visible)
			if err != nil {
				return nil, err
			}
			root := append(slices.Clone(visible), links)
			execute := func(out *tree.Builder) error { return runScript(ctx, script, root, chroots, o.Log, out) }
			var changes *tree.Tree
			var hit bool
			switch {
			case script.Network && o.Offline:
				err = usage.WithHint(errScriptOffline, usage.Offline)
			case script.Network: // no key covers what it fetches
				changes, err = tree.Temporary(o.Cache, execute)
			default:
				changes, hit, err = remote.Tree(ctx, remotecache.Run, scriptKey(script, r.Base.Kernel, root), execute)
			}
			if err != nil {
				return nil, r.Errorf(field, "%w", err)
			}
			if err := checkScriptChanges(script, changes, visible, below); err != nil {
				return nil, r.Errorf(field, "%w", err)
			}
			l, err := changesLayer(changes, links)
			if err != nil {
				return nil, err
			}
			l.CacheHit = hit
			return l, nil
		}})
	}
	return steps
}

func visibleTo(script manifests.Script, below layer.Stack) layer.Stack {
	needs := script.Needs
	if len(needs) == 0 {
		needs = defaultNeeds
	}
	return below.Only(append([]string{layer.Base}, needs...)...)
}

// scriptKey covers all that a script sees. Where the base has several kernels, base.kernel decides KERNEL_VERSION.
func scriptKey(script manifests.Script, kernel string, visible layer.Stack) string {
	inputs := []any{"run", scriptCacheVersion, install.CacheVersion, chroot.StandIns(), script.Script, kernel}
	for _, l := range visible {
		inputs = append(inputs, l.Digest)
	}
	return cache.Key(inputs...)
}

// runScript runs a script on some layers, and adds its changes to out.
func runScript(ctx context.Context, script manifests.Script, layers layer.Stack, chroots chroot.Launcher, log *slog.Logger,
	out *tree.Builder,
) error {
	text := scriptText(script)
	root, err := chroots.Start(ctx, layers, chroot.Options{Network: script.Network, Script: text})
	if err != nil {
		return err
	}
	defer root.Close()
	args := []string{chroot.ScriptPath}
	if !strings.HasPrefix(text, "#!") {
		args = []string{"/bin/bash", chroot.ScriptPath}
	}
	if err := debian.Run(ctx, root.Sandbox, "the script", root.Command(args...), log); err != nil {
		return err
	}
	return root.Changes(ctx, out)
}

// scriptText is the file to run. Without a #! line it is for bash.
func scriptText(script manifests.Script) string {
	text := strings.ReplaceAll(script.Script, "\r\n", "\n")
	if strings.HasPrefix(text, "#!") {
		return text
	}
	// On the same line, so that the shell's line numbers are the script's.
	return "set -e -o pipefail; " + text
}

// checkChanges rejects what neither a script nor a provisioner may leave in an image.
func checkChanges(changes *tree.Tree) error {
	return cmp.Or(check.UserFiles(changes), debian.NoStandIns(changes))
}

func checkScriptChanges(script manifests.Script, changes *tree.Tree, visible, all layer.Stack) error {
	if err := checkChanges(changes); err != nil || len(script.Needs) == 0 {
		return err
	}
	return check.WithinNeeds(changes, visible, all)
}
