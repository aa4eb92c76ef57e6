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
	"syscall"
	"time"

	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/manifests"
)

const aptHelper = "/usr/lib/apt/apt-helper"

// Download returns the path in the cache of each package's file. One that is
// not there yet comes from the mirror, else from its repository, else, if it
// was Debian's, from snapshot.debian.org.
func (c *Client) Download(ctx context.Context, packages []manifests.LockedPackage) ([]string, error) {
	unlock, err := c.fetch.Cache.Lock(ctx, "download packages")
	if err != nil {
		return nil, err
	}
	defer unlock()
	found := map[string]string{}
	missing := func() []manifests.LockedPackage {
		return slices.DeleteFunc(slices.Clone(packages), func(p manifests.LockedPackage) bool {
			if found[p.SHA256] == "" {
				blob, _ := c.fetch.Cache.Blob(p.SHA256)
				found[p.SHA256] = blob.Path
			}
			return found[p.SHA256] != ""
		})
	}
	mirrorLacks, err := c.fromMirror(ctx, missing())
	if err != nil {
		return nil, err
	}
	repositoryErr := c.fromRepositories(ctx, missing())
	if errors.Is(repositoryErr, syscall.ENOSPC) || ctx.Err() != nil {
		return nil, errors.Join(repositoryErr, context.Cause(ctx))
	}
	for _, p := range missing() {
		if err := c.fromSnapshot(ctx, p); err != nil && c.fetch.Offline {
			return nil, offlineError(missing(), mirrorLacks[p.SHA256])
		} else if err != nil {
			return nil, fmt.Errorf("download the package %s %s; if it has left its repository, run \"nodebake lock --update %s\": %w",
				p.Name, p.Version, p.Name, errors.Join(mirrorLacks[p.SHA256], repositoryErr, err))
		}
	}
	if left := missing(); len(left) > 0 {
		return nil, fmt.Errorf("the package %s left the cache during the build", left[0].Name)
	}
	paths := make([]string, len(packages))
	for i, p := range packages {
		paths[i] = found[p.SHA256]
	}
	return paths, nil
}

// fromMirror caches the packages that the mirror has, and says why each other one is not there. A mirror need not hold packages.
func (c *Client) fromMirror(ctx context.Context, packages []manifests.LockedPackage) (lacks map[string]error, err error) {
	if c.fetch.Mirror == "" {
		return nil, nil
	}
	o := c.fetch
	o.Progress = nil // a line for each package would drown the rest
	client := fetch.New(o)
	lacks = map[string]error{}
	for _, p := range packages {
		_, err := client.Download(ctx, p.Name, fetch.Want{SHA256: p.SHA256}, client.MirroredPackage(p.Path, p.SHA256))
		if errors.Is(err, syscall.ENOSPC) || ctx.Err() != nil {
			return nil, errors.Join(err, context.Cause(ctx))
		}
		// A server that is down would make every package wait through its retries.
		if lacks[p.SHA256] = errors.Unwrap(err); fetch.IsTransient(err) {
			c.log().Warn("cannot take packages from the mirror", "error", err.Error())
			break
		}
	}
	return lacks, nil
}

// offlineError names the first of the packages that an offline build lacks.
func offlineError(missing []manifests.LockedPackage, why error) error {
	what := fmt.Sprintf("the package %s %s is", missing[0].Name, missing[0].Version)
	if len(missing) > 1 {
		what = fmt.Sprintf("the package %s %s and %d more are", missing[0].Name, missing[0].Version, len(missing)-1)
	}
	return errors.Join(fmt.Errorf("%s in neither the cache nor a mirror; apt was %w", what, fetch.ErrOffline), why)
}

// keep copies a file into the cache, where only the digest that it really has will find it.
func (c *Client) keep(path string) error {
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
	stop := c.watch(dir, total)
	_, err = c.run(ctx, aptHelper, args...)
	stop(err)
	for _, p := range packages {
		if keepErr := c.keep(filepath.Join(dir, p.SHA256)); keepErr != nil && !errors.Is(keepErr, os.ErrNotExist) {
			return keepErr
		}
	}
	return err
}

// watch reports the bytes in dir as the download's progress until stop is called.
func (c *Client) watch(dir string, total int64) (stop func(error)) {
	const task = "download packages"
	quit, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			event := progress.Event{Task: task, State: progress.Running, Total: total}
			files, _ := os.ReadDir(dir)
			for _, f := range files {
				if info, err := f.Info(); err == nil {
					event.Done += info.Size()
				}
			}
			c.fetch.Progress.Report(event)
			select {
			case <-quit:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func(err error) {
		close(quit)
		<-stopped
		c.fetch.Progress.Finish(task, err)
	}
}

// fromSnapshot asks snapshot.debian.org which files a version has, and caches the one with the locked digest.
func (c *Client) fromSnapshot(ctx context.Context, p manifests.LockedPackage) error {
	if !IsDebian(p.Repository) {
		return fmt.Errorf("%s is its only source", p.Repository)
	}
	client := fetch.New(c.fetch)
	list, err := client.Get(ctx, fetch.Request{
		Name: "snapshot of " + p.Name, Unpinned: true,
		URLs: []string{joinURL(snapshotURL, "mr/binary/"+p.Name+"/"+p.Version+"/binfiles")},
	})
	if err != nil {
		return err
	}
	var files struct {
		Result []struct{ Architecture, Hash string }
	}
	data, err := os.ReadFile(list.Path)
	if err == nil {
		err = json.Unmarshal(data, &files)
	}
	if err != nil {
		return fmt.Errorf("read snapshot.debian.org's list of files: %w", err)
	}
	req := fetch.Request{Name: p.Name, SHA256: p.SHA256}
	for _, f := range files.Result {
		if f.Architecture == p.Arch {
			req.URLs = append(req.URLs, joinURL(snapshotURL, "file/"+f.Hash))
		}
	}
	if len(req.URLs) == 0 {
		return errors.New("snapshot.debian.org does not have it")
	}
	_, err = client.Get(ctx, req)
	return err
}

// joinURL escapes "+" too, as apt does: repositories on S3 read it as a space.
func joinURL(base, path string) string {
	escaped := (&url.URL{Path: path}).EscapedPath()
	return strings.TrimRight(base, "/") + "/" + strings.ReplaceAll(escaped, "+", "%2b")
}
