package layers

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

// installVersion changes whenever the same packages would give another tree.
const installVersion = 3

// standIn is what vendors' packages are installed under.
//
//go:embed standin.sh
var standIn []byte

const standInPath = sandbox.LentDir + "/standin.sh"

// wave is the packages of one run of dpkg.
type wave struct {
	debs []*apt.Deb
	// command is what comes before dpkg's usual arguments.
	command []string
}

// planWaves puts the recipe's packages onto a finished system, where their scripts find the programs that they do not depend on.
func planWaves(debs []*apt.Deb, isSystems, isVendors func(*apt.Deb) bool) []wave {
	const dpkg = "/usr/bin/dpkg"
	installed, rest, added, vendors := apt.Stages(debs, isSystems, isVendors)
	// The essential packages need one another in loops, which their unpacked files already satisfy.
	waves := []wave{{installed, []string{dpkg, "--force-depends"}}}
	for _, stage := range []wave{{rest, []string{dpkg}}, {added, []string{dpkg}}, {vendors, []string{"/bin/bash", standInPath, dpkg}}} {
		for _, group := range apt.Waves(stage.debs, installed) {
			waves = append(waves, wave{group, stage.command})
		}
		installed = slices.Concat(installed, stage.debs)
	}
	return waves
}

// install makes a root file system by running its own dpkg on its packages.
func (b *baker) install(ctx context.Context, s system, locked []manifests.LockedPackage, own []debFile) (*tree.Tree, bool, error) {
	seed, err := seedTree(s)
	if err != nil {
		return nil, false, err
	}
	kind, digests := bake.SharedBase, packageDigests(locked)
	var vendors []string
	for _, p := range locked {
		if !apt.IsDebian(p.Repository) {
			vendors = append(vendors, p.Name)
		}
	}
	for _, d := range own {
		kind, digests, vendors = bake.SharedDebs, append(digests, d.sha256), append(vendors, d.Package)
	}
	inputs := []any{"install", installVersion, tree.Digest(seed), digests}
	// Where the recipe adds nothing, every package is the system's, and the packages alone decide the tree.
	isSystems := func(*apt.Deb) bool { return true }
	if len(vendors)+len(b.recipe.Base.Packages)+len(b.featurePackages()) > 0 {
		system := apt.Names(append(slices.Clone(s.packages), b.recipe.Base.Kernel))
		isSystems = func(d *apt.Deb) bool { return slices.Contains(system, d.Package) }
		inputs = append(inputs, system, vendors, standIn)
	}
	return b.shared.tree(ctx, kind, cache.Key(inputs...), func(out *tree.Builder) error {
		debs, err := b.openPackages(ctx, locked)
		if err != nil {
			return err
		}
		for _, d := range own {
			debs = append(debs, d.Deb)
		}
		waves := planWaves(debs, isSystems, func(d *apt.Deb) bool { return slices.Contains(vendors, d.Package) })
		if err := b.runDpkg(ctx, seed, waves, out); err != nil {
			return err
		}
		return sealSystem(out)
	})
}

func packageDigests(locked []manifests.LockedPackage) (digests []string) {
	for _, p := range locked {
		digests = append(digests, p.SHA256)
	}
	return digests
}

func (b *baker) openPackages(ctx context.Context, locked []manifests.LockedPackage) ([]*apt.Deb, error) {
	paths, err := b.apt.Download(ctx, locked)
	if err != nil {
		return nil, err
	}
	debs := make([]*apt.Deb, len(paths))
	return debs, eachOf(ctx, paths, func(_ context.Context, i int, p string) (err error) {
		if debs[i], err = b.expander.open(p); err != nil {
			return fmt.Errorf("%s: %w", locked[i].Name, err)
		}
		return nil
	})
}

