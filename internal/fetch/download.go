package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/progress"
)

// Download is Get for sources that the caller has made.
func (c *Client) Download(ctx context.Context, name string, want Want, sources []Source) (res Result, err error) {
	task := "download " + name
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", task, err)
		}
	}()
	sums, err := newVerifier(want)
	if err != nil {
		return Result{}, err
	}
	var file string
	if want.pinned() {
		if blob, ok := c.cached(sums); ok {
			return Result{Blob: blob}, nil
		}
		unlock, err := c.opts.Cache.Lock(ctx, "download "+sums.id())
		if err != nil {
			return Result{}, err
		}
		defer unlock()
		if blob, ok := c.cached(sums); ok {
			return Result{Blob: blob}, nil
		}
		if file, err = c.opts.Cache.Use(cache.Partial, sums.id()); err != nil {
			return Result{}, localError{err}
		}
	} else {
		dir, err := c.opts.Cache.TempDir("download")
		if err != nil {
			return Result{}, localError{err}
		}
		defer os.RemoveAll(dir)
		file = filepath.Join(dir, "unpinned")
	}

	c.opts.Progress.Report(progress.Event{Task: task, State: progress.Running, Total: want.MaxSize})
	defer func() { c.opts.Progress.Finish(task, err) }()
	p, err := openPartial(file, want, sums)
	if err != nil {
		return Result{}, err
	}
	defer p.close()
	p.report = func(done, total int64) {
		c.opts.Progress.Report(progress.Event{Task: task, State: progress.Running, Done: done, Total: total})
	}
	// A build may have been killed between the last byte and the rename.
	if !want.pinned() || p.size == 0 || sums.check() != nil {
		err = c.First(ctx, sources, func(s Source) error {
			res.FromMirror = s.Mirror && !want.pinned()
			return c.complete(ctx, p, s)
		})
		if err != nil {
			return Result{}, err
		}
	}
	res.Blob, err = c.adopt(p)
	return res, err
}

// complete fills p from one source and checks its digests. It leaves nothing in p that is known to be wrong.
func (c *Client) complete(ctx context.Context, p *partial, s Source) error {
	for restarted := false; ; restarted = true {
		resumed, err := c.fillWithRetries(ctx, p, s)
		if err != nil {
			return err
		}
		mismatch := p.sums.check()
		if mismatch == nil {
			return nil
		}
		if err := p.truncate(); err != nil {
			return err
		}
		// After a resume the wrong bytes may have come from another source, so start over once.
		if !resumed || restarted {
			return mismatch
		}
	}
}

func (c *Client) fillWithRetries(ctx context.Context, p *partial, s Source) (resumed bool, err error) {
	policy, furthest := c.retryPolicy(s), p.size
	policy.Progressed = func() bool {
		before := furthest
		furthest = max(furthest, p.size)
		return furthest > before
	}
	err = policy.Do(ctx, func() (err error) {
		resumed, err = p.fill(ctx, s)
		return err
	})
	return resumed, err
}

// cached finds a file that has all the wanted digests.
func (c *Client) cached(sums verifier) (cache.Blob, bool) {
	sum := sums[0].want
	if sum == "" {
		alias, _ := c.opts.Cache.Use(cache.Aliases, sums.id())
		note, _ := os.ReadFile(alias) // no note, no blob
		sum = string(note)
	}
	blob, ok := c.opts.Cache.Blob(sum)
	if !ok || len(sums) == 1 {
		return blob, ok
	}
	f, err := os.Open(blob.Path)
	if err != nil {
		return cache.Blob{}, false
	}
	defer f.Close()
	defer sums.reset()
	_, err = io.Copy(sums, f)
	return blob, err == nil && sums.check() == nil
}

func (c *Client) adopt(p *partial) (cache.Blob, error) {
	if err := p.file.Close(); err != nil {
		return cache.Blob{}, localError{err}
	}
	blob, err := c.opts.Cache.Adopt(p.file.Name(), p.sums.sha256())
	if err != nil || p.want.SHA256 != "" || !p.want.pinned() {
		return blob, err
	}
	dir := c.opts.Cache.Path(cache.Aliases)
	if err := errors.Join(os.MkdirAll(dir, 0o700), atomicfile.Write(filepath.Join(dir, p.sums.id()), []byte(blob.SHA256), 0o600)); err != nil {
		return cache.Blob{}, localError{err}
	}
	return blob, nil
}
