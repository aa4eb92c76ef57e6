package metadata

import (
	"net"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyAnIsolatedNamespaceGetsRealAddresses(t *testing.T) {
	lo := net.Interface{Name: "lo", Flags: net.FlagUp | net.FlagLoopback}
	eth := net.Interface{Name: "eth0", Flags: net.FlagUp}
	if err := checkIsolated([]net.Interface{lo}, "net:[2]", "net:[1]"); err != nil {
		t.Error(err)
	}
	if checkIsolated([]net.Interface{lo, eth}, "net:[2]", "net:[1]") == nil {
		t.Error("a namespace with a way out was accepted")
	}
	if checkIsolated([]net.Interface{lo}, "net:[1]", "net:[1]") == nil {
		t.Error("the parent's namespace was accepted")
	}
}

func TestInvalidRequestsAreRejected(t *testing.T) {
	const ttl, proxied = "X-aws-ec2-metadata-token-ttl-seconds=", " X-Forwarded-For=192.0.2.1"
	for _, c := range []struct {
		cloud func(Instance) *Cloud
		// request is a method, a path and headers.
		request string
		status  int
	}{
		{AWS, "GET /latest/meta-data/local-hostname", 401},
		{AWS, "PUT /latest/api/token", 400},
		{AWS, "PUT /latest/api/token " + ttl + "21601", 400},
		{AWS, "PUT /2021-03-23/api/token " + ttl + "60", 403},
		{AWS, "PUT /latest/api/token " + ttl + "60" + proxied, 403},
		{GCE, "GET /computeMetadata/v1/?recursive=true", 403},
		{GCE, "GET /computeMetadata/v1/?recursive=true Metadata-Flavor=Google" + proxied, 403},
		{Azure, "GET /metadata/instance?api-version=2021-08-01", 400},
		{Azure, "GET /metadata/instance Metadata=true", 400},
		{Azure, "GET /metadata/instance?api-version=2021-08-01 Metadata=true" + proxied, 400},
		{Azure, "GET /machine?comp=goalstate", 400},
		{Azure, "POST /machine?comp=health x-ms-version=2012-11-30 x-ms-agent-name=a Content-Type=text/xml", 400},
	} {
		words := strings.Fields(c.request)
		r, w := httptest.NewRequestWithContext(t.Context(), words[0], words[1], nil), httptest.NewRecorder()
		for _, header := range words[2:] {
			name, value, _ := strings.Cut(header, "=")
			r.Header.Set(name, value)
		}
		c.cloud(Instance{}).ServeHTTP(w, r)
		if w.Code != c.status {
			t.Errorf("%s: got %d, want %d", c.request, w.Code, c.status)
		}
	}
}
