// Package builder locks recipes, builds them into disk images, and verifies images.
//
// Lock and Build need Linux with apt and user namespaces. They start the
// running program a second time as their sandbox; importing this package is all
// that a program has to do for that.
package builder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

// Options are common to Lock and Build. The zero value works.
type Options struct {
	// LockFile is where the lock is kept. Without one, every input is resolved anew and the lock is not stored.
	LockFile string
	// Cache is the cache's folder. It defaults to "nodebake" in the user's cache folder.
	Cache string
	// Mirror is a folder or URL that is tried before each origin.
	Mirror string
	// MirrorOnly forbids every origin but apt's repositories, and Offline the whole network.
	MirrorOnly, Offline bool
	// Progress, if set, is called from any goroutine.
	Progress func(Event)
	// Log gets warnings, and at debug level the output of dpkg and scripts.
	Log *slog.Logger

	// cold does without the cache's layers.
	cold bool
}

// Event reports on a task, such as a download or a layer. Done and Total count bytes; Total is 0 while it is unknown.
type Event = progress.Event

// State says where a task stands.
type State = progress.State

// A task is Running until it ends in one of the other states.
const (
	Running = progress.Running
	Done    = progress.Done
	Cached  = progress.Cached
	Failed  = progress.Failed
)

// UsageError is an invalid request, as opposed to a valid one that failed. Match it with errors.As.
type UsageError = usage.Error

// start checks the recipe and opens the cache, which the caller closes.
func (o Options) start(recipe *manifests.Recipe) (bake.Input, error) {
	in := bake.Input{Recipe: recipe, Fetch: fetch.Options{
		Mirror: o.Mirror, MirrorOnly: o.MirrorOnly, Offline: o.Offline, Progress: o.Progress, Log: o.Log,
	}}
	if o.Log == nil {
		in.Fetch.Log = slog.New(slog.DiscardHandler)
	}
	in.Fetch.Log = safeurl.Logger(in.Fetch.Log, o.Mirror)
	if err := errors.Join(recipe.Validate(), o.checkMirror()); err != nil {
		return in, err
	}
	dir, err := o.cacheDir()
	if err == nil {
		in.Fetch.Cache, err = cache.Open(dir)
	}
	if err != nil {
		return in, err
	}
	in.Fetch.Cache.SetLog(in.Fetch.Log)
	if o.cold {
		if err = in.Fetch.Cache.ForgetTrees(); err != nil {
			_ = in.Fetch.Cache.Close()
		}
	}
	return in, err
}

// checkMirror catches a misspelt mirror, which would otherwise send every download to its origin.
func (o Options) checkMirror() error {
	if o.Mirror == "" && o.MirrorOnly {
		return &usage.Error{Message: "--mirror-only needs a mirror: pass --mirror, or set NODEBAKE_MIRROR"}
	}
	if _, err := fetch.CheckMirror(o.Mirror); o.Mirror != "" && err != nil {
		return &usage.Error{Message: err.Error()}
	}
	return nil
}

func (o Options) cacheDir() (string, error) {
	if o.Cache != "" {
		return o.Cache, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for the cache: %w; name one with --cache", err)
	}
	return filepath.Join(dir, "nodebake"), nil
}

// explain puts the cause first where an error may be only its consequence.
func (o Options) explain(ctx context.Context, err error) error {
	err = safeurl.Error(err, o.Mirror)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		dir, _ := o.cacheDir()
		return fmt.Errorf("%w\nthe disk is full: a build needs about %.0f GB for its cache (%s) and %.0f GB for its output, plus the recipe's images and files",
			err, cacheRoom/1e9, dir, outputRoom/1e9)
	case cache.IsDamage(err):
		return fmt.Errorf("%w\nit was damaged during this build, and the next will rebuild it; if this recurs, check the disk that holds the cache", err)
	case fetch.WasForbidden(err):
		return fmt.Errorf("%w\n%s", err, o.mirrorAdvice())
	}
	return err
}
