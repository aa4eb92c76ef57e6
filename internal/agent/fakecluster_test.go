package agent

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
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

	"github.com/nodebake/nodebake/internal/agent/clusterinfo"
)

const (
	testSecret = "0123456789secret"
	testToken  = "abcdef." + testSecret
	configMaps = "/api/v1/namespaces/kube-system/configmaps/"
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

// serve puts handlers in front of the cluster's own. Call it before the first request.
func (c *fakeCluster) serve(routes map[string]http.HandlerFunc) {
	next := c.api.Config.Handler
	c.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if auth := r.Header.Get("Authorization"); routes[r.URL.Path] != nil && (auth == "" || auth == "Bearer "+testToken) {
			routes[r.URL.Path](w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// publish adds a ConfigMap that tokens and nodes may read.
func (c *fakeCluster) publish(name, key, value string) {
	c.serve(map[string]http.HandlerFunc{configMaps + name: func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" && len(r.TLS.PeerCertificates) == 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_ = json.NewEncoder(w).Encode(object{"data": object{key: value}})
	}})
}

func (c *fakeCluster) publishInfo(ca []byte) {
	encode := base64.RawURLEncoding.EncodeToString
	kubeconfig := "clusters: [{cluster: {certificate-authority-data: " + base64.StdEncoding.EncodeToString(ca) + "}}]"
	header := encode([]byte(`{"alg":"HS256","kid":"abcdef"}`))
	mac := hmac.New(sha256.New, []byte(testSecret))
	mac.Write([]byte(header + "." + encode([]byte(kubeconfig))))
	c.serve(map[string]http.HandlerFunc{clusterinfo.Path: func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"data": object{"kubeconfig": kubeconfig, "jws-kubeconfig-abcdef": header + ".." + encode(mac.Sum(nil))}})
	}})
}

func (c *fakeCluster) hash() string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(c.ca.RawSubjectPublicKeyInfo))
}
