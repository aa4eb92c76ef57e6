//go:build linux

package gce

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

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
		account := w.options().Account
		account.StorageEndpoint = server.URL + "/gateway"
		c, err := connect(t.Context(), job.New(w.common), account)
		cloudtest.Must(t, err)
		c.chunkSize = 256 << 10

		_, err = c.upload(t.Context(), "bucket", "object", bytes.NewReader(make([]byte, size)))
		if want := "/gateway/upload/storage/v1/b/bucket/o"; status(err) != http.StatusForbidden || path.Load() != want {
			t.Errorf("%d bytes went to %v, want %s: %v", size, path.Load(), want, err)
		}
	}
}
