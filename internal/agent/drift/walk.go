package drift

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// walker compares a node's files with its image's. It follows no symlink, and changes nothing.
type walker struct {
	root    string
	ignored mtree.Patterns
	// open are the folders in which files may be added.
	open []string
	// quick trusts a file that has not been written to, and images includes containerd's store.
	quick, images bool
	// hasty trusts the files in a folder of /usr that has neither gained nor lost a name, which is nearly all files.
	hasty  bool
	report func(mtree.Change) error

	compare *mtree.Comparer
	entries int
}

// found is a name on the node.
type found struct {
	*mtree.Entry
	device uint64
	// untouched says that nothing has changed it since the image was built.
	untouched bool
}

func (w *walker) run(ctx context.Context, list *mtree.Reader) (err error) {
	if w.compare, err = mtree.Compare(list, func(c mtree.Change) error { return w.changed(ctx, c) }); err != nil {
		return err
	}
	if err := w.visit(ctx, "/", 0); err != nil {
		return err
	}
	return w.compare.Finish()
}

func (w *walker) real(p string) string { return filepath.Join(w.root, p) }

func (w *walker) watches(p string) bool {
	return !w.ignored.Match(p) && (!isIn(p, state()) || w.images && isIn(p, stores()))
}

func (w *walker) mayBeAdded(p string) bool {
	if entry := storeEntry(p); entry != "" {
		return entry == p
	}
	return !isIn(p, system()) || isIn(p, w.open)
}

func (w *walker) visit(ctx context.Context, p string, parentDevice uint64) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	watched := w.watches(p)
	if !watched && (!w.images || w.ignored.Match(p) || !leadsTo(p, stores())) {
		_, err := w.compare.Find(p)
		return errors.Join(err, w.compare.Skip(p))
	}
	now, err := describe(w.real(p), p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has just gone, and is missing like any other
	} else if err != nil {
		return err
	}
	was, err := w.compare.Find(p)
	if err != nil {
		return err
	}
	if was == nil && (w.mayBeAdded(p) || now.Type == mtree.Dir && now.device != parentDevice) { // a disk of data is mounted there
		return nil
	}
	if watched {
		w.entries++
		err := w.compare.Judge(was, now.Entry, func() (string, error) {
			if w.quick && now.untouched {
				return was.SHA256, nil
			}
			return w.digest(ctx, p)
		})
		if err != nil {
			return err
		}
	}
	if now.Type != mtree.Dir {
		return w.compare.Skip(p)
	}
	if w.hasty && now.untouched && mtree.IsBelow(p, "/usr") && !isIn(p, []string{"/usr/local"}) {
		return w.visitListedFolders(ctx, now)
	}
	return w.visitFolder(ctx, now)
}

// visitListedFolders takes the rest of what is in a folder to be as listed.
func (w *walker) visitListedFolders(ctx context.Context, dir found) (err error) {
	for err == nil {
		next := w.compare.Peek()
		if next == nil || !mtree.IsBelow(next.Path, dir.Path) {
			break
		}
		if next.Type == mtree.Dir {
			err = w.visit(ctx, next.Path, dir.device)
		}
		if err == nil && w.compare.Peek() == next {
			_, err = w.compare.Find(next.Path)
		}
	}
	return err
}

func (w *walker) visitFolder(ctx context.Context, dir found) error {
	f, err := openQuietly(w.real(dir.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	names, err := f.Readdirnames(0)
	if f.Close(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if err := w.visit(ctx, path.Join(dir.Path, name), dir.device); err != nil {
			return err
		}
	}
	return nil
}

// digest returns "" for a file that has just gone.
func (w *walker) digest(ctx context.Context, p string) (string, error) {
	f, err := openQuietly(w.real(p))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer f.Close()
	return mtree.Digest(ctx, f)
}

func (w *walker) exists(p string) bool {
	_, err := os.Lstat(w.real(p))
	return err == nil
}

// changed passes on the changes that matter.
func (w *walker) changed(ctx context.Context, c mtree.Change) (err error) {
	p := c.Path()
	switch entry := storeEntry(p); {
	case !w.watches(p), slices.Contains(stores(), p), entry != "" && !w.exists(entry):
		return nil
	case c.Was == nil && c.Now.Type == mtree.Dir: // a folder counts by what is in it
		return nil
	}
	if c.Now != nil && c.Now.Type == mtree.File && c.Now.SHA256 == "" {
		if c.Now.SHA256, err = w.digest(ctx, p); err != nil {
			return err
		}
	}
	return w.report(c)
}
