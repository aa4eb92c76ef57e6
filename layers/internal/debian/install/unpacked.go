package install

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// stagingPrefix starts the names of the directories that are in the root only while dpkg runs.
	stagingPrefix = "/.nodebake-"
	// skeletonPath is where a package's tree has its skeleton; see apt.Deb.Split.
	skeletonPath = "/.skeleton.deb"
)

// stagingDir is where a package's tree is while dpkg installs it.
func stagingDir(d *apt.Deb) string {
	return fmt.Sprintf("%s%s_%.8s", stagingPrefix, path.Base(d.Package), digestOf(d))
}

// unpacked is a package with its cached tree. That has its files as they are, without manuals and translations.
type unpacked struct {
	*apt.Deb
	tree *tree.Tree
}

// These agree with dpkg.d/etc/dpkg/dpkg.cfg.d. dpkg fails on a file that it wants and the tree lacks.
var (
	documentation = regexp.MustCompile(`^(\./)?usr/share/(doc|man|info|locale|lintian)/.`)
	copyright     = regexp.MustCompile(`^(\./)?usr/share/doc/.+/copyright$`)
)

func unpack(ctx context.Context, c *cache.Cache, d *apt.Deb) (unpacked, error) {
	t, _, err := tree.Cached(ctx, c, cache.Key("package", CacheVersion, digestOf(d)), func(out *tree.Builder) error {
		var members []string
		skeleton, err := d.Split(ctx, stagingDir(d), func(h *tar.Header, content io.Reader) error {
			kept := !documentation.MatchString(h.Name) || h.Typeflag == tar.TypeReg && copyright.MatchString(h.Name)
			if kept || h.Typeflag != tar.TypeReg {
				members = append(members, fmt.Sprintf("%q %c %o %d:%d %q:%q %q", h.Name, h.Typeflag, h.Mode, h.Uid, h.Gid, h.Uname, h.Gname, h.Linkname))
			}
			if !kept {
				return nil
			}
			return out.AddTarEntry(h, content)
		})
		if err != nil {
			return err
		}
		out.Note = []byte(cache.Key(members, d.Architecture, d.MultiArch, d.RelatedNames(), d.Triggers))
		return out.AddFile(tree.Entry{Path: skeletonPath, Mode: 0o600}, bytes.NewReader(skeleton))
	})
	return unpacked{d, t}, err
}

// shape is a digest of what others can see of the package without reading its files: their names, owners and modes, and its relations.
func (p unpacked) shape() string { return string(p.tree.Note) }

// files returns the package's tree without the skeleton.
func (p unpacked) files() *tree.Tree {
	isSkeleton := func(e tree.Entry) bool { return e.Path == skeletonPath }
	return &tree.Tree{Entries: slices.DeleteFunc(slices.Clone(p.tree.Entries), isSkeleton)}
}

// addFiles adds packages' files as they are, which is enough to run their binaries.
func (in *Installer) addFiles(ctx context.Context, out *tree.Builder, debs []*apt.Deb) error {
	packages, err := in.unpacker.unpack(ctx, baseFilesFirst(debs))
	if err != nil {
		return err
	}
	for _, p := range packages {
		if err := out.Graft(p.files()); err != nil {
			return fmt.Errorf("package %s: %w", p.Package, err)
		}
	}
	return nil
}

// bootstrap returns a root with the packages' files as they are, and extra.
func (in *Installer) bootstrap(ctx context.Context, debs []*apt.Deb, extra *tree.Tree) (*tree.Tree, error) {
	root := tree.NewBuilder()
	if err := in.addFiles(ctx, root, debs); err != nil {
		return nil, err
	}
	err := root.Graft(extra)
	return root.Tree(), err
}

// StartWithLibc starts a sandbox that has only some files, and the C library from among the locked packages.
func (in *Installer) StartWithLibc(ctx context.Context, locked []manifests.LockedPackage, files *tree.Tree) (*sandbox.Sandbox, error) {
	libc, err := in.download(ctx, slices.DeleteFunc(slices.Clone(locked), func(p manifests.LockedPackage) bool {
		return p.Name != "base-files" && p.Name != "libc6"
	}))
	if err != nil {
		return nil, err
	}
	return in.onPackages(libc, files, false)(ctx, sandbox.Options{})
}
