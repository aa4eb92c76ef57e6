package cluster

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/internal/agent/proxy"
)

func TestUnknownServerNameHasItsOwnCode(t *testing.T) {
	err := (&Client{}).explain(&net.OpError{Op: "dial", Err: &net.DNSError{Name: "api.invalid", IsNotFound: true}})
	if f := fault.From(err); f.Code != 52 || !f.Retryable {
		t.Errorf("got %+v", f)
	}
}

func TestClusterIsReachedThroughTheProxy(t *testing.T) {
	api := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()
	var tunnels atomic.Int32
	tunnel := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil || r.Host != "api.invalid:6443" {
			t.Errorf("the proxy was asked for %s: %v", r.Host, err)
			return
		}
		defer client.Close()
		server, err := net.Dial("tcp", api.Listener.Addr().String())
		if err != nil {
			return
		}
		defer server.Close()
		tunnels.Add(1)
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	defer tunnel.Close()
	c := &Connection{Proxy: func() proxy.Settings { return proxy.Settings{HTTPS: tunnel.URL} }}
	get := func() error {
		client := c.NewClient("https://api.invalid:6443", nil)
		defer client.Close()
		_, err := client.Get(t.Context(), "/version")
		return err
	}
	hosttest.WantIn(t, fmt.Sprint(get()), "the proxy on the way")
	c.TrustedCAs = []string{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tunnel.Certificate().Raw}))}
	if err := get(); err != nil || tunnels.Load() != 1 {
		t.Errorf("got %v through %d tunnels", err, tunnels.Load())
	}
}
