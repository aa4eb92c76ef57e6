package fetch

import (
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/progress"
)

func content(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func openCache(t *testing.T, dir string) *cache.Cache {
	t.Helper()
	c, err := cache.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func newClient(t *testing.T, o Options) *Client {
	t.Helper()
	if o.Cache == nil {
		o.Cache = openCache(t, t.TempDir())
	}
	o.Retry.InitialDelay = time.Millisecond
	return New(o)
}

// server records the requests that it gets. Its handler is told the number of each, from 1.
type server struct {
	*httptest.Server
	mu   sync.Mutex
	seen []*http.Request
}

type handler func(n int, w http.ResponseWriter, r *http.Request)

func serve(t *testing.T, h handler) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, r)
		n := len(s.seen)
		s.mu.Unlock()
		h(n, w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) requests() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func (s *server) wantRanges(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, r := range s.requests() {
		got = append(got, r.Header.Get("Range"))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the server got requests for the ranges %q, want %q", got, want)
	}
}

func file(data []byte) handler {
	return func(_ int, w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

func status(code int) handler {
	return func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// sendPart promises all of data and sends n bytes.
func sendPart(w http.ResponseWriter, data []byte, n int) {
	w.Header().Set("Content-Length", fmt.Sprint(len(data)))
	_, _ = w.Write(data[:n])
	w.(http.Flusher).Flush()
}

func request(data []byte, urls ...string) Request {
	return Request{Name: "tool", URLs: urls, SHA256: sum(data)}
}

func mustGet(t *testing.T, c *Client, r Request, want []byte) Result {
	t.Helper()
	res, err := c.Get(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(res.Path)
	if err != nil || !bytes.Equal(got, want) || res.SHA256 != sum(want) || res.Size != int64(len(want)) {
		t.Fatalf("got %+v holding %d bytes (%v), want %d bytes with digest %s", res, len(got), err, len(want), sum(want))
	}
	return res
}

func mustFail(t *testing.T, c *Client, r Request, phrases ...string) {
	t.Helper()
	_ = errorOf(t, c, r, phrases...)
}

func errorOf(t *testing.T, c *Client, r Request, phrases ...string) error {
	t.Helper()
	_, err := c.Get(t.Context(), r)
	if err == nil {
		t.Fatal("the download succeeded")
	}
	for _, p := range phrases {
		if !strings.Contains(err.Error(), p) {
			t.Errorf("the error lacks %q: %v", p, err)
		}
	}
	return err
}

func writeFile(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, data, 0o644)); err != nil {
		t.Fatal(err)
	}
}

func TestEachDigestIsCheckedAndCached(t *testing.T) {
	data, other := content(1, 600<<10), content(2, 10)
	for name, set := range map[string]func(*Request, []byte){
		"sha256": func(r *Request, b []byte) { r.SHA256 = strings.ToUpper(sum(b)) },
		"sha512": func(r *Request, b []byte) { r.SHA512 = fmt.Sprintf("%x", sha512.Sum512(b)) },
		"sha1":   func(r *Request, b []byte) { r.SHA1 = fmt.Sprintf("%x", sha1.Sum(b)) },
	} {
		t.Run(name, func(t *testing.T) {
			var events []progress.Event
			s, c := serve(t, file(data)), newClient(t, Options{Progress: func(e progress.Event) { events = append(events, e) }})
			r := Request{Name: "tool", URLs: []string{s.URL + "/tool"}}
			set(&r, data)
			mustGet(t, c, r, data)
			size := int64(len(data))
			if tail := events[len(events)-2:]; !slices.Equal(tail, []progress.Event{
				{Task: "download tool", State: progress.Running, Done: size, Total: size}, {Task: "download tool", State: progress.Done},
			}) {
				t.Errorf("the last events are %+v", tail)
			}

			events = nil
			mustGet(t, c, r, data)
			if len(events) != 0 || len(s.requests()) != 1 {
				t.Errorf("a cached file gave the events %v and %d requests in all", events, len(s.requests()))
			}

			// A right SHA-256 of a cached file does not excuse another digest.
			r.SHA256 = sum(data)
			set(&r, other)
			mustFail(t, c, r, "wrong "+name)
		})
	}
}

func TestBadRequests(t *testing.T) {
	s, c := serve(t, file(nil)), newClient(t, Options{})
	mustFail(t, c, Request{Name: "tool", URLs: []string{s.URL}}, "download tool", "no digest")
	mustFail(t, c, Request{URLs: []string{s.URL}, SHA256: "../../x"}, "not a sha256 digest")
	mustFail(t, c, request(nil), "no URL")
	mustFail(t, c, request(nil, s.URL, "file:///etc/hostname"), "URL 2")
	s.wantRanges(t)
}

func TestURLsInOrder(t *testing.T) {
	data, wrong := content(1, 100), content(2, 100)
	missing, bad, good, spare := serve(t, status(404)), serve(t, file(wrong)), serve(t, file(data)), serve(t, file(data))
	c := newClient(t, Options{})
	err := errorOf(t, c, request(data, missing.URL+"/a", bad.URL+"/b"),
		missing.URL+"/a: HTTP 404", bad.URL+"/b: wrong sha256 digest: wanted "+sum(data)+", got "+sum(wrong))
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a 404 is not fs.ErrNotExist: %v", err)
	}
	missing.wantRanges(t, "")
	bad.wantRanges(t, "")
	for _, dir := range []string{"partial", "blobs"} {
		if left, _ := os.ReadDir(c.opts.Cache.Path(dir)); len(left) != 0 {
			t.Errorf("%s holds %v", dir, left)
		}
	}
	mustGet(t, c, request(data, missing.URL, bad.URL, good.URL, spare.URL), data)
	spare.wantRanges(t)
}

func TestDamagedBlobIsFetchedAgain(t *testing.T) {
	data := content(1, 100)
	s, c := serve(t, file(data)), newClient(t, Options{})
	writeFile(t, mustGet(t, c, request(data, s.URL), data).Path, content(2, 100))
	mustGet(t, c, request(data, s.URL), data)
}

func TestMirror(t *testing.T) {
	data, dir := content(1, 100), t.TempDir()
	origin := serve(t, file(data))
	held := filepath.Join(dir, "files", origin.Listener.Addr().String(), "v1", "a b")
	writeFile(t, held, data)
	writeFile(t, held+".sha256", []byte(sum(data)))
	web := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		http.StripPrefix("/m", http.FileServer(http.Dir(dir))).ServeHTTP(w, r)
	})
	first, u := origin.URL+"/elsewhere", origin.URL+"/v1/a%20b"

	for _, o := range []Options{{Mirror: dir}, {Mirror: "file://" + dir}, {Mirror: dir, Offline: true}, {Mirror: web.URL + "/m/", MirrorOnly: true}} {
		c := newClient(t, o)
		if mustGet(t, c, request(data, first, u), data).FromMirror {
			t.Error("the request's own digest is put down to the mirror")
		}
		for _, r := range []Request{{URLs: []string{u}, ChecksumURL: u + ".sha256"}, {URLs: []string{u}, Unpinned: true}} {
			if !mustGet(t, c, r, data).FromMirror {
				t.Errorf("%+v is not marked as the mirror's", r)
			}
		}
	}
	before := len(web.requests())
	mustFail(t, newClient(t, Options{Mirror: web.URL + "/m", Offline: true}), request(data, u), ErrOffline.Error())
	if len(web.requests()) != before {
		t.Error("an offline client asked the mirror's server")
	}
	mustFail(t, newClient(t, Options{Mirror: dir, MirrorOnly: true}), request(data, first), filepath.Join(dir, "files"), errMirrorOnly.Error())
	origin.wantRanges(t)

	writeFile(t, held, content(2, 100))
	c := newClient(t, Options{Mirror: dir})
	mustGet(t, c, request(data, u), data)
	if mustGet(t, c, Request{URLs: []string{first}, Unpinned: true}, data).FromMirror {
		t.Error("the origin's file is marked as the mirror's")
	}
	mustGet(t, newClient(t, Options{Cache: c.opts.Cache, Offline: true}), request(data, u), data)
}

