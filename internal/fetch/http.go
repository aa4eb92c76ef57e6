package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/version"
)

const (
	dialTimeout  = 20 * time.Second
	maxRedirects = 10
)

// Transport returns the client's transport: proxies from the
// environment, the stall time-out, and no decompression.
func (c *Client) Transport() http.RoundTripper { return c.transport }

func newTransport(o Options) http.RoundTripper {
	if o.Proxy == nil {
		o.Proxy = http.ProxyFromEnvironment
	}
	return &stallDetector{stall: o.Retry.Stall, next: &http.Transport{
		Proxy:           o.Proxy,
		TLSClientConfig: &tls.Config{RootCAs: o.RootCAs},
		DialContext:     (&net.Dialer{Timeout: dialTimeout}).DialContext,
		// Some servers label a .tar.gz as gzip-encoded; its digest is that of the compressed bytes.
		DisableCompression: true,
		// HTTP/2 stays off: a retry must not land on the connection that has just stalled.
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     time.Minute,
	}}
}

// stallDetector ends a request whose server says nothing for too long, however long the whole takes.
type stallDetector struct {
	next  http.RoundTripper
	stall time.Duration
}

func (w *stallDetector) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(w.stall, func() { cancel(fmt.Errorf("stalled: nothing arrived for %s", w.stall)) })
	req = req.Clone(ctx)
	req.Header.Set("User-Agent", "nodebake/"+version.Release())
	// An upload has no reply until its end, so a server that takes bytes is not silent.
	var mu sync.Mutex
	replied := false
	watchUpload(req, func() {
		mu.Lock()
		defer mu.Unlock()
		if !replied {
			timer.Reset(w.stall)
		}
	})
	resp, err := w.next.RoundTrip(req)
	mu.Lock()
	replied = true
	timer.Stop()
	mu.Unlock()
	if err != nil {
		defer cancel(nil)
		return nil, networkError(ctx, err)
	}
	resp.Body = &watchedBody{body: resp.Body, ctx: ctx, cancel: cancel, timer: timer, stall: w.stall}
	return resp, nil
}

// watchUpload calls taken whenever the transport reads more of a request's body.
func watchUpload(req *http.Request, taken func()) {
	if req.Body == nil || req.Body == http.NoBody {
		return
	}
	req.Body = sentBody{req.Body, taken}
	if again := req.GetBody; again != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := again()
			return sentBody{body, taken}, err
		}
	}
}

type sentBody struct {
	io.ReadCloser
	taken func()
}

func (b sentBody) Read(p []byte) (int, error) {
	b.taken()
	return b.ReadCloser.Read(p)
}

type watchedBody struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

// Read runs the timer only while it waits, so that a slow disk does not count against the server.
func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = networkError(b.ctx, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

func httpSource(u *url.URL, rt http.RoundTripper, header http.Header) Source {
	client := &http.Client{Transport: rt, CheckRedirect: checkRedirect}
	get := func(ctx context.Context, offset int64) (*Body, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
		if err != nil {
			return nil, err
		}
		maps.Copy(req.Header, header)
		req.Header.Set("Accept-Encoding", "identity")
		if offset > 0 {
			req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		}
		resp, err := client.Do(req)
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			return nil, safeurl.Error(urlErr.Err, urlErr.URL) // the URL of the last redirect
		}
		if err != nil {
			return nil, err
		}
		body, err := rangeBody(resp, offset)
		if err != nil {
			_ = resp.Body.Close()
		}
		return body, err
	}
	return Source{Label: label(u), Open: func(ctx context.Context, offset int64) (*Body, error) {
		body, err := get(ctx, offset)
		if offset > 0 && errors.Is(err, errRange) {
			body, err = get(ctx, 0)
		}
		if err != nil && safeurl.Ambiguous(u.String()) {
			err = fmt.Errorf("%w; %s", err, safeurl.EscapeHint)
		}
		return body, safeurl.Error(err, u.String())
	}}
}

var errRange = errors.New("the server did not send the bytes that were asked for")

// rangeBody reads the response to a request for all bytes from offset (RFC 9110, section 14).
func rangeBody(resp *http.Response, offset int64) (*Body, error) {
	switch resp.StatusCode {
	case http.StatusOK:
		return &Body{ReadCloser: resp.Body, Size: max(resp.ContentLength, 0)}, nil
	case http.StatusPartialContent:
		var first, last, size int64
		// The size may be "*", which leaves it 0.
		n, _ := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size)
		if n < 2 || first != offset || size > last+1 {
			return nil, errRange
		}
		return &Body{ReadCloser: resp.Body, Offset: offset, Size: size}, nil
	case http.StatusRequestedRangeNotSatisfiable:
		return nil, errRange
	}
	return nil, NewStatusError(resp)
}

// NewStatusError returns the error for a response with an unexpected status.
func NewStatusError(resp *http.Response) *StatusError {
	return &StatusError{Code: resp.StatusCode, RetryAfter: retry.After(resp.Header)}
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https" {
		return fmt.Errorf("refusing a redirect from HTTPS to %s", label(req.URL))
	}
	// It would hand the last URL's query string to the next server.
	req.Header.Del("Referer")
	return nil
}
