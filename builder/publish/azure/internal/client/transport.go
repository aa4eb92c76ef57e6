package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// minUploadRate, in bytes a second, extends the timeout of a request with a body.
const minUploadRate = 16 << 10

// ParallelRequests is how many requests to one host can each keep their connection.
const ParallelRequests = 8

// transport makes one attempt at a request, and reads the whole response within the timeout.
type transport struct {
	client  *http.Client
	timeout time.Duration
	// responded holds the hosts that have responded once.
	responded sync.Map
}

func newTransport() *transport {
	return &transport{timeout: time.Minute, client: &http.Client{Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: ParallelRequests,
		IdleConnTimeout:     time.Minute,
	}}}
}

// transportError is a request that got no complete response, and may or may not have taken effect.
type transportError struct {
	host string
	// neverConnected says that no connection could be made to a host that has never responded: its name may be wrong.
	neverConnected bool
	err            error
}

func (e *transportError) Error() string { return fmt.Sprintf("no response from %s: %v", e.host, e.err) }
func (e *transportError) Unwrap() error { return e.err }

func (t *transport) Do(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), t.timeout+time.Duration(max(0, req.ContentLength)/minUploadRate)*time.Second)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	resp, err := t.exchange(req.WithContext(ctx))
	if err == nil {
		return resp, nil
	}
	// A url.Error quotes the URL, which may hold a SAS.
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	_, responded := t.responded.Load(req.URL.Host)
	return nil, &transportError{host: req.URL.Host, neverConnected: !responded && !connected.Load(), err: err}
}

func (t *transport) exchange(req *http.Request) (*http.Response, error) {
	resp, err := t.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	t.responded.Store(req.URL.Host, true)
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}
