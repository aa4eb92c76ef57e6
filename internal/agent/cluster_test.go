package agent

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	testSecret = "0123456789secret"
	testToken  = "abcdef." + testSecret
)

// fakeCluster is an API server that authenticates and authorizes as the real one
// does, and the health check of a kubelet.
type fakeCluster struct {
	t           *testing.T
	api, health *httptest.Server
	ca          *x509.Certificate
	caKey       *ecdsa.PrivateKey
	caPEM       []byte

	// bootIDs maps the name of each Node to the boot that it last reported.
	bootIDs sync.Map
}

func newCluster(t *testing.T) *fakeCluster {
	c := &fakeCluster{t: t}
	c.caPEM, _ = c.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "kubernetes"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	serving, err := tls.X509KeyPair(c.sign(&x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(c.ca)
	c.api = httptest.NewUnstartedServer(c)
	c.api.TLS = &tls.Config{Certificates: []tls.Certificate{serving}, ClientCAs: roots, ClientAuth: tls.VerifyClientCertIfGiven}
	c.api.Config.ErrorLog = log.New(io.Discard, "", 0)
	c.api.StartTLS()
	t.Cleanup(c.api.Close)

	c.health = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := false
		c.bootIDs.Range(func(_, _ any) bool { started = true; return false })
		if r.URL.Path != "/healthz" || !started {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(c.health.Close)
	return c
}

// sign makes a certificate. The first one is the CA's.
func (c *fakeCluster) sign(template *x509.Certificate) (certPEM, keyPEM []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(c.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	first := c.ca == nil
	if first {
		c.ca, c.caKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, c.ca, key.Public(), c.caKey)
	must(c.t, err)
	if first {
		c.ca, err = x509.ParseCertificate(der)
		must(c.t, err)
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	must(c.t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
}

// issue returns what kubelet keeps after TLS bootstrap.
func (c *fakeCluster) issue(node string) []byte {
	cert, key := c.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "system:node:" + node}})
	return append(cert, key...)
}

func (c *fakeCluster) register(node, bootID string) { c.bootIDs.Store(node, bootID) }

func (c *fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, forNode := strings.CutPrefix(r.URL.Path, "/api/v1/nodes/")
	bootID, registered := c.bootIDs.Load(name)
	switch auth := r.Header.Get("Authorization"); {
	case auth != "" && auth != "Bearer "+testToken:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodGet && r.URL.Path == "/version":
		fmt.Fprint(w, "{}")
	case r.Method != http.MethodGet, !forNode, len(r.TLS.PeerCertificates) == 0, r.TLS.PeerCertificates[0].Subject.CommonName != "system:node:"+name:
		w.WriteHeader(http.StatusForbidden)
	case !registered:
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprintf(w, `{"kind": "Node", "status": {"nodeInfo": {"bootID": %q}}}`, bootID)
	}
}

// variables are what differs from one cluster to the next, and their names in configs and expected files.
func (c *fakeCluster) variables() [][2]string {
	_, port, _ := net.SplitHostPort(c.health.Listener.Addr().String())
	return [][2]string{
		{"$SERVER", c.api.URL}, {"$TOKEN", testToken}, {"$CA", base64.StdEncoding.EncodeToString(c.caPEM)},
		{"$PEM\n", string(c.caPEM)}, {": $HEALTH", ": " + port},
	}
}

func (c *fakeCluster) expand(s string) string {
	for _, v := range c.variables() {
		s = strings.ReplaceAll(s, v[0], v[1])
	}
	return s
}

func (c *fakeCluster) abbreviate(s string) string {
	for _, v := range c.variables() {
		s = strings.ReplaceAll(s, v[1], v[0])
	}
	return s
}
