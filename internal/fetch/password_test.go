package fetch

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/safeurl/urltest"
)

func TestNoMessageShowsAPassword(t *testing.T) {
	redirect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", urltest.Cases("host.test:8443/a")[len(r.URL.Path)-1].URL)
		w.WriteHeader(http.StatusFound)
	}))
	defer redirect.Close()
	store, err := cache.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	// No other host is dialled or looked up, and the error is the resolver's.
	proxy := func(r *http.Request) (*url.URL, error) {
		if "http://"+r.URL.Host == redirect.URL && r.Response == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("dial tcp %s: lookup %s: no such host", r.URL.Host, r.URL.Hostname())
	}
	const good = "https://host.test/a"
	sum := strings.Repeat("0", 64)
	for i, c := range urltest.Cases("host.test:8443/a") {
		for place, use := range map[string]struct {
			mirror string
			Request
		}{
			"URL":                {"", Request{URLs: []string{c.URL}, SHA256: sum}},
			"URL, with a mirror": {t.TempDir(), Request{URLs: []string{c.URL}, SHA256: sum}},
			"URL, with a server": {good, Request{URLs: []string{c.URL}, SHA256: sum}},
			"checksum URL":       {"", Request{URLs: []string{good}, ChecksumURL: c.URL}},
			"mirror":             {c.URL, Request{URLs: []string{good}, SHA256: sum}},
			"redirect":           {"", Request{URLs: []string{redirect.URL + "/" + strings.Repeat("a", i)}, SHA256: sum}},
		} {
			var log bytes.Buffer
			name, err := CheckMirror(use.mirror)
			if err == nil || use.mirror == "" {
				client := New(Options{
					Cache: store, Mirror: use.mirror, Proxy: proxy, Retry: RetryPolicy{InitialDelay: time.Microsecond},
					Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
				})
				_, err = client.Get(t.Context(), use.Request)
			}
			if shown := fmt.Sprint(name, " ", err, "\n", &log); err == nil || urltest.Leaks(shown) {
				t.Errorf("%s, as the %s: %s", c.Name, place, shown)
			}
		}
		if name, _ := MirrorNameOf(c.URL); urltest.Leaks(name) {
			t.Errorf("%s: a mirror stores it as %s", c.Name, name)
		}
	}
}
