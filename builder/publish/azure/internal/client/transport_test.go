package client

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestSilentConnection(t *testing.T) {
	const secret = "the-signature"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	transport := newTransport()
	transport.timeout = 50 * time.Millisecond
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"?sig="+secret, nil)
	_, err := transport.Do(req) //nolint:bodyclose // There is no reply.
	if !newRetryable()(err) || !errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), secret) {
		t.Errorf("got %v", err)
	}
}
