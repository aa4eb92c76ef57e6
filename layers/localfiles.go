package layers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/ignore"
)

// localSource reads the file, directory or archive of the build host that an entry's from names.
func (b *baker) localSource(ctx context.Context, f fileEntry, exclude ignore.Patterns) (t *tree.Tree, hit bool, err error) {
	from := localPath(b.recipe, f.From)
	info, err := os.Stat(from)
	if err != nil {
		return nil, false, b.recipe.Errorf(f.field+".from", "%w", err)
	}
	if err := b.host.Check(from); err != nil {
		return nil, false, b.recipe.Errorf(f.field+".from", "%w", err)
	}
	if f.Extract {
		return b.localArchive(ctx, f, from, info, exclude)
	}
	files := []hostfiles.File{{Name: ".", Info: info}}
	if info.IsDir() {
		content, err := b.host.List(ctx, hostfiles.Dir(from), hostfiles.Options{Exclude: exclude})
		if err != nil {
			return nil, false, b.recipe.Errorf(f.field+".from", "%s: %w", from, err)
		}
		files = append(files, content...)
	}
	t, err = tree.Temporary(b.cache, func(out *tree.Builder) error {
		for _, file := range files {
			if err := addLocal(ctx, b.cache, out, from, file); err != nil {
				return err
			}
		}
		return nil
	})
	// This comes last because its cure is no cure for a copy of the signing key.
	if err == nil && f.Mode == "" {
		err = checkPublic(from, files)
	}
	if err == nil && f.Mode == "" && slices.ContainsFunc(t.Entries, isReadable) {
		err = checkPublicParents(b.host.RecipeDir, from)
	}
	if err != nil {
		return nil, false, b.recipe.Errorf(f.field+".from", "%w", err)
	}
	return t, false, nil
}

// addLocal adds one file of the source from. Like git it keeps only whether a file
// is executable, so that the image does not depend on a umask. It follows no symlink.
func addLocal(ctx context.Context, c *cache.Cache, out *tree.Builder, from string, file hostfiles.File) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	hostPath, e := filepath.Join(from, file.Name), tree.Entry{Path: path.Join("/", file.Name), Mode: 0o644}
	switch mode := file.Info.Mode(); {
	case mode.IsDir():
		return out.Add(tree.Entry{Path: e.Path, Type: tree.Dir, Mode: 0o755, Implied: true})
	case mode&fs.ModeSymlink != 0:
		target, err := os.Readlink(hostPath)
		if err != nil {
			return err
		}
		return out.Add(tree.NewSymlink(e.Path, target))
	case !mode.IsRegular():
		return fmt.Errorf("%s is not a file, folder or symlink; leave it out with exclude", hostPath)
	case mode&0o100 != 0:
		e.Mode = 0o755
	}
	if file.Name == "." {
		e.Path, out.Note = loneFile, []byte(isLone)
	}
	if err := hostfiles.SearchKey(ctx, c, hostPath); err != nil {
		return err
	}
	content, err := os.Open(hostPath)
	if err != nil {
		return err
	}
	defer content.Close()
	return out.AddFile(e, content)
}

// checkPublic refuses files that not everyone may read on the host, since in the image everyone could.
// To keep their modes instead would make the image depend on the umask.
func checkPublic(from string, files []hostfiles.File) error {
	// closedBy has, for each path, the outermost one at or above it that keeps others out.
	closedBy := map[string]*hostfiles.File{}
	for i, file := range files {
		closed := closedBy[path.Dir(file.Name)]
		if closed == nil && isPrivate(file.Info) {
			closed = &files[i]
		}
		if closed != nil && file.Info.Mode().IsRegular() {
			return privateError(filepath.Join(from, closed.Name), closed.Info, fmt.Sprintf("-R go+rX %q", from))
		}
		if closed != nil {
			closedBy[file.Name] = closed
		}
	}
	return nil
}

// checkPublicParents refuses a source below a private directory that is inside the recipe's, as it is named or where its links lead.
func checkPublicParents(recipeDir, from string) error {
	top, err := os.Stat(recipeDir)
	if err != nil {
		return err
	}
	named, err := filepath.Abs(from)
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(named)
	if err != nil {
		return err
	}
	return cmp.Or(checkPublicUpTo(top, named), checkPublicUpTo(top, resolved))
}

// checkPublicUpTo passes a path that is not below top.
func checkPublicUpTo(top fs.FileInfo, p string) error {
	var refusal error
	for p != filepath.Dir(p) {
		p = filepath.Dir(p)
		info, err := os.Stat(p)
		switch {
		case err != nil:
			return err
		case os.SameFile(info, top):
			return refusal
		case isPrivate(info):
			refusal = privateError(p, info, fmt.Sprintf("go+rX %q", p))
		}
	}
	return nil
}

func isReadable(e tree.Entry) bool { return e.Type == tree.File && e.Mode&0o004 != 0 }

func isPrivate(info fs.FileInfo) bool {
	if info.IsDir() {
		return info.Mode()&0o005 != 0o005
	}
	return info.Mode()&0o004 == 0
}

func privateError(name string, info fs.FileInfo, chmodArgs string) error {
	return fmt.Errorf(`%s is private (mode %04o), and every user of a node could read what it holds. To keep it private, add mode: "0600", or exclude it; `+
		`if it is no secret, run: chmod %s`, name, info.Mode().Perm(), chmodArgs)
}

// localArchive unpacks an archive from where it is, so that the cache holds its files only.
func (b *baker) localArchive(ctx context.Context, f fileEntry, from string, info fs.FileInfo, exclude ignore.Patterns) (*tree.Tree, bool, error) {
	if err := hostfiles.SearchKey(ctx, b.cache, from); err != nil {
		return nil, false, b.recipe.Errorf(f.field+".from", "%w", err)
	}
	archive, err := cache.HashFile(from)
	if err != nil {
		return nil, false, b.recipe.Errorf(f.field+".from", "%w", err)
	}
	get := func() (cache.Blob, error) { return archive, nil }
	t, hit, err := b.fromBlob(ctx, f.field, archive.SHA256, unpackVersion, get, func(ctx context.Context, out *tree.Builder, file *os.File) error {
		if err := unpack(ctx, out, file); err != nil {
			return err
		}
		// The tree is cached under the digest, so that must be the digest of what was read.
		if again, err := cache.HashFile(from); err != nil || again != archive {
			return errors.Join(fmt.Errorf("%s changed while it was read", from), err)
		}
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	t = without(t, exclude)
	if f.Mode != "" || !slices.ContainsFunc(t.Entries, isReadable) {
		return t, hit, nil
	}
	if err = checkPublicParents(b.host.RecipeDir, from); isPrivate(info) {
		err = privateError(from, info, fmt.Sprintf("go+r %q", from))
	}
	if err != nil {
		return nil, false, b.recipe.Errorf(f.field+".from", "%w", err)
	}
	return t, hit, nil
}
