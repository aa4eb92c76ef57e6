package filesource

import (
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
	"github.com/nodebake/nodebake/layers/internal/extract"
)

// local is the file, directory or archive on the build host that an entry's from names.
type local struct {
	Reader
	path    string
	exclude ignore.Patterns
	// hasMode means that the recipe decides who may read the files, so they may be private on the host.
	hasMode bool
}

func (l local) read(ctx context.Context, isArchive bool) (source, error) {
	info, err := os.Stat(l.path)
	if err != nil {
		return source{}, err
	}
	if err := l.Host.Check(l.path); err != nil {
		return source{}, err
	}
	if isArchive {
		return l.readArchive(ctx, info)
	}
	return l.readFiles(ctx, info)
}

func (l local) readFiles(ctx context.Context, info fs.FileInfo) (source, error) {
	files := []hostfiles.File{{Name: ".", Info: info}}
	if info.IsDir() {
		content, err := l.Host.List(ctx, hostfiles.Dir(l.path), hostfiles.Options{Exclude: l.exclude})
		if err != nil {
			return source{}, fmt.Errorf("%s: %w", l.path, err)
		}
		files = append(files, content...)
	}
	t, err := tree.Temporary(l.Cache, func(out *tree.Builder) error {
		for _, file := range files {
			if err := l.add(ctx, out, file); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return source{}, err
	}
	s := source{tree: t, single: !info.IsDir()}
	if l.hasMode {
		return s, nil
	}
	// This comes after the search for the signing key, because it advises setting a mode, which is wrong for that key.
	if err := checkPublic(l.path, files); err != nil {
		return source{}, err
	}
	if !slices.ContainsFunc(t.Entries, isWorldReadable) {
		return s, nil
	}
	return s, checkPublicParents(l.Host.RecipeDir, l.path)
}

// add adds one file. Like git it keeps only whether a file is executable, so that
// the image does not depend on a umask. It follows no symlink.
func (l local) add(ctx context.Context, out *tree.Builder, file hostfiles.File) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	hostPath := filepath.Join(l.path, file.Name)
	e := tree.Entry{Path: path.Join("/", file.Name), Mode: 0o644}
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
		return fmt.Errorf("%s is not a file, directory or symlink; leave it out with exclude", hostPath)
	case mode&0o100 != 0:
		e.Mode = 0o755
	}
	if file.Name == "." {
		e.Path = singlePath
	}
	if err := hostfiles.SearchKey(ctx, l.Cache, hostPath); err != nil {
		return err
	}
	content, err := os.Open(hostPath)
	if err != nil {
		return err
	}
	defer content.Close()
	return out.AddFile(e, content)
}

// readArchive extracts an archive from where it is, so that the cache holds only its files.
func (l local) readArchive(ctx context.Context, info fs.FileInfo) (source, error) {
	if err := hostfiles.SearchKey(ctx, l.Cache, l.path); err != nil {
		return source{}, err
	}
	archive, err := cache.HashFile(l.path)
	if err != nil {
		return source{}, err
	}
	method := extract.Archive
	method.Fill = func(ctx context.Context, out *tree.Builder, f *os.File) error {
		if err := extract.Archive.Fill(ctx, out, f); err != nil {
			return err
		}
		// The tree is cached under the digest, so that must be the digest of what was read.
		if again, err := cache.HashFile(l.path); err != nil || again != archive {
			return errors.Join(fmt.Errorf("%s changed while it was read", l.path), err)
		}
		return nil
	}
	t, hit, err := method.Cached(ctx, l.Cache, archive.SHA256, func() (cache.Blob, error) { return archive, nil })
	if err != nil {
		return source{}, err
	}
	s := source{tree: without(t, l.exclude), cacheHit: hit}
	if l.hasMode || !slices.ContainsFunc(s.tree.Entries, isWorldReadable) {
		return s, nil
	}
	if isPrivate(info) {
		return source{}, privateError(l.path, info, fmt.Sprintf("go+r %q", l.path))
	}
	return s, checkPublicParents(l.Host.RecipeDir, l.path)
}
