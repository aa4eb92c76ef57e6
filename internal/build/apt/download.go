package apt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

const (
	aptHelper    = "/usr/lib/apt/apt-helper"
	downloadTask = "download packages"
)

// Download returns the path in the cache of each package's file. One that is not cached comes from the mirror,
// else from its repository, else, if it was in the distribution's archives, from the snapshot service.
func (c *Client) Download(ctx context.Context, packages []manifests.LockedPackage) ([]string, error) {
	unlock, err := c.fetch.Cache.Lock(ctx, downloadTask)
	if err != nil {
		return nil, err
	}
	defer unlock()
	paths := make([]string, len(packages))
	missing := func() (missing []manifests.LockedPackage) {
		for i, p := range packages {
			if paths[i] == "" {
				blob, _ := c.fetch.Cache.Blob(p.SHA256)
				paths[i] = blob.Path
			}
			if paths[i] == "" {
				missing = append(missing, p)
			}
		}
		return missing
	}
	mirrorErrs, err := c.fromMirror(ctx, missing())
	if err != nil {
		return nil, err
	}
	repositoryErr := c.fromRepositories(ctx, missing())
	if err := fatal(ctx, repositoryErr); err != nil {
		return nil, err
	}
	for _, p := range missing() {
		err := c.fromSnapshot(ctx, p)
		if err != nil && c.fetch.Offline {
			return nil, offlineError(missing(), mirrorErrs[p.SHA256])
		}
		if err != nil {
			err = fmt.Errorf("download the package %s %s; if it has left its repository, update it in the lock: %w",
				p.Name, p.Version, errors.Join(mirrorErrs[p.SHA256], repositoryErr, err))
			return nil, usage.WithHint(err, usage.Update, p.Name)
		}
	}
	if left := missing(); len(left) > 0 {
		return nil, fmt.Errorf("the package %s left the cache during the build", left[0].Name)
	}
	return paths, nil
}

// fatal returns an error if trying another source is pointless: the disk is full, or ctx has ended.
func fatal(ctx context.Context, err error) error {
	if errors.Is(err, syscall.ENOSPC) || ctx.Err() != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	return nil
}

// fromMirror caches the packages that the mirror has, and returns the errors of the others by digest.
// A mirror need not hold packages.
func (c *Client) fromMirror(ctx context.Context, packages []manifests.LockedPackage) (errs map[string]error, err error) {
	if c.fetch.Mirror == "" {
		return nil, nil
	}
	o := c.fetch
	o.Progress = nil // a line for each package would drown the rest
	client := fetch.New(o)
	errs = map[string]error{}
	for _, p := range packages {
		_, err := client.Download(ctx, p.Name, fetch.Want{SHA256: p.SHA256}, client.MirroredPackage(p.Path, p.SHA256))
		if err := fatal(ctx, err); err != nil {
			return nil, err
		}
		errs[p.SHA256] = errors.Unwrap(err)
		// A server that is down would make every package wait through its retries.
		if fetch.IsTransient(err) {
			c.fetch.Log.Warn("cannot take packages from the mirror", "error", err.Error())
			break
		}
	}
	return errs, nil
}

// offlineError names the first of the packages that an offline build lacks.
func offlineError(missing []manifests.LockedPackage, why error) error {
	what := fmt.Sprintf("the package %s %s is", missing[0].Name, missing[0].Version)
	if len(missing) > 1 {
		what = fmt.Sprintf("the package %s %s and %d more are", missing[0].Name, missing[0].Version, len(missing)-1)
	}
	return errors.Join(fmt.Errorf("%s in neither the cache nor a mirror; apt was %w", what, fetch.ErrOffline), why)
}

// store copies a file into the cache, under the digest that it really has.
func (c *Client) store(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = c.fetch.Cache.Put(f)
	return err
}

// fromRepositories caches as many of the packages as apt can get.
func (c *Client) fromRepositories(ctx context.Context, packages []manifests.LockedPackage) (err error) {
	if len(packages) == 0 || c.fetch.Offline {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.prepare(ctx); err != nil {
		return err
	}
	dir, err := c.fetch.Cache.TempDir("debs")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	args, total := []string{"download-file"}, int64(0)
	for _, p := range packages {
		i := slices.IndexFunc(c.sources, func(s Source) bool { return s.Name == p.Repository })
		if i < 0 {
			return fmt.Errorf("the lock takes %s from %s, which the recipe does not name", p.Name, p.Repository)
		}
		args = append(args, joinURL(c.sources[i].URL, p.Path), filepath.Join(dir, p.SHA256), "SHA256:"+p.SHA256)
		total += p.Size
	}
	stop := c.watch(ctx, dir, total)
	_, err = c.run(ctx, aptHelper, args...)
	stop(err)
	for _, p := range packages {
		if storeErr := c.store(filepath.Join(dir, p.SHA256)); storeErr != nil && !errors.Is(storeErr, os.ErrNotExist) {
			return storeErr
		}
	}
	return err
}

// watch reports the bytes in dir as the download's progress until stop is called.
func (c *Client) watch(ctx context.Context, dir string, total int64) (stop func(error)) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		_, _ = retry.Poll(ctx, retry.Every(200*time.Millisecond), retry.Forever, func() (bool, error) {
			c.fetch.Progress.Report(progress.Event{Task: downloadTask, State: progress.Running, Done: bytesIn(dir), Total: total})
			return false, nil
		})
	})
	return func(err error) {
		cancel()
		watcher.Wait()
		c.fetch.Progress.Finish(downloadTask, err)
	}
}

func bytesIn(dir string) (size int64) {
	files, _ := os.ReadDir(dir)
	for _, f := range files {
		if info, err := f.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

// fromSnapshot asks the snapshot service which files a version has, and caches the one with the locked digest.
func (c *Client) fromSnapshot(ctx context.Context, p manifests.LockedPackage) error {
	service := c.config.Release.Snapshot
	if service == "" || !c.config.Release.HasArchive(p.Repository) {
		return fmt.Errorf("%s is its only source", p.Repository)
	}
	client := fetch.New(c.fetch)
	list, err := client.Get(ctx, fetch.Request{
		Name: "snapshot of " + p.Name, Unpinned: true,
		URLs: []string{joinURL(service, "mr/binary/"+p.Name+"/"+p.Version+"/binfiles")},
	})
	if err != nil {
		return err
	}
	var files struct {
		Result []struct{ Architecture, Hash string }
	}
	data, err := os.ReadFile(list.Path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &files); err != nil {
		return fmt.Errorf("parse the list of files from %s: %w", service, err)
	}
	req := fetch.Request{Name: p.Name, SHA256: p.SHA256}
	for _, f := range files.Result {
		if f.Architecture == p.Arch {
			req.URLs = append(req.URLs, joinURL(service, "file/"+f.Hash))
		}
	}
	if len(req.URLs) == 0 {
		return fmt.Errorf("%s does not have it", service)
	}
	_, err = client.Get(ctx, req)
	return err
}

// joinURL escapes "+" too, as apt does: repositories on S3 read it as a space.
func joinURL(base, path string) string {
	escaped := (&url.URL{Path: path}).EscapedPath()
	return strings.TrimRight(base, "/") + "/" + strings.ReplaceAll(escaped, "+", "%2b")
}
