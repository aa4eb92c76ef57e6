package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// MirrorOptions are the settings of Mirror. Options.Mirror is a mirror to copy from.
type MirrorOptions struct {
	Options
	// Locked makes a missing or stale lock an error, and leaves the lock alone.
	Locked bool
}

// MirrorResult counts the files that a lock needs from a mirror.
type MirrorResult struct {
	Files int
	Size  int64
	// Copied counts those that had to be written, and Mended those of them that were there but damaged.
	Copied, Mended int
	CopiedSize     int64
	// LockChanged says that the lock file was written.
	LockChanged bool
}

// Mirror locks a recipe if need be, and copies all that the lock pins into the folder dir, which several recipes may share.
// With the recipe, its local files, the lock and that folder, Build needs no network.
func Mirror(ctx context.Context, dir string, recipe *manifests.Recipe, o MirrorOptions) (result *MirrorResult, err error) {
	defer func() {
		if errors.Is(err, syscall.ENOSPC) {
			cacheDir, _ := o.cacheDir()
			err = fmt.Errorf("%w\nthe disk is full: each file goes to the cache (%s) and from there to the mirror (%s)", err, cacheDir, dir)
		} else {
			err = o.explain(ctx, err)
		}
	}()
	info, err := os.Stat(dir)
	if dir == "" || strings.Contains(dir, "://") || err == nil && !info.IsDir() {
		return nil, &usage.Error{Message: "a mirror is written to a folder: name that first, and then the recipe"}
	}
	// It comes before start, since it may be the mirror to copy from as well.
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, fmt.Errorf("create the mirror: %w", err)
		}
		defer os.Remove(dir) // only if it is still empty
	}
	in, err := o.start(recipe)
	if err != nil {
		return nil, err
	}
	defer in.Fetch.Cache.Close()
	lock, changed, err := refreshLock(ctx, in, o.LockFile, bake.Refresh{Frozen: o.Locked})
	if err != nil {
		return nil, err
	}
	to, err := mirror.Open(ctx, dir, func() { in.Fetch.Log.Warn("waiting for another run that is writing to " + dir) })
	if err != nil {
		return nil, fmt.Errorf("write to the mirror: %w", err)
	}
	in.Lock = lock
	if err := cmp.Or(layers.Mirror(ctx, in, to), to.Close()); err != nil {
		return nil, err
	}
	t := to.Totals()
	return &MirrorResult{Files: t.Files, Size: t.Size, Copied: t.Copied, Mended: t.Mended, CopiedSize: t.CopiedSize, LockChanged: changed}, nil
}

// mirrorAdvice says what to do about something that only an origin has.
func (o Options) mirrorAdvice() string {
	const fill = `where there is a network, run "nodebake mirror DIR" with this recipe and lock`
	switch _, isFolder := fetch.MirrorFolder(o.Mirror); {
	case o.Mirror == "":
		return "to build without a network: " + fill + ", and pass --mirror DIR here"
	case o.Offline && !isFolder:
		return "--offline forbids a mirror that is a URL too; pass --mirror-only instead, or name the mirror's folder"
	}
	return "to complete or mend the mirror: " + fill
}
