//go:build linux

package image

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/fake/faults"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Isolate(m) }

// world is a fake cloud, with faults in front of it.
type world struct {
	*fakegce.Cloud
	t      *testing.T
	faults *faults.Faults
	url    string
}

func newWorld(t *testing.T) *world {
	testenv.ForbidMetadata(t)
	w := &world{Cloud: fakegce.New(t), t: t}
	w.faults = &faults.Faults{Cloud: w.Cloud}
	server := httptest.NewUnstartedServer(w.faults)
	// On a used connection, net/http would repeat some requests unseen.
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	t.Cleanup(server.Close)
	w.url = server.URL
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", w.Credentials(server.URL))
	return w
}

func (w *world) connect(storageEndpoint string) *client.Client {
	var log cloudtest.Log
	w.t.Cleanup(func() {
		if strings.Contains(log.String(), "secret") { // as each token and session has
			w.t.Errorf("a secret shows in: %s", &log)
		}
	})
	j := job.New(publish.Common{RetryWait: 100 * time.Microsecond, Log: log.Logger()})
	c, err := client.Connect(w.t.Context(), j, client.Account{Project: fakegce.Project, ComputeEndpoint: w.url, StorageEndpoint: storageEndpoint})
	cloudtest.Must(w.t, err)
	return c
}

// finish ends the job, and requires that it leave nothing.
func (w *world) finish(c *client.Client, err error) {
	w.t.Helper()
	cloudtest.Must(w.t, c.Finish(w.t.Context(), err))
	if left := w.Billable(); len(left) > 0 {
		w.t.Fatalf("the cloud holds %q", left)
	}
}

// chunks counts those that were sent since the last look.
func (w *world) chunks() int {
	return len(slices.DeleteFunc(w.Calls(), func(call string) bool { return call != "upload.chunk" }))
}

func reply(status int, reason string, header ...string) faults.Fault {
	return faults.Reply(status, fakegce.Error(status, reason, "Injected."), header...)
}

// Cloud Storage offers HTTP/2, which the fake does not.
func TestRetryLeavesASilentConnection(t *testing.T) {
	attempt, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var silent atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if silent.CompareAndSwap(nil, r.RemoteAddr) {
			giveUp()
			<-r.Context().Done()
		} else if silent.Load() == r.RemoteAddr {
			t.Error("the retry came on the connection that had gone silent")
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	transport := newSessionTransport()
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AddCert(server.Certificate())
	transport.ForceAttemptHTTP2 = true // as it is without a TLS configuration
	send := func(ctx context.Context) error {
		resp, err := exchange(transport, httptest.NewRequestWithContext(ctx, http.MethodPost, server.URL, nil))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	if err := send(attempt); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	cloudtest.Must(t, send(t.Context()))
}

func TestUploadKeepsTheEndpointsPath(t *testing.T) {
	// The first fits in one request, and the second opens a session.
	for _, size := range []int{1, 300 << 10} {
		w := newWorld(t)
		var path atomic.Value
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			path.Store(r.URL.Path)
			w.WriteHeader(http.StatusForbidden)
		}))
		defer server.Close()
		c := w.connect(server.URL + "/gateway")
		c.ChunkSize = 256 << 10

		_, err := upload(t.Context(), c, "bucket", "object", bytes.NewReader(make([]byte, size)))
		if want := "/gateway/upload/storage/v1/b/bucket/o"; client.Status(err) != http.StatusForbidden || path.Load() != want {
			t.Errorf("%d bytes went to %v, want %s: %v", size, path.Load(), want, err)
		}
	}
}

func TestArchiveSizesAroundAChunk(t *testing.T) {
	const chunkSize = 256 << 10
	w := newWorld(t)
	c := w.connect(w.url)
	c.ChunkSize = chunkSize
	// What is smaller than a chunk needs no session. An empty chunk ends an archive of whole chunks.
	for size, want := range map[int]int{1: 0, chunkSize - 1: 0, chunkSize: 2, chunkSize + 1: 2, 2 * chunkSize: 3} {
		stored, err := upload(t.Context(), c, fakegce.Bucket, fmt.Sprint(size), bytes.NewReader(make([]byte, size)))
		cloudtest.Must(t, err)
		if chunks := w.chunks(); stored != int64(size) || chunks != want {
			t.Errorf("%d bytes became %d in %d chunks", size, stored, chunks)
		}
	}
	w.finish(c, nil)
}

func TestSmallArchiveUnderFaults(t *testing.T) {
	d := cloudtest.Unverified(t, imagetest.Raw(t, 256<<20, 1))
	d.RootSize.GiB = 1
	throttle := reply(http.StatusTooManyRequests, "rateLimitExceeded", "Retry-After", "0")
	isUpload := func(r *http.Request) bool { return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/o") }
	for name, fault := range cloudtest.TransientFaults(throttle) {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.faults.Set(faults.Times(1, isUpload, fault))
			c := w.connect(w.url)
			_, err := stage(t.Context(), c, fakegce.Bucket, "small", d)
			w.finish(c, err)
			if injected, chunks := w.faults.Injected(), w.chunks(); injected != 1 || chunks != 0 {
				t.Errorf("sent %d chunks after %d faults", chunks, injected)
			}
		})
	}
}

// An upload reads no further than the chunk that it is sending.
func TestUploadHoldsOneChunk(t *testing.T) {
	w := newWorld(t)
	c := w.connect(w.url)
	c.ChunkSize = 256 << 10
	content := bytes.NewReader(make([]byte, 8*c.ChunkSize))
	w.faults.Set(faults.Times(1, fakegce.IsChunk, reply(http.StatusForbidden, "forbidden")))
	_, err := upload(t.Context(), c, fakegce.Bucket, "large", content)
	if unread := content.Len() / c.ChunkSize; client.Status(err) != http.StatusForbidden || unread != 7 {
		t.Errorf("%d chunks are unread after the error %v", unread, err)
	}
}