// seedTree is what is in the root before the first package.
func seedTree(s system) (*tree.Tree, error) {
	entries := append(assetFiles("dpkg.d"),
		tree.NewFile("/var/lib/dpkg/status", 0o644, s.status()),
		tree.NewFile("/var/lib/dpkg/info/format", 0o644, []byte("1\n")),
		tree.NewFile("/var/lib/dpkg/info/"+bake.PlaceholderPackage+".list", 0o644, nil),
	)
	// sshd's package makes no key where it finds a file.
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		entries = append(entries, tree.NewFile("/etc/ssh/ssh_host_"+kind+"_key", 0o600, nil))
	}
	return treeOf(entries...)
}

// runDpkg installs the waves in order, while the packages of later ones are still being decompressed.
func (b *baker) runDpkg(ctx context.Context, seed *tree.Tree, waves []wave, out *tree.Builder) error {
	dir, err := b.expander.folder()
	if err != nil {
		return err
	}
	// The mounter shares the expanding, and must not take dpkg's failure for its own.
	shared := ctx
	g, ctx := errgroup.WithContext(ctx)
	expanded := make(chan wave, len(waves))
	g.Go(func() error {
		defer close(expanded)
		for _, w := range waves {
			plain, err := b.expander.expand(shared, w.debs)
			if err != nil || ctx.Err() != nil {
				return cmp.Or(err, context.Cause(ctx))
			}
			expanded <- wave{plain, w.command}
		}
		return nil
	})
	g.Go(func() error {
		essential, ok := <-expanded
		if !ok {
			return nil
		}
		box, err := b.bootstrap(ctx, seed, essential.debs, dir)
		if err != nil {
			return err
		}
		defer b.cache.Meanwhile(box.Close)
		if err := b.dpkg(ctx, box, essential); err != nil {
			return err
		}
		for w := range expanded {
			if err := b.dpkg(ctx, box, w); err != nil {
				return err
			}
		}
		return box.Contents(ctx, out)
	})
	return g.Wait()
}

// bootstrap starts a sandbox that holds the packages' files as they are, which is enough to run their programs.
func (b *baker) bootstrap(ctx context.Context, seed *tree.Tree, debs []*apt.Deb, input string) (*sandbox.Sandbox, error) {
	t, err := tree.Temporary(b.cache, func(out *tree.Builder) error {
		if err := addPackageFiles(out, debs); err != nil {
			return err
		}
		return out.Graft(seed)
	})
	if err != nil {
		return nil, err
	}
	return sandbox.Start(ctx, b.cache, t.Entries, sandbox.Options{Input: input, Files: map[string][]byte{standInPath: standIn}})
}

func baseFilesFirst(a, b *apt.Deb) int {
	rank := func(d *apt.Deb) int { return -slices.Index([]string{"base-passwd", "base-files"}, d.Package) }
	return cmp.Compare(rank(a), rank(b))
}

// dpkg installs one wave. The order is fixed, because it decides the ids of system users.
func (b *baker) dpkg(ctx context.Context, box *sandbox.Sandbox, w wave) error {
	args := slices.Concat(w.command, []string{"--force-unsafe-io", "--force-confold", "--log=/dev/null", "--install"})
	for _, d := range slices.SortedStableFunc(slices.Values(w.debs), baseFilesFirst) {
		args = append(args, path.Join(sandbox.InputDir, filepath.Base(d.Path)))
	}
	return b.runIn(ctx, box, "dpkg", sandbox.Command{Args: args, Env: packageEnv()})
}

// packageEnv keeps packages' scripts from asking questions and from talking to a running system.
func packageEnv() []string {
	return []string{"DEBIAN_FRONTEND=noninteractive", "DEBCONF_NONINTERACTIVE_SEEN=true", "SYSTEMD_OFFLINE=1", "INITRD=No"}
}

// runIn runs a command in a sandbox. Its output goes to the debug log, and what matters of it into an error.
func (b *baker) runIn(ctx context.Context, box *sandbox.Sandbox, name string, cmd sandbox.Command) error {
	output := &commandOutput{log: b.log.With("from", name)}
	err := box.Run(ctx, cmd, output)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case strings.Contains(output.quote(), "No space left on device"):
		return fmt.Errorf("%s: %w", name, syscall.ENOSPC)
	}
	return fmt.Errorf("%s failed: %w%s", name, err, output.quote())
}
