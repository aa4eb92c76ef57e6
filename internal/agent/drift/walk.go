package drift

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// thoroughness says how much a walk trusts change times.
type thoroughness int

const (
	// readAll hashes every file.
	readAll thoroughness = iota
	// trustFiles does not read a file that has not been written to.
	trustFiles
	// trustDirs also skips the files in a directory of /usr that has neither gained nor lost an entry, which is nearly all files.
	trustDirs
)

// walker compares a node's files with its image's. It follows no symlink, and changes nothing.
type walker struct {
	root         string
	scope        scope
	thoroughness thoroughness
	// stat is replaced in tests, which cannot set a change time.
	stat func(hostPath, p string) (file, error)

	compare *mtree.Comparer
	// changes are the differences from the image, in the order of the list.
	changes []mtree.Change
	// entries counts the paths that were compared.
	entries int
}

// file is an entry on the node.
type file struct {
	*mtree.Entry
	device uint64
	// untouched is set if nothing has changed it since the image was built.
	untouched bool
}

// walk compares a node with the list of files that its manifest names.
func walk(ctx context.Context, h *host.Host, m *manifests.Manifest, s scope, t thoroughness) (*walker, error) {
	root, err := filepath.EvalSymlinks(h.Root)
	if err != nil {
		return nil, err
	}
	f, err := h.Open(m.FileList.Path)
	if err != nil {
		return nil, fileListError(m, err)
	}
	defer f.Close()
	list, err := mtree.Open(ctx, f, m.FileList.SHA256)
	if err != nil {
		return nil, fileListError(m, err)
	}
	w := &walker{root: root, scope: s, thoroughness: t, stat: stat}
	return w, w.run(ctx, list)
}

func (w *walker) run(ctx context.Context, list *mtree.Reader) (err error) {
	w.compare, err = mtree.Compare(list, func(c mtree.Change) error {
		relevant, err := w.refine(ctx, c)
		if relevant {
			w.changes = append(w.changes, c)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := w.visit(ctx, "/", 0); err != nil {
		return err
	}
	return w.compare.Finish("/")
}

func fileListError(m *manifests.Manifest, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return needsRoot(err)
	}
	return fault.New(fault.NoManifest, "the image's list of files, %s, is unusable: %w", m.FileList.Path, err)
}

func needsRoot(err error) error { return fault.New(fault.Other, "%w", err).WithHint("run it as root") }

func (w *walker) hostPath(p string) string { return filepath.Join(w.root, p) }

func (w *walker) exists(p string) bool {
	_, err := os.Lstat(w.hostPath(p))
	return err == nil
}

func (w *walker) visit(ctx context.Context, p string, parentDevice uint64) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	included := w.scope.includes(p)
	if !included && !w.scope.leadsToImages(p) {
		_, err := w.compare.Find(p)
		return errors.Join(err, w.compare.Skip(p))
	}
	now, err := w.stat(w.hostPath(p), p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has just been removed, and is reported as missing
	}
	if err != nil {
		return err
	}
	was, err := w.compare.Find(p)
	if err != nil {
		return err
	}
	isMountPoint := now.Type == mtree.Dir && now.device != parentDevice
	if was == nil && (w.scope.mayBeAdded(p) || isMountPoint) {
		return nil
	}
	if included {
		if err := w.compareEntry(ctx, was, now); err != nil {
			return err
		}
	}
	switch {
	case now.Type != mtree.Dir:
		return w.compare.Skip(p)
	case w.thoroughness == trustDirs && now.untouched && mtree.IsBelow(p, "/usr") && !paths.Within(p, "/usr/local"):
		return w.visitListedSubdirs(ctx, now)
	}
	return w.visitChildren(ctx, now)
}

func (w *walker) compareEntry(ctx context.Context, was *mtree.Entry, now file) error {
	w.entries++
	return w.compare.Check(was, now.Entry, func() (string, error) {
		if w.thoroughness != readAll && now.untouched {
			return was.SHA256, nil
		}
		return w.digest(ctx, now.Path)
	})
}

// visitListedSubdirs assumes that everything else in dir is as listed.
func (w *walker) visitListedSubdirs(ctx context.Context, dir file) error {
	for {
		next := w.compare.Peek()
		if next == nil || !mtree.IsBelow(next.Path, dir.Path) {
			return nil
		}
		if next.Type == mtree.Dir {
			if err := w.visit(ctx, next.Path, dir.device); err != nil {
				return err
			}
		}
		if w.compare.Peek() == next {
			if _, err := w.compare.Find(next.Path); err != nil {
				return err
			}
		}
	}
}

func (w *walker) visitChildren(ctx context.Context, dir file) error {
	names, err := readDirNames(w.hostPath(dir.Path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if err := w.visit(ctx, path.Join(dir.Path, name), dir.device); err != nil {
			return err
		}
	}
	// A trusted parent would take whatever is left for granted.
	return w.compare.Finish(dir.Path)
}

func readDirNames(dir string) ([]string, error) {
	f, err := openNoAtime(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

// digest returns "" for a file that has just been removed.
func (w *walker) digest(ctx context.Context, p string) (string, error) {
	f, err := openNoAtime(w.hostPath(p))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer f.Close()
	return mtree.Digest(ctx, f)
}

// refine reports whether a change is relevant and, if so, fills in the digest of the file that is there now.
func (w *walker) refine(ctx context.Context, c mtree.Change) (relevant bool, err error) {
	p := c.Path()
	if !w.scope.includes(p) || slices.Contains(imageStores, p) {
		return false, nil
	}
	if entry := storeEntry(p); entry != "" && !w.exists(entry) {
		return false, nil // containerd has collected it
	}
	if c.Was == nil && c.Now.Type == mtree.Dir {
		return false, nil // an added directory counts by its files
	}
	if c.Now != nil && c.Now.Type == mtree.File && c.Now.SHA256 == "" {
		c.Now.SHA256, err = w.digest(ctx, p)
	}
	return err == nil, err
}
