//go:build linux

package gce

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/fake/faults"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

// undisturbed returns the calls of a publish, and a function that publishes and requires the same outcome.
func undisturbed(t *testing.T, d job.Image) ([]string, func(*testing.T, *world)) {
	w := newWorld(t)
	w.mustPublish(d, w.options())
	want := w.archive(imageID)
	return w.Calls(), func(t *testing.T, w *world) {
		got := w.mustPublish(d, w.options())
		w.holds(imageID)
		image := fakegce.Get[fakegce.Image](w.Cloud, imageID)
		if got.Existed || got.Uploaded != int64(len(want)) || !bytes.Equal(w.archive(imageID), want) || image.Status != "READY" || image.Labels[job.RunTag] != "" {
			t.Errorf("got %+v and the image %+v", got, image)
		}
	}
}

func TestPublishUnderFaults(t *testing.T) {
	calls, run := undisturbed(t, newDisk(t, 1))
	underFaults(t, calls, run)
}

func TestPublishInterrupted(t *testing.T) {
	d := newDisk(t, 1)
	calls, _ := undisturbed(t, d)
	underInterrupts(t, calls, func(ctx context.Context, w *world) error {
		_, err := w.publish(ctx, d, w.options())
		return err
	})
}

func count(calls []string, name string) int {
	return len(calls) - len(client.Without(calls, []string{name}))
}

// cutShort delivers only the first bytes of a chunk. The reply, which says so, is sent or lost.
func cutShort(bytes int64, lose bool) faults.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		rest := r.Body
		r.Body = io.NopCloser(io.MultiReader(io.LimitReader(rest, bytes), iotest.ErrReader(io.ErrUnexpectedEOF)))
		if lose {
			faults.LoseReply(w, r, next)
		}
		next.ServeHTTP(w, r)
		_, _ = io.Copy(io.Discard, rest)
	}
}

func corrupt(w http.ResponseWriter, r *http.Request, next http.Handler) {
	data, _ := io.ReadAll(r.Body)
	data[len(data)/2]++
	r.Body = io.NopCloser(bytes.NewReader(data))
	next.ServeHTTP(w, r)
}

func TestUploadRecovers(t *testing.T) {
	_, run := undisturbed(t, newDisk(t, 1))
	isChunk := fakegce.IsChunk
	// isFirstAttempt matches each chunk once.
	sent := map[string]bool{}
	isFirstAttempt := func(r *http.Request) bool {
		span := r.Header.Get("Content-Range")
		first := isChunk(r) && !sent[span]
		sent[span] = true
		return first
	}
	for name, c := range map[string]struct {
		sessions int
		rules    func(*world) []faults.Rule
	}{
		"every chunk is cut short": {1, func(*world) []faults.Rule {
			return []faults.Rule{faults.Times(-1, isFirstAttempt, cutShort(300<<10, true))}
		}},
		"the server keeps a part": {1, func(*world) []faults.Rule {
			return []faults.Rule{faults.Times(2, isChunk, cutShort(600<<10, false))}
		}},
		"the server keeps nothing": {1, func(*world) []faults.Rule {
			return []faults.Rule{faults.Times(2, isChunk, cutShort(1, false))}
		}},
		"the server keeps a part of the last chunk": {1, func(*world) []faults.Rule {
			return []faults.Rule{faults.Times(1, isLastChunk, cutShort(300<<10, false))}
		}},
		"the complete session is forgotten": {2, func(*world) []faults.Rule {
			return []faults.Rule{
				faults.Times(1, isLastChunk, faults.LoseReply),
				faults.Times(1, isLastChunk, reply(404, "notFound")),
			}
		}},
		"the session expires": {2, func(w *world) []faults.Rule {
			return []faults.Rule{faults.Times(1, isLastChunk, faults.Before(w.ExpireUploads))}
		}},
		"the server finds corruption": {2, func(*world) []faults.Rule {
			return []faults.Rule{faults.Times(1, isChunk, corrupt)}
		}},
		"the server misses corruption": {2, func(*world) []faults.Rule {
			return []faults.Rule{faults.Times(1, isLastChunk, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				r.Header.Del("X-Goog-Hash")
				corrupt(w, r, next)
			})}
		}},
		"the import fails once": {1, func(w *world) []faults.Rule {
			w.FailInserts(1, 503, "INTERNAL_ERROR", "Internal error. Please try again.")
			return []faults.Rule{faults.Times(2, is(http.MethodPost, "/images"), reply(403, "rateLimitExceeded"))}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.faults.Set(c.rules(w)...)
			run(t, w)
			if got := count(w.Calls(), "objects.insert"); got != c.sessions || w.faults.Injected() == 0 {
				t.Errorf("took %d sessions after %d faults, want %d", got, w.faults.Injected(), c.sessions)
			}
		})
	}
}

