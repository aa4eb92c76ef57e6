package layers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

// runStep makes a layer of what one script changes.
func (b *baker) runStep(i int) step {
	name := fmt.Sprintf("run[%d]", i)
	return step{name, func(ctx context.Context, below stack) (*layer, error) {
		l, err := b.run(ctx, b.recipe.Run[i], below)
		if err != nil {
			return nil, b.recipe.Errorf(name, "%w", err)
		}
		return l, nil
	}}
}

func (b *baker) run(ctx context.Context, script manifests.Script, below stack) (*layer, error) {
	needs := script.Needs
	if len(needs) == 0 {
		needs = []string{"containerd", "cni", "kubernetes", "mounter", "agent", "files", "run"}
	}
	seen := below.only(append([]string{"base"}, needs...)...)
	execute := func(out *tree.Builder) error { return b.execute(ctx, script, seen, out) }
	l := &layer{replaces: true, trees: make([]*tree.Tree, 1)}
	var err error
	switch {
	case script.Network && b.offline:
		err = errors.New("the script has network: true, and --offline is set. No lock or mirror holds what a script fetches: " +
			"move that to files, images or base.packages, or build with --mirror-only where the script can reach its servers")
	case script.Network:
		l.trees[0], err = tree.Temporary(b.cache, execute)
	default:
		l.trees[0], l.cached, err = b.shared.tree(ctx, bake.SharedRun, b.runKey(script, seen), execute)
	}
	if err == nil {
		err = checkRecipeLayer(l.trees[0])
	}
	if err == nil && len(script.Needs) > 0 {
		err = checkUnseen(l.trees[0], seen, below)
	}
	return l, err
}

// runKey covers all that a script sees. Where the base has several kernels, base.kernel decides KERNEL_VERSION.
func (b *baker) runKey(script manifests.Script, seen stack) string {
	inputs := []any{"run", installVersion, script.Script, b.recipe.Base.Kernel}
	for _, lower := range seen {
		inputs = append(inputs, lower.digest)
	}
	return cache.Key(inputs...)
}

// execute runs a script on the layers that it may see, and adds its changes to out.
func (b *baker) execute(ctx context.Context, script manifests.Script, seen stack, out *tree.Builder) error {
	view, err := seen.view()
	if err != nil {
		return err
	}
	kernel, err := b.kernelVersion(view)
	if err != nil {
		return err
	}
	input, err := b.cache.TempDir("script")
	if err != nil {
		return err
	}
	defer os.RemoveAll(input)
	text := scriptText(script)
	options := sandbox.Options{Network: script.Network, Input: input}
	cmd := sandbox.Command{Args: []string{sandbox.InputDir + "/script"}, Env: append(packageEnv(), "KERNEL_VERSION="+kernel)}
	if !strings.HasPrefix(text, "#!") {
		cmd.Args = []string{"/bin/bash", cmd.Args[0]}
	}
	if err := os.WriteFile(filepath.Join(input, "script"), []byte(text), 0o700); err != nil {
		return err
	}
	var props []tree.Entry
	if script.Network {
		if props, err = b.lendNetwork(ctx, view, &options, &cmd); err != nil {
			return err
		}
		if view, err = viewWithProps(seen, props); err != nil {
			return err
		}
	}
	box, err := sandbox.Start(ctx, b.cache, view.Tree().Entries, options)
	if err != nil {
		return err
	}
	defer box.Close()
	if err := b.runIn(ctx, box, "the script", cmd); err != nil {
		return err
	}
	return changesWithoutProps(ctx, box, props, out)
}

// viewWithProps adds props, which are files that a sandbox has and the image must not.
func viewWithProps(below stack, props []tree.Entry) (*tree.View, error) {
	top, err := (&layer{name: "props", replaces: true}).with(props...)
	if err != nil {
		return nil, err
	}
	return append(slices.Clone(below), top).view()
}

func changesWithoutProps(ctx context.Context, box *sandbox.Sandbox, props []tree.Entry, out *tree.Builder) error {
	if err := box.Changes(ctx, out); err != nil {
		return err
	}
	for _, prop := range props {
		out.Remove(prop.Path)
	}
	return seal(out)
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

// lendNetwork gives a script the host's proxies, and gives its apt the build's passwords,
// and its mirror unless the recipe has a list of its own. None of it stays in the image.
func (b *baker) lendNetwork(ctx context.Context, view *tree.View, o *sandbox.Options, cmd *sandbox.Command) (props []tree.Entry, err error) {
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	loan, err := b.apt.Lend(ctx, sandbox.LentDir)
	if err != nil {
		return nil, err
	}
	// With a link, a script that copies /etc/apt copies no password.
	if loan.Passwords != "" {
		props = append(props, tree.NewSymlink(apt.PasswordsLink, loan.Passwords))
	}
	o.Files, o.Mounts, cmd.Env = loan.Files, loan.Mounts, append(cmd.Env, "APT_CONFIG="+loan.Config)
	baked, _ := sourcesList(b.imageSources(ctx))
	if current, _ := view.ReadFile(aptSourcesPath); string(current) != string(baked) {
		return props, nil
	}
	list, _ := sourcesList(loan.Sources)
	o.Overrides = map[string]string{aptSourcesPath: filepath.Join(o.Input, "sources")}
	return props, os.WriteFile(o.Overrides[aptSourcesPath], list, 0o600)
}

// checkUnseen refuses a change that would silently undo the work of a layer that the script could not see.
func checkUnseen(changes *tree.Tree, seen, all stack) error {
	saw, err := seen.view()
	if err != nil {
		return err
	}
	whole, err := all.view()
	if err != nil {
		return err
	}
	var clash string
	compare := func(there *tree.Entry) {
		before := saw.Lstat(there.Path)
		if before == nil || before.SHA256 != there.SHA256 || before.Target != there.Target ||
			before.Mode != there.Mode || before.UID != there.UID || before.GID != there.GID {
			clash = there.Path
		}
	}
	for _, e := range changes.Entries {
		switch there := whole.Lstat(e.Path); {
		case there == nil || e.Type == tree.Dir && !e.Opaque:
		case there.Type == tree.Dir:
			whole.Walk(e.Path, compare)
		default:
			compare(there)
		}
		if clash != "" {
			return fmt.Errorf("the script changes %s, which a layer outside its needs has changed too; add that layer to needs", clash)
		}
	}
	return nil
}
