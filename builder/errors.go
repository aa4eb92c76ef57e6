package builder

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/nodebake/nodebake/builder/internal/assemble"
	"github.com/nodebake/nodebake/builder/internal/doctor"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/lockfile"
	"github.com/nodebake/nodebake/internal/build/agentfile"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/cache/keyscan"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/layers"
)

// UsageError is an invalid request, as opposed to a valid one that failed. Match it with errors.As.
type UsageError = usage.Error

// Option is the name of a field in one of this package's option structs, such as "Mirror".
type Option = usage.Option

// OptionOf returns the option to change in order to avoid err, or "", and any values that are suggested for it.
// Error messages name no flags, so that each program can add its own name for the option.
func OptionOf(err error) (option Option, values []string) { return usage.OptionOf(err) }

// The main kinds of failure. Match them with errors.Is.
var (
	// ErrNoAgent means that BuildOptions.Agent is empty and no nodebake-agent was found.
	ErrNoAgent = agentfile.ErrNotFound
	// ErrNoLock means that Locked is set and there is no lock.
	ErrNoLock = lockfile.ErrMissing
	// ErrLockOutdated means that Locked is set and the lock does not cover the recipe.
	ErrLockOutdated = layers.ErrLockOutdated
	// ErrDownloadForbidden means that Offline or MirrorOnly is set, and an input is in neither the cache nor the mirror.
	ErrDownloadForbidden = errors.New("a download is forbidden")
	// ErrCacheCorrupt means that a cache entry was corrupted during the build. The next build rebuilds it.
	ErrCacheCorrupt = errors.New("the cache is corrupt")
	// ErrDiskTooSmall means that the image does not fit in the recipe's disk.size.
	ErrDiskTooSmall = assemble.ErrTooSmall
	// ErrKeyInImage means that the recipe would put its Secure Boot key or the provenance key in the image.
	ErrKeyInImage = keyscan.ErrFound
	// ErrNotImage means that a disk lacks nodebake's partitions or manifest.
	ErrNotImage = format.ErrNotImage
	// ErrCheckFailed means that one of Verify's checks failed.
	ErrCheckFailed = errors.New("a check failed")
)

// kindError makes an error match one of the kinds above without changing its message.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

// explain redacts err, and adds its cause and what to do about it where err may be only a symptom.
func (o Options) explain(ctx context.Context, err error) error {
	err = safeurl.Error(err, o.Mirror)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		dir, _ := cacheDir(o.Cache)
		return fmt.Errorf("%w\nthe disk is full: a build needs about %.0f GB for its cache (%s) and %.0f GB for its output, "+
			"plus the recipe's images and files", err, doctor.CacheSpace/1e9, dir, doctor.OutputSpace/1e9)
	case cache.IsCorrupt(err):
		return fmt.Errorf("%w\nit was corrupted during this build, and the next build will rebuild it; "+
			"if this recurs, check the disk that holds the cache", kindError{err, ErrCacheCorrupt})
	case fetch.IsForbidden(err):
		return o.adviseMirror(kindError{err, ErrDownloadForbidden})
	}
	return err
}

// adviseMirror adds what to do about an input that only its origin has.
func (o Options) adviseMirror(err error) error {
	const fill = `where there is a network, run "nodebake mirror DIR" with this recipe and lock`
	if o.Mirror == "" {
		err = fmt.Errorf("%w\nto build without a network: %s, and use DIR as the mirror here", err, fill)
		return usage.WithHint(err, usage.Mirror)
	}
	if _, isDir := fetch.MirrorDir(o.Mirror); !isDir && o.Offline {
		err = fmt.Errorf("%w\nan offline build cannot use a mirror that is a URL; "+
			"name the mirror's directory, or make the build mirror-only instead of offline", err)
		return usage.WithHint(err, usage.MirrorOnly)
	}
	return fmt.Errorf("%w\nto complete or repair the mirror: %s", err, fill)
}
