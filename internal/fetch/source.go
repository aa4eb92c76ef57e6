package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"syscall"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// Source is one place where a file may be.
type Source struct {
	// Label names the place in messages, and holds no secret.
	Label  string
	Mirror bool
	// optional means that a missing file is not reported.
	optional bool
	// Open reads the file from offset, or from its start where that cannot be done.
	Open func(ctx context.Context, offset int64) (*Body, error)
}

// Body is an open source.
type Body struct {
	io.ReadCloser
	// Offset is where in the file reading starts. Size is that of the whole file, or 0 if unknown.
	Offset, Size int64
}

var (
	// ErrOffline is why a source on the network was not asked.
	ErrOffline    = errors.New("not tried, because the network is off")
	errMirrorOnly = errors.New("not tried, because only the mirror may be used")
)

// Forbidden returns the reason why origins may not be contacted, or nil.
func (c *Client) Forbidden() error {
	switch {
	case c.opts.Offline:
		return ErrOffline
	case c.opts.MirrorOnly:
		return errMirrorOnly
	}
	return nil
}

// IsForbidden reports whether err comes from a download for which Offline or MirrorOnly ruled out a source.
func IsForbidden(err error) bool {
	return errors.Is(err, ErrOffline) || errors.Is(err, errMirrorOnly)
}

// Origin returns u as a source that is asked through rt, with the given extra headers.
func (c *Client) Origin(u *url.URL, rt http.RoundTripper, header http.Header) Source {
	if err := c.Forbidden(); err != nil {
		return failing(label(u), err)
	}
	return httpSource(u, rt, header)
}

// File returns a file of the host as a source.
func File(name string) Source {
	return Source{Label: name, Open: func(context.Context, int64) (*Body, error) {
		// Look before opening, which would block on a named pipe.
		info, err := os.Stat(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fs.ErrNotExist
		}
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() {
			return nil, errors.New("not a regular file")
		}
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		return &Body{ReadCloser: f, Size: info.Size()}, nil
	}}
}

// renamed returns s under another label, for a source whose own may hold a password.
func renamed(s Source, label string) Source {
	open := s.Open
	s.Label, s.Open = label, func(ctx context.Context, offset int64) (*Body, error) {
		body, err := open(ctx, offset)
		if named, ok := errors.AsType[*fs.PathError](err); ok {
			err = named.Err
		}
		return body, err
	}
	return s
}

func failing(label string, err error) Source {
	return Source{Label: label, Open: func(context.Context, int64) (*Body, error) { return nil, err }}
}

// First calls try for each source until it succeeds. If it never does, the
// error lists what went wrong with each.
func (c *Client) First(ctx context.Context, sources []Source, try func(Source) error) error {
	var all failures
	for _, s := range sources {
		err := try(s)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, new(localError)), errors.Is(err, syscall.ENOSPC):
			return err
		case s.optional && !errors.As(err, new(*MismatchError)):
			continue
		}
		// Libraries quote whole URLs, and a redirect's is often signed.
		err = safeurl.Error(fmt.Errorf("%s: %w", s.Label, err))
		if errors.As(err, new(*MismatchError)) {
			// Even if the next source has the right file, someone should fix this one.
			c.opts.Log.Warn("a download has the wrong digest", "error", err.Error())
		}
		all = append(all, err)
	}
	return all
}

// ReadAll returns a small file from one source, without caching it.
func (c *Client) ReadAll(ctx context.Context, s Source, limit int64) (data []byte, err error) {
	err = c.retryPolicy(s).Do(ctx, func() error {
		body, err := s.Open(ctx, 0)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(io.LimitReader(body, limit+1))
		return err
	})
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than %d bytes", limit)
	}
	return data, err
}
