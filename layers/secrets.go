package layers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/nodebake/nodebake/internal/build/secretscan"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// maxGeneratedKey bounds the files that every build searches. Larger generated ones are caches and databases.
const maxGeneratedKey = 64 << 10

func scannedFile(e *tree.Entry) secretscan.File {
	return secretscan.File{Path: e.Path, Open: func() (io.ReadCloser, error) { return e.Open() }}
}

// checkShareable refuses a layer that holds a secret, allowed in the image or not: more people can read a shared cache.
func checkShareable(ctx context.Context, t *tree.Tree) error {
	walk := func(dir string, visit func(secretscan.File) error) error {
		for i := range t.Entries {
			e := &t.Entries[i]
			if e.Type != tree.File || e.Size == 0 || dir != "/" && !isUnder(e.Path, dir) {
				continue
			}
			if err := visit(scannedFile(e)); err != nil {
				return err
			}
		}
		return nil
	}
	var found []string
	if err := secretscan.ScanAll(ctx, walk, func(p, what string) { found = append(found, mtree.Printable(p)+" holds "+what) }); err != nil {
		return err
	}
	switch len(found) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s, and a layer with a secret is never sent", found[0])
	}
	return fmt.Errorf("%s (and %d more), and a layer with a secret is never sent", found[0], len(found)-1)
}

// checkGeneratedKeys refuses a key that a package's script drew and that is still in the image, unless the image allows it.
// Such a key cannot simply be left out, because most programs do not start without theirs.
func checkGeneratedKeys(ctx context.Context, s stack, view *tree.View) error {
	list, err := view.ReadFile(secretscan.AllowedPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	allowed, err := secretscan.ParseAllowed(list)
	if err != nil {
		return err
	}
	var scanner secretscan.Scanner
	var found []string
	for _, e := range generatedFiles(s.only("base"), view) {
		what, err := scanner.ScanFile(ctx, scannedFile(e))
		if err != nil {
			return err
		}
		if !secretscan.IsKey(what) || allowed.Match(e.Path) {
			continue
		}
		shipped, err := isShipped(view, e.Path)
		if err != nil {
			return err
		}
		if !shipped {
			found = append(found, mtree.Printable(e.Path))
		}
	}
	if found == nil {
		return nil
	}
	return fmt.Errorf("a package generated a key during the build, which every node would share: %s; "+
		"remove it in a run script and let each node make its own, or name it in the image's %s", strings.Join(found, ", "), secretscan.AllowedPath)
}

// generatedFiles returns the layers' small files that have no time of their own, and that view has unchanged.
func generatedFiles(s stack, view *tree.View) (files []*tree.Entry) {
	for _, l := range s {
		for _, t := range l.trees {
			for i := range t.Entries {
				e := &t.Entries[i]
				if e.Type != tree.File || e.Size == 0 || e.Size > maxGeneratedKey || e.Seconds() != tree.Epoch {
					continue
				}
				if final := view.Lstat(e.Path); final != nil && final.SHA256 == e.SHA256 {
					files = append(files, e)
				}
			}
		}
	}
	return files
}

// isShipped reports whether a package's archive has the path. A package that was built just now has no times of its own either.
func isShipped(view *tree.View, p string) (bool, error) {
	for _, e := range view.ReadDir(secretscan.DpkgInfoDir) {
		if path.Ext(e.Path) != ".list" {
			continue
		}
		list, err := view.ReadFile(e.Path)
		if err != nil {
			return false, err
		}
		for name := range strings.SplitSeq(string(list), "\n") {
			if name == p || "/usr"+name == p { // /lib and /bin lead into /usr
				return true, nil
			}
		}
	}
	return false, nil
}
