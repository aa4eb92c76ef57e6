//go:build e2e && slow && linux

package host

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/nodebake/nodebake/internal/build/vm"
)

// Every secret holds this word.
const (
	secret         = "hunter2"
	proxyPassword  = secret + "/proxy$"
	mirrorPassword = secret + `'mirror"`
	originPassword = secret + "-origin"
)

// outside is what lies beyond the node's proxy. Only the proxy knows the way there.
type outside struct {
	// proxy is its URL for a guest, and server that of the API server.
	proxy, server string
	// The CAs of mirror.test:5000, which has the image, and of other.test, which has none.
	mirrorCA, otherCA string

	mu   sync.Mutex
	seen map[string]int
}

func (o *outside) note(event string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seen[event]++
}

// take returns what has happened since it was last called.
func (o *outside) take() map[string]int {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer clear(o.seen)
	return maps.Clone(o.seen)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func forGuest(address string) string { return strings.Replace(address, "127.0.0.1", vm.HostAddress, 1) }

func newOutside(t *testing.T, apiServer string) *outside {
	o := &outside{seen: map[string]int{}}
	// A guest that goes straight to the API server's address ends up here.
	decoy := httptest.NewUnstartedServer(nil)
	decoy.Config.ConnState = func(conn net.Conn, _ http.ConnState) {
		o.note("not through the proxy")
		_ = conn.Close()
	}
	decoy.Start()
	t.Cleanup(decoy.Close)
	api := forGuest(decoy.Listener.Addr().String())
	o.server = "https://" + api
	routes := map[string]string{api: strings.Replace(apiServer, "https://"+vm.HostAddress, "127.0.0.1", 1)}

	images := newRegistry(t)
	routes["mirror.test:5000"], o.mirrorCA = serveTLS(t, "mirror.test", func(w http.ResponseWriter, r *http.Request) {
		switch user, password, given := r.BasicAuth(); {
		case user == "mirror" && password == mirrorPassword:
			o.note("pull")
			images.ServeHTTP(w, r)
			return
		case given:
			o.note("another's password")
		}
		demandLogin(w)
	})
	routes["other.test:443"], o.otherCA = serveTLS(t, "other.test", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			o.note("another's password")
		}
		if strings.HasPrefix(r.URL.Path, "/v2/") {
			o.note("first mirror")
			demandLogin(w)
		}
		_, _ = io.WriteString(w, "hello\n")
	})

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+proxyPassword)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if route := routes[r.Host]; route == "" || r.Method != http.MethodConnect {
			o.note("unknown " + r.Host)
			w.WriteHeader(http.StatusBadGateway)
		} else {
			o.note("tunnel to " + r.Host)
			tunnel(w, route)
		}
	}))
	t.Cleanup(proxy.Close)
	o.proxy = "http://me:" + strings.ReplaceAll(proxyPassword, "/", "%2F") + "@" + forGuest(proxy.Listener.Addr().String())
	return o
}

func demandLogin(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
	w.WriteHeader(http.StatusUnauthorized)
}

func tunnel(w http.ResponseWriter, address string) {
	far, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, buffered)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// newRegistry has the image app:1, which no node has cached.
func newRegistry(t *testing.T) http.Handler {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(handler)
	defer server.Close()
	image, err := random.Image(1024, 2)
	must(t, err)
	ref, err := name.ParseReference(server.Listener.Addr().String() + "/app:1")
	must(t, err)
	must(t, remote.Write(ref, image))
	return handler
}

// serveTLS returns the address of a server that is its own CA, and its certificate.
func serveTLS(t *testing.T, host string, handler http.HandlerFunc) (address, ca string) {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		DNSNames: []string{host}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	template.Subject.CommonName = host
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
