package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestSlowButSteadyOutlastsTheStallTimeOut(t *testing.T) {
	data := content(1, 30)
	s := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		for i := range data {
			_, _ = w.Write(data[i : i+1])
			w.(http.Flusher).Flush()
			time.Sleep(50 * time.Millisecond)
		}
	})
	mustGet(t, newClient(t, Options{Retry: RetryPolicy{Stall: time.Second}}), request(data, s.URL), data)
	s.wantRanges(t, "")
}

func TestResume(t *testing.T) {
	data := content(1, 1000)
	cut := func(_ int, w http.ResponseWriter, _ *http.Request) { sendPart(w, data, 500) }
	for name, tc := range map[string]struct {
		first, then handler
		ranges      []string
	}{
		"dropped": {cut, file(data), []string{"", "bytes=500-"}},
		"stalled": {func(_ int, w http.ResponseWriter, r *http.Request) {
			sendPart(w, data, 500)
			<-r.Context().Done()
		}, file(data), []string{"", "bytes=500-"}},
		"Range is ignored": {cut, func(_ int, w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }, []string{"", "bytes=500-"}},
		"another range is sent": {cut, func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 2 {
				r = r.Clone(r.Context())
				r.Header.Set("Range", "bytes=100-")
			}
			file(data)(n, w, r)
		}, []string{"", "bytes=500-", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
				if n == 1 {
					tc.first(n, w, r)
				} else {
					tc.then(n, w, r)
				}
			})
			mustGet(t, newClient(t, Options{Retry: RetryPolicy{Stall: time.Second}}), request(data, s.URL), data)
			s.wantRanges(t, tc.ranges...)
		})
	}
}

func TestUnpinnedIsNeverSpliced(t *testing.T) {
	old, current := content(1, 1000), content(2, 1000)
	s := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if n == 1 {
			sendPart(w, old, 500)
		} else {
			file(current)(n, w, r)
		}
	})
	mustGet(t, newClient(t, Options{}), Request{URLs: []string{s.URL}, Unpinned: true}, current)
}

func TestLeftOverPartial(t *testing.T) {
	data := content(1, 1000)
	for name, tc := range map[string]struct {
		left   []byte
		ranges []string
	}{
		"good":     {data[:300], []string{"bytes=300-"}},
		"whole":    {data, nil},
		"stale":    {content(2, 300), []string{"bytes=300-", ""}},
		"too long": {content(2, 2000), []string{"bytes=2000-", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := serve(t, file(data)), newClient(t, Options{})
			writeFile(t, c.opts.Cache.Path("partial", "sha256-"+sum(data)), tc.left)
			mustGet(t, c, request(data, s.URL), data)
			s.wantRanges(t, tc.ranges...)
		})
	}
}

func TestOnlyTriesThatGetNoFurtherAreCounted(t *testing.T) {
	data := content(1, 1000)
	flaky := serve(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		from := (n - 1) * 100
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-999/1000", from))
		w.Header().Set("Content-Length", fmt.Sprint(1000-from))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write(data[from : from+100])
	})
	policy := RetryPolicy{Attempts: 3}
	mustGet(t, newClient(t, Options{Retry: policy}), request(data, flaky.URL), data)

	stuck := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) { sendPart(w, data, 100) })
	mustFail(t, newClient(t, Options{Retry: policy}), request(data, stuck.URL), "unexpected EOF", "3 attempts")
	stuck.wantRanges(t, "", "bytes=100-", "bytes=100-")
}

func TestSilentServer(t *testing.T) {
	s := serve(t, func(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mustFail(t, newClient(t, Options{Retry: RetryPolicy{Attempts: 2, Stall: 50 * time.Millisecond}}), request(nil, s.URL), "stalled", "2 attempts")
}

func TestRetryAfter(t *testing.T) {
	data := content(1, 10)
	busy := func(after string, times int) *server {
		return serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
			if n > times {
				file(data)(n, w, r)
				return
			}
			w.Header().Set("Retry-After", after)
			w.WriteHeader(http.StatusTooManyRequests)
		})
	}
	start := time.Now()
	mustGet(t, newClient(t, Options{}), request(data, busy("1", 1).URL), data)
	if time.Since(start) < time.Second {
		t.Error("came back before the server allowed it")
	}

	c, always := newClient(t, Options{}), busy("0", 100)
	mustFail(t, c, request(data, always.URL), "429 Too Many Requests", "5 attempts")
	always.wantRanges(t, "", "", "", "", "")
	mustFail(t, c, request(data, busy("7200", 1).URL), "try again in 2h")
	mustFail(t, c, request(data, busy(time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), 1).URL), "try again in")
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	s := httptest.NewUnstartedServer(http.NotFoundHandler())
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	if err := errorOf(t, newClient(t, Options{}), request(nil, s.URL), "certificate"); errors.As(err, new(transient)) {
		t.Errorf("taken as transient: %v", err)
	}
}

func TestNoRedirectFromHTTPSToHTTP(t *testing.T) {
	plain := serve(t, file(nil))
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusFound))
	defer secure.Close()
	c := newClient(t, Options{})
	c.transport = secure.Client().Transport
	mustFail(t, c, Request{URLs: []string{secure.URL}, Unpinned: true}, "redirect from HTTPS")
	plain.wantRanges(t)
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := serve(t, func(_ int, _ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := newClient(t, Options{}).Get(ctx, request(nil, s.URL+"/a", s.URL+"/b")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	s.wantRanges(t, "")
}
