// Package fetch downloads files into the cache and checks them against a digest.
//
// The boot agent links it, so it has few dependencies.
package fetch

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// Options say where downloads may come from and where they go.
type Options struct {
	Cache *cache.Cache
	// Mirror is a directory or URL that is tried before any origin.
	Mirror string
	// MirrorOnly forbids origins. Offline also forbids a mirror that is a URL.
	MirrorOnly, Offline bool
	Progress            progress.Func
	Log                 *slog.Logger
	Retry               RetryPolicy
	// Proxy and RootCAs, if set, replace the environment's proxies and the system's authorities.
	Proxy   func(*http.Request) (*url.URL, error)
	RootCAs *x509.CertPool
}

// Client downloads files. It is safe for concurrent use.
type Client struct {
	opts      Options
	transport http.RoundTripper
}

// New returns a client that takes its proxies from the environment.
func New(o Options) *Client {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	o.Retry = o.Retry.withDefaults()
	return &Client{opts: o, transport: newTransport(o)}
}

// Request names a file. It needs a digest, ChecksumURL or Unpinned.
type Request struct {
	// Name is what progress reports and errors call the file.
	Name string
	// URLs are tried in order, after the mirror's copies of them.
	URLs []string
	// The digests are in hex. All that are given must match.
	SHA256, SHA512, SHA1 string
	// ChecksumURL names a file that holds the digest. It is read only when no digest is given.
	ChecksumURL string
	// Unpinned accepts whatever is served. It is only for locking something that has no published digest.
	Unpinned bool
	// OriginFirst tries the mirror last. It is for a file that changes, of which the mirror has an older copy.
	OriginFirst bool
}

// Result is a downloaded file.
type Result struct {
	cache.Blob
	// FromMirror says that the digest is only as trustworthy as the mirror, which served
	// the checksum file, or an unpinned file. Where the request itself had the
	// digest it is false, so that a lock does not depend on what was cached.
	FromMirror bool
}

// Get returns the file from the cache, or else downloads it.
func (c *Client) Get(ctx context.Context, r Request) (Result, error) {
	urls, err := parseURLs(r.URLs...)
	if err != nil {
		return Result{}, fmt.Errorf("download %s: %w", r.Name, err)
	}
	want := Want{SHA256: r.SHA256, SHA512: r.SHA512, SHA1: r.SHA1}
	fromMirror := false
	switch {
	case want.pinned():
	case r.ChecksumURL != "":
		list, err := c.published(ctx, r.ChecksumURL, urls)
		if err != nil {
			return Result{}, fmt.Errorf("download %s: checksum file: %w", r.Name, err)
		}
		want, fromMirror = list.want, list.fromMirror
	case !r.Unpinned:
		return Result{}, fmt.Errorf("download %s: it has no digest; give sha256, sha512, sha1 or checksumURL", r.Name)
	}
	sources := append(c.byDigest(want.SHA256), c.sources(urls)...)
	if r.OriginFirst {
		mirrored := len(sources) - len(urls)
		sources = slices.Concat(sources[mirrored:], sources[:mirrored])
	}
	res, err := c.Download(ctx, r.Name, want, sources)
	res.FromMirror = res.FromMirror || fromMirror
	return res, err
}

// checksumFile is a checksum file, and what it says of one download.
type checksumFile struct {
	text       []byte
	want       Want
	fromMirror bool
}

// published reads the checksum file of the file at urls.
func (c *Client) published(ctx context.Context, checksumURL string, urls []*url.URL) (list checksumFile, err error) {
	at, err := parseURLs(checksumURL)
	if err != nil {
		return list, err
	}
	err = c.First(ctx, c.sources(at), func(s Source) (err error) {
		if list.text, err = c.ReadAll(ctx, s, maxChecksumFile); err != nil {
			return err
		}
		list.fromMirror = s.Mirror
		list.want, err = parseChecksums(string(list.text), urls)
		return err
	})
	return list, err
}

// sources lists the mirror's copy of every URL, and then the URLs themselves.
func (c *Client) sources(urls []*url.URL) []Source {
	var mirrored, origins []Source
	for _, u := range urls {
		if s, ok := c.Mirrored(filesDir(u), u.Path); ok {
			if safeurl.Ambiguous(u.String()) {
				s = renamed(s, "the mirror's copy of "+label(u))
			}
			mirrored = append(mirrored, s)
		}
		origins = append(origins, c.Origin(u, c.transport, nil))
	}
	return append(mirrored, origins...)
}

// parseURLs quotes no bad URL, because there is no telling which part of it is secret.
func parseURLs(raw ...string) ([]*url.URL, error) {
	if len(raw) == 0 {
		return nil, errors.New("it has no URL")
	}
	urls := make([]*url.URL, len(raw))
	for i, s := range raw {
		u, err := url.Parse(s)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Host == "." || u.Host == ".." {
			return nil, fmt.Errorf("URL %d is not of the form https://HOST/PATH or http://HOST/PATH", i+1)
		}
		urls[i] = u
	}
	return urls, nil
}
