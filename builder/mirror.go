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

	"github.com/nodebake/nodebake/builder/internal/lockfile"
	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// MirrorOptions are the settings of Mirror. Options.Mirror is a mirror to copy from.
type MirrorOptions struct {
	Options
	// Locked makes a missing or outdated lock an error, and leaves the lock unchanged.
	Locked bool
}

// MirrorResult counts the files that a lock needs from a mirror.
type MirrorResult struct {
	Files int
	Size  int64
	// Copied counts the files that had to be written. Mended counts those of them that existed but were corrupt.
	Copied, Mended int
	CopiedSize     int64
	// LockChanged reports whether the lock file was written.
	LockChanged bool
}

// Mirror locks a recipe if necessary, and copies everything that the lock pins into dir, which several recipes may share.
// With the recipe, its local files, the lock and that directory, Build needs no network.
func Mirror(ctx context.Context, dir string, recipe *manifests.Recipe, o MirrorOptions) (*MirrorResult, error) {
	info, err := os.Stat(dir)
	if dir == "" || strings.Contains(dir, "://") || err == nil && !info.IsDir() {
		return nil, usage.Errorf("", "a mirror is written to a directory: name that first, and then the recipe")
	}
	// The directory must exist before the options are validated, because it may also be the mirror to copy from.
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, o.explain(ctx, fmt.Errorf("create the mirror: %w", err))
		}
		defer os.Remove(dir) // This succeeds only if it is still empty.
	}
	result, err := fillMirror(ctx, dir, recipe, o)
	if errors.Is(err, syscall.ENOSPC) {
		cache, _ := cacheDir(o.Cache)
		return nil, fmt.Errorf("%w\nthe disk is full: each file goes to the cache (%s) and from there to the mirror (%s)",
			safeurl.Error(err, o.Mirror), cache, dir)
	}
	return result, o.explain(ctx, err)
}

func fillMirror(ctx context.Context, dir string, recipe *manifests.Recipe, o MirrorOptions) (*MirrorResult, error) {
	in, err := o.open(recipe)
	if err != nil {
		return nil, err
	}
	defer in.Fetch.Cache.Close()
	var lockChanged bool
	in.Lock, lockChanged, err = lockfile.Refresh(ctx, o.LockFile, in, layers.Refresh{Frozen: o.Locked})
	if err != nil {
		return nil, err
	}
	to, err := mirror.Open(ctx, dir, func() { in.Fetch.Log.Warn("waiting for another run that is writing to " + dir) })
	if err != nil {
		return nil, fmt.Errorf("write to the mirror: %w", err)
	}
	if err := cmp.Or(layers.Mirror(ctx, in, to), to.Close()); err != nil {
		return nil, err
	}
	t := to.Totals()
	return &MirrorResult{
		Files: t.Files, Size: t.Size, Copied: t.Copied, Mended: t.Repaired, CopiedSize: t.CopiedSize, LockChanged: lockChanged,
	}, nil
}
