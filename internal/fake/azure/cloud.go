// Package azure is a strict fake of Microsoft Entra ID, Resource Manager and page blobs, for one subscription
// and the machines of a second. It follows Azure's REST reference, and where that is silent takes the stricter reading.
package azure

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/fake/audit"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

// What exists from the start, all in Group and Location.
const (
	Subscription = "5a0e1c52-7f3b-4d59-9d53-000000000001"
	// OtherSubscription has only what Add puts there.
	OtherSubscription = "5a0e1c52-7f3b-4d59-9d53-000000000004"
	Group             = "images"
	Location          = "westeurope"
	Subnet            = "cluster/nodes" // 10.0.0.0/24
	SecurityGroup     = "nodes"
	Identity          = "kubelet"
	PublicAddress     = "api"
	PublicIP          = "203.0.113.7"
	StorageAccount    = "staging"
	Container         = "vhds"

	// Prefix starts the ID of everything in Group.
	Prefix = "/subscriptions/" + Subscription + "/resourceGroups/" + Group + "/providers/"
)

// Cloud is the fake. Its methods may be called while it serves.
type Cloud struct {
	audit.Log
	// URL is the endpoint of Resource Manager and of the authority.
	URL string
	// Faults is in front of everything that URL serves.
	Faults *faults.Faults
	// CertFile and KeyFile hold the server's certificate, which is its own CA, and its key.
	CertFile, KeyFile string

	t   testing.TB
	dir string
	// client trusts CertFile, even if this process has read the system's CAs before New set SSL_CERT_FILE.
	client *http.Client

	mu         sync.Mutex
	storage    storage
	blobs      *blobs
	resources  map[string]*resource
	operations []*operation
	tokens     map[string]string
	failures   map[string][]string
	clock      int
	changes    int
	pollAfter  time.Duration
	// groupOnly says that the caller's role is assigned on Group, and not on the subscriptions.
	groupOnly bool
}

// New starts a fake, and sets the environment so that DefaultAzureCredential, in this
// process and its children, signs in there with a dummy secret and tries nothing else.
func New(t testing.TB) *Cloud {
	t.Helper()
	c := &Cloud{
		t: t, dir: t.TempDir(), resources: map[string]*resource{}, tokens: map[string]string{},
		failures: map[string][]string{},
	}
	c.Faults = &faults.Faults{Cloud: http.HandlerFunc(c.serve)}
	server := httptest.NewUnstartedServer(c.Faults)
	server.Config.ErrorLog = log.New(serverLog{t}, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	c.URL, c.client = server.URL, server.Client()
	c.blobs = &blobs{cloud: c, all: map[string]*pageBlob{}}
	c.storage = c.blobs

	// httptest's certificate is always the same, which matters since a process reads SSL_CERT_FILE once.
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	c.must(err)
	c.CertFile, c.KeyFile = filepath.Join(c.dir, "ca.pem"), filepath.Join(c.dir, "key.pem")
	c.must(os.WriteFile(c.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	c.must(os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	for name, value := range map[string]string{
		"SSL_CERT_FILE": c.CertFile, "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential", "AZURE_AUTHORITY_HOST": c.URL,
		"AZURE_TENANT_ID": tenant, "AZURE_CLIENT_ID": clientID, "AZURE_CLIENT_SECRET": Secret, "AZURE_SUBSCRIPTION_ID": Subscription,
		"AZURE_REGIONAL_AUTHORITY_NAME": "", "MSAL_FORCE_REGION": "",
	} {
		t.Setenv(name, value)
	}
	c.addNetwork()
	return c
}

// serverLog turns a handler's panic into a failure. It ignores clients that disconnect.
type serverLog struct{ t testing.TB }

func (l serverLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "panic") {
		l.t.Errorf("fakeazure: %s", line)
	}
	return len(line), nil
}

func (c *Cloud) must(err error) {
	if err != nil {
		c.t.Helper()
		c.t.Errorf("fakeazure: %v", err)
	}
}

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Record(r.Method + " " + r.URL.Path)
	switch first, _, _ := strings.Cut(r.URL.Path[1:], "/"); first {
	case tenant:
		c.serveEntra(w, r, body)
	case "subscriptions":
		if apiErr := c.serveManager(&call{w: w, r: r, body: body}); apiErr != nil {
			writeJSON(w, apiErr.status, struct {
				Error *apiError `json:"error"`
			}{apiErr})
		}
	case StorageAccount:
		c.blobs.serve(w, r, body)
	default:
		c.t.Errorf("fakeazure: unknown call %s %s", r.Method, r.URL.Path)
		w.WriteHeader(http.StatusNotImplemented)
	}
}

type apiError struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func newError(status int, code, format string, args ...any) *apiError {
	return &apiError{status, code, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *apiError {
	return newError(http.StatusBadRequest, "InvalidParameter", format, args...)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
