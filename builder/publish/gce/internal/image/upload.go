package image

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// statusCancelled is how Cloud Storage confirms that a session is cancelled.
const statusCancelled = 499

var (
	// errStartOver marks a failure that only a new upload can fix.
	errStartOver    = errors.New("the upload has to start over")
	errPartialChunk = errors.New("the server did not store the whole chunk")
)

// upload writes a new object, which is removed when the job ends, and returns its size.
// The storage client splits the content into chunks, and sends its CRC32C with the last.
func upload(ctx context.Context, c *client.Client, bucket, object string, content io.Reader) (int64, error) {
	u := &uploadTransport{Client: c, bucket: bucket, object: object, session: newSessionTransport()}
	defer u.addCleanup()
	service, err := client.NewStorage(ctx, &http.Client{Transport: u}, c.Storage.BasePath)
	if err != nil {
		return 0, err
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	stored, err := service.Objects.Insert(bucket, &storage.Object{Name: object, Metadata: c.Tags}).
		Media(io.TeeReader(content, sum), googleapi.ContentType("application/gzip"),
			googleapi.ChunkSize(c.ChunkSize), googleapi.EnableAutoChecksum()).
		IfGenerationMatch(0).
		WithRetry(nil, func(error) bool { return false }). // uploadTransport retries
		Context(ctx).Do()
	// A url.Error quotes the session's URL.
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if u.mustStartOver(err) {
		return 0, fmt.Errorf("%w: %w", errStartOver, err)
	}
	if err != nil {
		return 0, err
	}
	if stored.Crc32c != base64.StdEncoding.EncodeToString(sum.Sum(nil)) {
		return 0, fmt.Errorf("%w: %v has %d bytes with the CRC32C %s, which is not what was sent", errStartOver, u, stored.Size, stored.Crc32c)
	}
	return int64(stored.Size), nil
}

// uploadTransport carries the requests of one upload. It retries them as the job retries any other, since the
// storage client would ignore Retry-After and never give up on the first request. It also records
// the session's URL, which the storage client does not expose, so that the cleanup can cancel it.
type uploadTransport struct {
	*client.Client
	bucket, object string
	session        *http.Transport
	// sessionURL is a secret: it is all that is needed to write the object.
	sessionURL string
	// mayExist says that a request which completes the object may have taken effect, and complete that one has.
	mayExist, complete bool
}

// newSessionTransport adds no access token, since the server chooses a session's URL.
func newSessionTransport() *http.Transport {
	// HTTP/2 keeps a connection after a request has timed out, so each retry would use the same dead one.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	return transport
}

func (u *uploadTransport) String() string { return "gs://" + u.bucket + "/" + u.object }

func (u *uploadTransport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	defer req.Body.Close()
	if u.sessionURL == "" {
		err = u.Call(req.Context(), client.StorageService, "start an upload to gs://"+u.bucket, func(ctx context.Context) error {
			resp, err = u.start(req.WithContext(ctx)) //nolint:bodyclose // The caller closes it.
			return err
		})
	} else {
		err = u.RetryRequest(req.Context(), client.StorageService, "upload to "+u.String(), func(ctx context.Context) error {
			resp, err = u.sendChunk(req.WithContext(ctx)) //nolint:bodyclose // The caller closes it.
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// start opens a session, or sends the whole object if it is smaller than a chunk.
func (u *uploadTransport) start(req *http.Request) (_ *http.Response, err error) {
	// The storage client drops the path that an endpoint has before the API's own.
	req.URL, err = url.Parse(strings.TrimSuffix(u.Storage.BasePath, "/storage/v1/") + req.URL.RequestURI())
	if err != nil {
		return nil, err
	}
	if req.URL.Query().Get("uploadType") == "multipart" {
		return u.finish(u.HTTP.Transport, req)
	}
	resp, err := exchange(u.HTTP.Transport, req)
	if err != nil {
		return nil, err
	}
	if location, err := url.Parse(resp.Header.Get("Location")); err != nil || location.Host == "" {
		return nil, fmt.Errorf("%w: it has no session URL", client.ErrProtocol)
	}
	u.sessionURL = resp.Header.Get("Location")
	return resp, nil
}

// sendChunk fails unless the server has stored all of the chunk, which the storage client does not check.
// The retry sends the whole chunk again, and the server skips the bytes that it has.
func (u *uploadTransport) sendChunk(req *http.Request) (*http.Response, error) {
	// The header is "bytes FIRST-LAST/*", and has the total size in the last chunk.
	span, total, _ := strings.Cut(req.Header.Get("Content-Range"), "/")
	if total != "*" {
		return u.finish(u.session, req)
	}
	resp, err := exchange(u.session, req)
	if err != nil {
		return nil, err
	}
	if _, last, _ := strings.Cut(span, "-"); resp.Header.Get("Range") == "bytes=0-"+last {
		return resp, nil
	}
	return nil, errPartialChunk
}

// finish sends a request that completes the object.
func (u *uploadTransport) finish(transport http.RoundTripper, req *http.Request) (*http.Response, error) {
	resp, err := exchange(transport, req)
	if !client.WasRejected(err) && !client.IsDialError(err) {
		u.mayExist = true
	}
	if err != nil {
		return nil, err
	}
	if resp.Header.Get("X-Http-Status-Code-Override") == "308" { // the upload is incomplete
		return nil, errPartialChunk
	}
	u.complete = true
	return resp, nil
}

// exchange makes one attempt with a fresh copy of the body, and reads the response before the attempt's context ends.
func exchange(transport http.RoundTripper, req *http.Request) (_ *http.Response, err error) {
	if req.GetBody != nil {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, googleapi.CheckResponseWithBody(resp, body)
}

func (u *uploadTransport) mustStartOver(err error) bool {
	switch reply := job.APIError(err); reply.Status {
	case http.StatusNotFound, http.StatusGone: // the session has expired
		return u.sessionURL != ""
	case http.StatusPreconditionFailed: // an attempt that lost its response has created the object
		return u.mayExist
	case http.StatusBadRequest:
		return strings.Contains(reply.Message, "CRC32C")
	}
	return false
}

func (u *uploadTransport) addCleanup() {
	if u.sessionURL != "" || u.mayExist {
		u.Always(u.String(), u.remove)
	}
}

// remove cancels the session first, so that a last chunk still on its way cannot create the object afterwards.
func (u *uploadTransport) remove(ctx context.Context) error {
	defer u.session.CloseIdleConnections()
	if u.sessionURL != "" && !u.complete {
		if err := u.cancel(ctx); err != nil {
			u.Log.Warn("an unfinished upload is left, which expires within a week", "error", err)
		}
	}
	if !u.mayExist {
		return nil
	}
	return client.IgnoreNotFound(u.Call(ctx, client.StorageService, "delete "+u.String(), func(ctx context.Context) error {
		return u.Storage.Objects.Delete(u.bucket, u.object).Context(ctx).Do()
	}))
}

func (u *uploadTransport) cancel(ctx context.Context) error {
	err := u.RetryRequest(ctx, client.StorageService, "cancel the upload to "+u.String(), func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodDelete, u.sessionURL, nil)
		if err != nil {
			return client.ErrProtocol
		}
		_, err = exchange(u.session, req) //nolint:bodyclose // exchange has closed the connection's body.
		return err
	})
	if client.Status(err) == statusCancelled || client.Status(err) == http.StatusGone {
		return nil
	}
	return client.IgnoreNotFound(err)
}
