package install

import (
	"context"
	"fmt"
	"path"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/debian"
)

// step prepares one action of an install.
type step func(context.Context) (action, error)

type action func(context.Context, *sandbox.Sandbox) error

// ready returns a step that has nothing to prepare.
func ready(a action) step { return func(context.Context) (action, error) { return a, nil } }

func (in *Installer) run(name string, cmd sandbox.Command) action {
	return func(ctx context.Context, box *sandbox.Sandbox) error {
		in.setUnderway()
		return debian.Run(ctx, box, name, cmd, in.log)
	}
}

func (in *Installer) programStep(args ...string) step {
	return ready(in.run(path.Base(args[0]), sandbox.Command{Args: args, Shortcuts: true}))
}

// copySteps install waves from decompressed copies of the packages.
func (in *Installer) copySteps(waves []wave) (steps []step) {
	for _, w := range waves {
		steps = append(steps, func(ctx context.Context) (action, error) {
			copies, err := in.unpacker.expand(ctx, w.debs)
			if err != nil {
				return nil, err
			}
			var files []string
			for _, d := range copies {
				files = append(files, path.Join(sandbox.InputDir, filepath.Base(d.Path)))
			}
			return in.run("dpkg", w.install(files)), nil
		})
	}
	return steps
}

// stubDir comes first on the PATH of the packages' scripts.
const stubDir = stagingPrefix + "stubs"

// stub returns a script that does nothing if it has one of some lists of arguments, and otherwise runs the program.
func stub(program string, arguments ...string) tree.Entry {
	script := "#!/bin/sh\n"
	for _, list := range arguments {
		script += fmt.Sprintf("[ \"$*\" != '%s' ] || exit 0\n", list)
	}
	return tree.NewFile(path.Join(stubDir, path.Base(program)), 0o755, fmt.Appendf(nil, "%sexec %s \"$@\"\n", script, program))
}

// linkSteps install waves from the packages' cached trees, of which dpkg makes hard links.
func (in *Installer) linkSteps(waves []wave, stubs ...tree.Entry) (steps []step) {
	for _, w := range waves {
		steps = append(steps, func(ctx context.Context) (action, error) {
			packages, err := in.unpacker.unpack(ctx, w.debs)
			if err != nil {
				return nil, err
			}
			staged := tree.NewBuilder()
			var files []string
			for _, p := range packages {
				if err := staged.Graft(p.tree.Under(stagingDir(p.Deb))); err != nil {
					return nil, err
				}
				files = append(files, stagingDir(p.Deb)+skeletonPath)
			}
			if err := staged.AddAll(stubs...); err != nil {
				return nil, err
			}
			cmd := w.install(files)
			cmd.Staged = staged.Tree().Entries
			// The scripts start thousands of programs, and each would load any other locale.
			cmd.Env = append(cmd.Env, "PATH="+stubDir+":"+sandbox.Path, "LC_ALL=C", "DPKG_DEB_THREADS_MAX=1")
			return in.run("dpkg", cmd), nil
		})
	}
	return steps
}

// starter starts a sandbox with some options and its own.
type starter func(context.Context, sandbox.Options) (*sandbox.Sandbox, error)

// onTree starts a sandbox with a root.
func (in *Installer) onTree(root *tree.Tree, inMemory bool) starter {
	return func(ctx context.Context, o sandbox.Options) (*sandbox.Sandbox, error) {
		o.InMemory = inMemory
		return in.sandboxes.Start(ctx, root.Entries, o)
	}
}

// onPackages starts a sandbox with the root that bootstrap makes. runSteps can prepare its steps meanwhile.
func (in *Installer) onPackages(debs []*apt.Deb, extra *tree.Tree, inMemory bool) starter {
	return func(ctx context.Context, o sandbox.Options) (*sandbox.Sandbox, error) {
		root, err := in.bootstrap(ctx, debs, extra)
		if err != nil {
			return nil, err
		}
		return in.onTree(root, inMemory)(ctx, o)
	}
}

// runSteps starts a sandbox, and runs the steps in order and then finish. Meanwhile it prepares the later steps.
func (in *Installer) runSteps(ctx context.Context, start starter, steps []step, finish action) error {
	dir, err := in.unpacker.dir()
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	prepared := make(chan action, len(steps))
	g.Go(func() error {
		for _, prepare := range steps {
			next, err := prepare(ctx)
			if err != nil {
				return err
			}
			prepared <- next
		}
		return nil
	})
	g.Go(func() error {
		box, err := start(ctx, sandbox.Options{Input: dir, Files: debian.StandInFiles()})
		if err != nil {
			return err
		}
		defer in.cache.Go(box.Close)
		for range steps {
			select {
			case next := <-prepared:
				if err := next(ctx, box); err != nil {
					return err
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return finish(ctx, box)
	})
	return g.Wait()
}

// contentsTo and changesTo read a sandbox into out.
func contentsTo(out *tree.Builder) action {
	return func(ctx context.Context, box *sandbox.Sandbox) error {
		_, err := box.Contents(ctx, out)
		return err
	}
}

func changesTo(out *tree.Builder) action {
	return func(ctx context.Context, box *sandbox.Sandbox) error { return box.Changes(ctx, out) }
}