func TestNoURLLeavesTheMirror(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"secret", "mirror/secret", "mirror/files/secret", "mirror/files/example.test/other"} {
		writeFile(t, filepath.Join(dir, name), []byte("secret"))
	}
	c := newClient(t, Options{Mirror: filepath.Join(dir, "mirror"), Offline: true})
	for _, u := range []string{
		"https://example.test/../secret", "https://example.test/../../../secret", "https://example.test/%2e%2e/%2e%2e%2fsecret",
		"https://../secret", "https://./secret", "https://../../secret", "https:///secret", "https://example.test",
	} {
		if _, err := c.Get(t.Context(), Request{URLs: []string{u}, Unpinned: true}); err == nil {
			t.Errorf("%s was served", u)
		}
	}
}

func TestSecretsStayOutOfMessages(t *testing.T) {
	closed := serve(t, status(200))
	closed.Close()
	second := serve(t, status(503))
	first := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", map[string]string{
			"/refused": second.URL + "/x?sig=s3cret", "/closed": closed.URL + "/x?sig=s3cret", "/garbled": second.URL + "/%zz?sig=s3cret",
		}[r.URL.Path])
		w.WriteHeader(http.StatusFound)
	})
	var log bytes.Buffer
	base := "http://me:s3cret@" + first.Listener.Addr().String()
	c := newClient(t, Options{Mirror: base + "/m?key=s3cret", Log: slog.New(slog.NewTextHandler(&log, nil))})
	err := errorOf(t, c, request(nil, base+"/refused?k=s3cret", base+"/closed?k=s3cret", base+"/garbled?k=s3cret"),
		first.URL+"/refused: HTTP 503", "connection refused")
	text := err.Error() + log.String() + errorOf(t, c, request(nil, "https://me:s3cret@exa mple.test/")).Error()
	if strings.Contains(text, "s3cret") || log.Len() == 0 {
		t.Errorf("messages:\n%s", text)
	}
	if _, password, _ := first.requests()[0].BasicAuth(); password != "s3cret" {
		t.Error("the URL's credentials were not sent")
	}
	if h := second.requests()[0].Header; h.Get("Authorization") != "" || h.Get("Referer") != "" {
		t.Errorf("a redirect passed on %v", h)
	}
}

func TestContentEncodingIsNotUndone(t *testing.T) {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, _ = z.Write([]byte("an archive"))
	_ = z.Close()
	s := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed.Bytes())
	})
	mustGet(t, newClient(t, Options{}), request(packed.Bytes(), s.URL), packed.Bytes())
}

func TestFullDiskIsNotRetried(t *testing.T) {
	data := content(1, 100)
	s, c := serve(t, file(data)), newClient(t, Options{})
	if err := os.Symlink("/dev/full", c.opts.Cache.Path("partial", "sha256-"+sum(data))); err != nil {
		t.Fatal(err)
	}
	if err := errorOf(t, c, request(data, s.URL+"/a", s.URL+"/b"), "cache"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("not ENOSPC: %v", err)
	}
	s.wantRanges(t, "")
}
