package osv

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/cache"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/internal/fetch"
)

func newOptions(t *testing.T) fetch.Options {
	c, err := cache.Open(t.TempDir())
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return fetch.Options{Cache: c, Retry: fetch.RetryPolicy{Attempts: 1}}
}

// server serves its content, or a 404 while that is nil.
type server struct {
	url     string
	content atomic.Pointer[[]byte]
}

func newServer(t *testing.T) *server {
	o := &server{}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content := o.content.Load(); content != nil {
			_, _ = w.Write(*content)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(listener.Close)
	o.url = strings.Replace(listener.URL, "://", "://user:hunter2@", 1) + "/all.zip?key=hunter2"
	return o
}

func (o *server) serve(t *testing.T, id string) {
	o.content.Store(new(fakeosv.Zip(t, fakeosv.Debian(id, "sudo", "2"))))
}

// wantFrom requires that a URL give the record with an ID.
func wantFrom(t *testing.T, url string, o fetch.Options, id string) {
	t.Helper()
	s, err := Open(t.Context(), url, o)
	check(t, err)
	db, err := load(t, s.Path)
	check(t, err)
	if got := idsOf(db); got != id || strings.Contains(s.Name, "hunter2") {
		t.Errorf("got %s from %s, want %s", got, s.Name, id)
	}
}

func TestExpand(t *testing.T) {
	const bucket = "https://storage.googleapis.com/osv-vulnerabilities/"
	got := Expand([]string{"own", Default, "own"}, []string{trixie, "Debian:14", Go})
	if want := []string{"own", bucket + "Debian/all.zip", bucket + "Go/all.zip"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAURLIsAlwaysAskedAndTheCacheServesOnlyOffline(t *testing.T) {
	server, online := newServer(t), newOptions(t)
	offline := online
	offline.Offline = true
	if _, err := Open(t.Context(), server.url, offline); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with nothing cached: %v", err)
	}
	for _, id := range []string{"A", "B"} {
		server.serve(t, id)
		wantFrom(t, server.url, online, id)
	}
	server.content.Store(nil)
	if _, err := Open(t.Context(), server.url, online); err == nil {
		t.Error("old data took the place of a download that failed")
	}
	wantFrom(t, server.url, offline, "B")
}

func TestAPublicDumpIsCachedForAnHour(t *testing.T) {
	o, dump := newOptions(t), Expand(nil, []string{Go})[0]
	refused := errors.New("the test allows no request")
	o.Proxy = func(*http.Request) (*url.URL, error) { return nil, refused }
	blob, err := o.Cache.Put(bytes.NewReader(fakeosv.Zip(t, fakeosv.Debian("A", "sudo", "2"))))
	check(t, err)
	for age, want := range map[time.Duration]error{time.Minute: nil, 2 * time.Hour: refused, -time.Hour: refused} {
		note, _ := json.Marshal(lastDownload{blob.SHA256, time.Now().Add(-age)})
		check(t, o.Cache.WriteNote(cache.Aliases, noteName(dump), note))
		if _, err := Get(t.Context(), dump, o); !errors.Is(err, want) {
			t.Errorf("at an age of %v: %v", age, err)
		}
	}
}

func TestMirror(t *testing.T) {
	server, dir, filler := newServer(t), t.TempDir(), newOptions(t)
	fill := func(o fetch.Options) error {
		w, err := mirror.Open(t.Context(), dir, nil)
		check(t, err)
		_, err = Mirror(t.Context(), server.url, o, w)
		return errors.Join(err, w.Close())
	}
	gapped := newOptions(t)
	gapped.Mirror, gapped.Offline = dir, true
	server.serve(t, "A")
	check(t, fill(filler))
	wantFrom(t, server.url, gapped, "A")

	// The mirror's copy is older than the origin's, so it is only the second choice.
	server.serve(t, "B")
	both := newOptions(t)
	both.Mirror = dir
	wantFrom(t, server.url, both, "B")
	check(t, fill(both))
	server.content.Store(nil)
	wantFrom(t, server.url, both, "B")

	// Neither an older download nor an error page replaces it.
	filler.Offline = true
	check(t, fill(filler))
	server.content.Store(new([]byte("<html>Sign in</html>")))
	if err := fill(newOptions(t)); err == nil {
		t.Error("an error page was copied")
	}
	wantFrom(t, server.url, gapped, "B")
	if _, err := os.Stat(dir + "/" + fetch.MirrorByDigest); err == nil {
		t.Error("the mirror keeps old dumps")
	}
}

func TestAnotherMirrorsOlderCopyDoesNotReplaceANewerOne(t *testing.T) {
	server := newServer(t)
	fill := func(dir string, o fetch.Options) {
		w, err := mirror.Open(t.Context(), dir, nil)
		check(t, err)
		_, err = Mirror(t.Context(), server.url, o, w)
		check(t, errors.Join(err, w.Close()))
	}
	from := func(dir string) fetch.Options {
		o := newOptions(t)
		o.Mirror, o.MirrorOnly = dir, true
		return o
	}
	older, newer := t.TempDir(), t.TempDir()
	for dir, year := range map[string]string{older: "2025", newer: "2026"} {
		record := fakeosv.Debian("A"+year, "sudo", "2")
		record.Modified = year + "-01-01T00:00:00Z"
		server.content.Store(new(fakeosv.Zip(t, record)))
		fill(dir, newOptions(t))
	}
	fill(newer, from(older))
	wantFrom(t, server.url, from(newer), "A2026")
	fill(older, from(newer))
	wantFrom(t, server.url, from(older), "A2026")
}
