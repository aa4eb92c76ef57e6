package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/cache"
)

// The room that a first build of the stock worker needs, in bytes.
const (
	cacheRoom  = 3e9
	outputRoom = 1e9
)

// checkSandbox starts one where a build would, since the cache's file system matters to it.
func (o BuildOptions) checkSandbox(ctx context.Context) (string, error) {
	probe := func(c *cache.Cache) error { return sandbox.Probe(ctx, c) }
	dir, err := o.cacheDir()
	if err != nil || tryCache(dir, checkAccess) != nil {
		dir = os.TempDir() // the check of the cache has that fault
	}
	return "it starts, with its own namespaces, ids and mounts", tryCache(dir, probe)
}

func (o BuildOptions) checkCache(context.Context) (string, error) {
	dir, err := o.cacheDir()
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err = cmp.Or(err, apt.CheckFolder(dir)); err != nil {
		return "", err
	}
	const advice = `make room, as with "nodebake cache prune", or name another folder with --cache or NODEBAKE_CACHE`
	detail, err := checkRoom(dir, cacheRoom+outputRoom, advice)
	if err == nil || errors.As(err, new(caveat)) {
		if err := tryCache(dir, checkAccess); err != nil {
			return "", fmt.Errorf("cannot write to %s: %w; a cache belongs to one user, so name another with --cache or NODEBAKE_CACHE", dir, err)
		}
	}
	return detail, err
}

func (o BuildOptions) checkOutput(context.Context) (string, error) {
	dir := cmp.Or(o.Output, "out")
	trial, err := trialFolder(dir)
	if err != nil {
		return "", fmt.Errorf("cannot write to %s: %w; name another folder with --output", dir, err)
	}
	defer os.Remove(trial)
	return checkRoom(dir, outputRoom, "make room, or name another folder with --output")
}

// checkAccess is about the folders that Open finds, and does not write to.
func checkAccess(c *cache.Cache) error {
	for _, folder := range []string{cache.Blobs, cache.Trees, cache.Partial, cache.Locks} {
		if err := unix.Access(c.Path(folder), unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
			return &os.PathError{Op: "access", Path: c.Path(folder), Err: err}
		}
	}
	return nil
}

// tryCache opens the cache in dir or, if there is none yet, a temporary one in its place.
func tryCache(dir string, try func(*cache.Cache) error) (err error) {
	if !cache.Exists(dir) {
		if _, err := cache.Survey(dir); errors.Is(err, fs.ErrPermission) {
			return err
		}
		if dir, err = trialFolder(dir); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	c, err := cache.Open(dir)
	if err != nil {
		return err
	}
	defer c.Close()
	return try(c)
}

// trialFolder makes a temporary folder in dir, or where dir would be made.
func trialFolder(dir string) (string, error) {
	trial, err := os.MkdirTemp(nearestExisting(dir), ".nodebake-")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // its path is only the trial's
	}
	return trial, err
}

func nearestExisting(path string) string {
	for {
		if _, err := os.Lstat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// checkRoom fails where not even an output fits, and warns where less than want is free.
func checkRoom(dir string, want float64, advice string) (string, error) {
	var info unix.Statfs_t
	if err := unix.Statfs(nearestExisting(dir), &info); err != nil {
		return "", fmt.Errorf("%s: %w", dir, err)
	}
	free := float64(info.Bavail) * float64(info.Bsize)
	detail := fmt.Sprintf("%s, with %.1f GB free", dir, free/1e9)
	if free >= want {
		return detail, nil
	}
	err := fmt.Errorf("%s, and a first build needs about %.0f GB; %s", detail, want/1e9, advice)
	if free >= outputRoom {
		err = caveat{err}
	}
	return "", err
}
