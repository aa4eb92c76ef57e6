package layers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// provision calls a program's callback, and makes a layer of what it changes, if anything.
func (b *baker) provision(ctx context.Context, below stack, callback bake.Provision) (stack, error) {
	if callback == nil {
		return below, nil
	}
	start := time.Now()
	// A callback may retry for minutes, so a sandbox that cannot start ends its context.
	inner, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	m := &machine{}
	defer m.close()
	started := sync.OnceValue(func() error {
		err := b.startMachine(inner, m, below)
		if err != nil {
			stop(err)
		}
		return err
	})
	var commands sync.RWMutex // each command holds it for reading
	err := callback(inner, func(ctx context.Context, args []string, std sandbox.Streams) (int, error) {
		commands.RLock()
		defer commands.RUnlock()
		if inner.Err() != nil {
			return 0, context.Cause(inner)
		}
		if err := started(); err != nil {
			return 0, err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(inner, func() { cancel(context.Cause(inner)) })()
		return m.box.Exec(ctx, sandbox.Command{Args: args, Env: m.env, Dir: "/root"}, std)
	})
	if inner.Err() != nil {
		err = context.Cause(inner)
	}
	stop(errors.New("provisioning has ended"))
	commands.Lock()
	defer commands.Unlock()
	if err != nil || m.box == nil {
		return below, err
	}
	b.provisioned = true
	l, err := b.make(ctx, step{"provision", func(ctx context.Context, _ stack) (*layer, error) {
		changes, err := tree.Temporary(b.cache, func(out *tree.Builder) error { return m.changes(ctx, out) })
		if err == nil {
			err = checkRecipeLayer(changes)
		}
		return &layer{replaces: true, trees: []*tree.Tree{changes}}, err
	}}, below)
	if err != nil {
		return nil, fmt.Errorf("provision: %w", err)
	}
	if !slices.ContainsFunc(l.trees[0].Entries, func(e tree.Entry) bool { return !e.Implied }) {
		return below, nil
	}
	l.took = time.Since(start)
	return append(below, l), nil
}

// machine is a sandbox in which scripts that were written for a running machine work.
type machine struct {
	box   *sandbox.Sandbox
	env   []string
	input string
	// props are files that only the sandbox has.
	props []tree.Entry
}

func (b *baker) startMachine(ctx context.Context, m *machine, below stack) error {
	view, err := below.view()
	if err != nil {
		return err
	}
	kernel, err := b.kernelVersion(view)
	if err != nil {
		return err
	}
	if m.input, err = b.cache.TempDir("provision"); err != nil {
		return err
	}
	options := sandbox.Options{Network: !b.offline, Input: m.input}
	cmd := sandbox.Command{Env: append(packageEnv(), "KERNEL_VERSION="+kernel)}
	if options.Network {
		if m.props, err = b.lendNetwork(ctx, view, &options, &cmd); err != nil {
			return err
		}
	}
	m.env = append([]string{"USER=root", "LOGNAME=root", "SHELL=/bin/bash"}, cmd.Env...)
	m.props = append(append(m.props, assetFiles("provision.d")...), sudoSettings(cmd.Env))
	m.props = slices.DeleteFunc(m.props, func(e tree.Entry) bool { return view.Lstat(e.Path) != nil })
	if view, err = viewWithProps(below, m.props); err != nil {
		return err
	}
	m.box, err = sandbox.Start(ctx, b.cache, view.Tree().Entries, options)
	return err
}

// sudoSettings make sudo pass the build's environment on: without it apt would
// lose its proxy and ask questions, and systemctl would look for systemd.
func sudoSettings(env []string) tree.Entry {
	names := []string{"SOURCE_DATE_EPOCH"}
	for _, setting := range env {
		name, _, _ := strings.Cut(setting, "=")
		names = append(names, name)
	}
	return tree.NewFile("/etc/sudoers.d/00-nodebake-build", 0o440, fmt.Appendf(nil, "Defaults env_keep += %q\n", strings.Join(names, " ")))
}

func (m *machine) changes(ctx context.Context, out *tree.Builder) error {
	return changesWithoutProps(ctx, m.box, m.props, out)
}

func (m *machine) close() {
	if m.box != nil {
		m.box.Close()
	}
	_ = os.RemoveAll(m.input)
}
