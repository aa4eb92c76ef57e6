package apt

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/internal/fetch"
)

func TestPackagesFromAMirror(t *testing.T) {
	r := testRepository(t)
	packages := resolve(t, testClient(t, r, fetch.Options{}), Request{Packages: []string{"app"}})
	download := func(o fetch.Options) error {
		o.Retry.Attempts = 1
		_, err := testClient(t, r, o).Download(t.Context(), packages)
		return err
	}

	empty := t.TempDir()
	err := download(fetch.Options{Mirror: empty, Offline: true})
	wantError(t, err, "the package app 1:2.0+b1~rc and 3 more", empty+"/debs/app_2.0+b1~rc_all.deb")
	if !fetch.IsForbidden(err) {
		t.Errorf("%v is not recognized as a gap in the mirror", err)
	}

	var requests atomic.Int64
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer down.Close()
	if err := download(fetch.Options{Mirror: down.URL}); err != nil || requests.Load() > 2 {
		t.Errorf("with a mirror that is down: %v, after %d requests", err, requests.Load())
	}

	likeS3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.Contains(req.RequestURI, "+") || !strings.HasPrefix(req.URL.Path, "/debs/") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		http.StripPrefix("/debs", http.FileServer(http.Dir(r.Dir))).ServeHTTP(w, req)
	}))
	defer likeS3.Close()
	r.URL = down.URL
	if err := download(fetch.Options{Mirror: likeS3.URL}); err != nil {
		t.Errorf("from a bucket: %v", err)
	}
}
