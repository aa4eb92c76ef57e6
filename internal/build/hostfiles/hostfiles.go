// Package hostfiles chooses what a build may take from a directory of its host.
//
// It leaves out what builds write (outputs, locks and caches) and version control's
// directories. Each is recognized by its identity or its content, never by the path that leads to it.
package hostfiles

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/internal/ignore"
)

// Build says where a build reads and writes.
type Build struct {
	// Name is the image's name.
	Name string
	// RecipeDir has the recipe. Output gets the outputs, and need not exist yet.
	RecipeDir, Output string
	// OutputSuffixes follow an image's name in the names of the files that a build can write.
	OutputSuffixes []string
	Log            *slog.Logger
}

// File is a file, directory or link to take.
type File struct {
	// Name is relative to the listed directory, with slashes.
	Name string
	Info fs.FileInfo
}

// Options are the settings of List.
type Options struct {
	Exclude ignore.Patterns
	// FollowLinks lists what each symlink leads to in its place.
	FollowLinks bool
}

// List returns what to take from files, each directory before its content.
// The result is the same whether or not a build has written there yet.
func (b Build) List(ctx context.Context, files fs.FS, o Options) ([]File, error) {
	top, err := fs.Stat(files, ".")
	if err != nil {
		return nil, err
	}
	w := &walker{Build: b, Options: o, files: files, outputParents: ancestors(b.Output), recipeParents: ancestors(b.RecipeDir)}
	onlyBuilds, err := w.walk(ctx, ".", top)
	if onlyBuilds {
		return nil, errors.New("it holds nothing but a build's outputs or cache, which never go into an image")
	}
	return w.taken, err
}

type walker struct {
	Build
	Options
	files                        fs.FS
	outputParents, recipeParents directories
	taken                        []File
}

// walk takes a directory's content. onlyBuilds says that it took nothing, and that the directory exists for builds' outputs.
func (w *walker) walk(ctx context.Context, dir string, info fs.FileInfo) (onlyBuilds bool, err error) {
	entries, err := fs.ReadDir(w.files, dir)
	if err != nil {
		return false, err
	}
	before := len(w.taken)
	forBuilds := w.outputParents.has(info)
	images := w.imagesIn(w.files, dir, info, entries)
	for _, entry := range entries {
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		if !entry.IsDir() && w.isOutput(entry.Name(), images) {
			forBuilds = true
			continue
		}
		leftOut, err := w.visit(ctx, path.Join(dir, entry.Name()), entry)
		if err != nil {
			return false, err
		}
		forBuilds = forBuilds || leftOut
	}
	return forBuilds && len(w.taken) == before, nil
}

// visit takes one entry, with all that is in it. forBuilds says that it was left out as a build's directory.
func (w *walker) visit(ctx context.Context, name string, entry fs.DirEntry) (forBuilds bool, err error) {
	if isVersionControl(entry.Name()) || w.Exclude.Match(name, entry.IsDir()) {
		return false, nil
	}
	info, err := w.stat(name, entry)
	switch {
	case err != nil:
		return false, err
	case info.Mode().IsRegular() && isLock(w.files, name), info.IsDir() && isRepository(w.files, name):
		return false, nil
	case info.IsDir() && isCache(w.files, name):
		return true, nil
	case info.IsDir() && w.isOutputDir(info) && !w.recipeParents.has(info):
		w.warnOfOtherFiles(name, info)
		return true, nil
	}
	at := len(w.taken)
	w.taken = append(w.taken, File{name, info})
	if !info.IsDir() {
		return false, nil
	}
	forBuilds, err = w.walk(ctx, name, info)
	if err != nil {
		return false, err
	}
	if forBuilds {
		w.taken = w.taken[:at]
	}
	return forBuilds, nil
}

// warnOfOtherFiles names a file that is left out with the output directory although no build wrote it, such as a log.
func (w *walker) warnOfOtherFiles(dir string, info fs.FileInfo) {
	entries, _ := fs.ReadDir(w.files, dir) // nothing in it is needed
	images := w.imagesIn(w.files, dir, info, entries)
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !w.isOutput(e.Name(), images) }); i >= 0 {
		w.Log.Warn(fmt.Sprintf("%s is left out of the image with all of the output directory", path.Join(dir, entries[i].Name())))
	}
}

func (w *walker) stat(name string, entry fs.DirEntry) (fs.FileInfo, error) {
	if w.FollowLinks {
		return fs.Stat(w.files, name)
	}
	return entry.Info()
}

func (b Build) isOutputDir(info fs.FileInfo) bool {
	output, err := os.Stat(b.Output)
	return err == nil && os.SameFile(info, output)
}

// Check rejects a source that is, or lies in, a directory that List leaves out as a cache or as version control's,
// and one that is an output of this image. Any other file may be named, such as a lock or another image's bundle.
func (b Build) Check(source string) error {
	resolved, err := resolve(source)
	if err != nil {
		return err
	}
	// A recipe may itself be kept in such a place.
	recipeParents := ancestors(b.RecipeDir)
	for p := resolved; p != filepath.Dir(p); p = filepath.Dir(p) {
		info, err := os.Stat(p)
		switch {
		case err != nil:
			return err
		case recipeParents.has(info):
		case isVersionControl(filepath.Base(p)) || isRepository(Dir(p), "."):
			return fmt.Errorf("%s belongs to version control, which can hold credentials and never goes into an image; "+
				"copy what you need out of it", p)
		case isCache(Dir(p), "."):
			return fmt.Errorf("%s is a build's cache, which never goes into an image", p)
		}
	}
	dir := filepath.Dir(resolved)
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if b.isOutput(filepath.Base(resolved), map[string]bool{b.Name: true}) && (b.isOutputDir(info) || isBuiltIn(Dir(dir), ".", b.Name)) {
		return fmt.Errorf("%s is an output of this image, so each build would hold the one before", resolved)
	}
	return nil
}

// resolve returns an absolute path without links.
func resolve(name string) (string, error) {
	if !filepath.IsAbs(name) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		// filepath.Join would take ".." from the working directory's name, which may hold a link.
		name = dir + string(filepath.Separator) + name
	}
	return filepath.EvalSymlinks(name)
}

type directories []fs.FileInfo

func (d directories) has(info fs.FileInfo) bool {
	return slices.ContainsFunc(d, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) })
}

// ancestors returns dir and the directories above it, as far as they exist.
func ancestors(dir string) (all directories) {
	if dir == "" {
		return nil
	}
	resolved, err := resolve(dir)
	if err != nil && dir != filepath.Dir(dir) {
		return ancestors(filepath.Dir(dir))
	}
	for last := ""; resolved != last; last, resolved = resolved, filepath.Dir(resolved) {
		if info, err := os.Stat(resolved); err == nil {
			all = append(all, info)
		}
	}
	return all
}

// Dir is os.DirFS, but also takes names that are not UTF-8.
type Dir string

// Open opens a file in the directory.
func (d Dir) Open(name string) (fs.File, error) { return os.Open(filepath.Join(string(d), name)) }

// Stat does not open the file, which for a named pipe would block.
func (d Dir) Stat(name string) (fs.FileInfo, error) { return os.Stat(filepath.Join(string(d), name)) }