func TestPublishFails(t *testing.T) {
	d := newDisk(t, 1)
	for want, change := range map[string]func(*world, *Options){
		"The specified bucket does not exist.": func(_ *world, o *Options) { o.Bucket = "absent" },
		"'projects/absent' was not found":      func(_ *world, o *Options) { o.Project = "absent" },
		"resource.guestOsFeatures":             func(_ *world, o *Options) { o.GuestFeatures = []string{"TELEPATHY"} },
		"QUOTA_EXCEEDED: Quota 'IMAGES'":       func(w *world, _ *Options) { w.FailInserts(1, 403, "QUOTA_EXCEEDED", "Quota 'IMAGES' exceeded.") },
		"doesn't match calculated CRC32C":      func(w *world, _ *Options) { w.faults.Set(faults.Times(-1, isLastChunk, corrupt)) },
		"backendError: Injected. (gave up": func(w *world, o *Options) {
			// The pause that is asked for is longer than the time for retries.
			w.faults.Set(faults.Times(-1, isLastChunk, reply(503, "backendError", "Retry-After", "3600")))
		},
		"invalid character '<'": func(w *world, _ *Options) {
			w.faults.Set(faults.Times(-1, is(http.MethodGet, ""), faults.Reply(200, "<html>")))
		},
		"HTTP response to HTTPS client": func(w *world, o *Options) { o.ComputeEndpoint = strings.Replace(w.url, "http", "https", 1) },
		"connection refused": func(_ *world, o *Options) {
			closed := httptest.NewServer(nil)
			closed.Close()
			o.StorageEndpoint = closed.URL
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			o := w.options()
			change(w, &o)
			_, err := w.publish(t.Context(), d, o)
			cloudtest.WantError(t, err, want)
			w.holds()
			if cloudtest.HasLeftovers(err) {
				t.Errorf("names something as left: %v", err)
			}
		})
	}
}

func TestSilentConnection(t *testing.T) {
	_, run := undisturbed(t, newDisk(t, 1))
	w := newWorld(t)
	w.timeout = time.Second / 2
	w.faults.Set(faults.Times(1, isLastChunk, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	run(t, w)
}

func TestDeniedCleanupNamesWhatIsLeft(t *testing.T) {
	w, d := newWorld(t), newDisk(t, 1)
	w.Deny("storage.objects.delete", "compute.images.delete")
	w.FailInserts(1, 400, "INVALID_IMAGE_FILE", "Not a valid image.")
	_, err := w.publish(t.Context(), d, w.options())
	if left := w.Billable(); len(left) != 2 {
		t.Fatalf("the cloud holds %q", left)
	}
	cloudtest.WantError(t, err, append(w.Billable(), "Not a valid image.", "storage.objects.delete", "compute.images.delete")...)

	// If only the cleanup fails, the result is good.
	w = newWorld(t)
	w.Deny("storage.objects.delete")
	result, err := w.publish(t.Context(), d, w.options())
	if e, ok := errors.AsType[*publish.LeftoverError](err); !ok || e.Err != nil || result == nil || !slices.Contains(w.Billable(), result.ID) {
		t.Fatalf("got %+v, %v", result, err)
	}
	cloudtest.WantError(t, err, w.Billable()[0])
}
