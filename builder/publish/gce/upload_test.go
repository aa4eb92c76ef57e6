//go:build linux

package gce

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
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
