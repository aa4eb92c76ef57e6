package debian

import (
	"context"
	"fmt"
	"golang.org/x/sync/errgroup"
	"path"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// step prepares one command of an install.
type step func(context.Context) (sandbox.Command, error)

func runStep(args ...string) step {
	return func(context.Context) (sandbox.Command, error) {
		return sandbox.Command{Args: args, Shortcuts: true}, nil
	}
}

// copySteps install waves from decompressed copies of the packages.
func (in *Installer) copySteps(waves []wave) (steps []step) {
	for _, w := range waves {
		steps = append(steps, func(ctx context.Context) (sandbox.Command, error) {
			copies, err := in.unpacker.expand(ctx, w.debs)
			if err != nil {
				return sandbox.Command{}, err
			}
			var files []string
			for _, d := range copies {
				files = append(files, path.Join(sandbox.InputDir, filepath.Base(d.Path)))
			}
			return w.install(files), nil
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
func (in *Installer) linkSteps(waves []wave, stub tree.Entry) (steps []step) {
	for _, w := range waves {
		steps = append(steps, func(ctx context.Context) (sandbox.Command, error) {
			packages, err := in.unpacker.unpack(ctx, w.debs)
			if err != nil {
				return sandbox.Command{}, err
			}
			staged := tree.NewBuilder()
			var files []string
			for _, p := range packages {
				if err := staged.Graft(p.tree.Under(stagingDir(p.Deb))); err != nil {
					return sandbox.Command{}, err
				}
				files = append(files, stagingDir(p.Deb)+skeletonPath)
			}
			if err := staged.Add(stub); err != nil {
				return sandbox.Command{}, err
			}
			cmd := w.install(files)
			cmd.Staged = staged.Tree().Entries
			// The scripts start thousands of programs, and each would load any other locale.
			cmd.Env = append(cmd.Env, "PATH="+stubDir+":"+sandbox.Path, "LC_ALL=C", "DPKG_DEB_THREADS_MAX=1")
			return cmd, nil
		})
	}
	return steps
}

// runSteps starts a sandbox, runs the steps in order, and has finish read the result. Meanwhile it prepares the later steps.
func (in *Installer) runSteps(ctx context.Context, steps []step,
	start func(context.Context, sandbox.Options) (*sandbox.Sandbox, error), finish func(context.Context, *sandbox.Sandbox) error,
) error {
	dir, err := in.unpacker.dir()
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	prepared := make(chan sandbox.Command, len(steps))
	g.Go(func() error {
		for _, prepare := range steps {
			cmd, err := prepare(ctx)
			if err != nil {
				return err
			}
			prepared <- cmd
		}
		return nil
	})
	g.Go(func() error {
		box, err := start(ctx, sandbox.Options{Input: dir, Files: map[string][]byte{standInPath: standIn}})
		if err != nil {
			return err
		}
		defer in.cache.Go(box.Close)
		for range steps {
			select {
			case cmd := <-prepared:
				in.setUnderway()
				if err := Run(ctx, box, nameOf(cmd), cmd, in.log); err != nil {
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

func nameOf(cmd sandbox.Command) string {
	if slices.Contains(cmd.Args, dpkg) {
		return "dpkg"
	}
	return path.Base(cmd.Args[0])
}
