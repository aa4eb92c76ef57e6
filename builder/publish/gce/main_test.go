//go:build linux

package gce

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/fake/faults"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Isolate(m) }

const (
	imageID   = fakegce.Images + "worker-1-2-3"
	machineID = fakegce.Zonal + "instances/n1"
	dataID    = fakegce.Zonal + "disks/etcd"
)

// world is a fake cloud, with faults in front of it.
type world struct {
	*fakegce.Cloud
	t      *testing.T
	faults *faults.Faults
	url    string
	common publish.Common
	// timeout, if set, is that of each attempt in publish.
	timeout time.Duration
}

func newWorld(t *testing.T) *world {
	testenv.ForbidMetadata(t)
	w := &world{Cloud: fakegce.New(t), t: t}
	w.faults = &faults.Faults{Cloud: w.Cloud}
	server := httptest.NewUnstartedServer(w.faults)
	// On a used connection, net/http would repeat some requests unseen.
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	t.Cleanup(server.Close)
	w.url = server.URL
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", w.Credentials(server.URL))
	t.Setenv("GOOGLE_CLOUD_PROJECT", "")
	var log bytes.Buffer
	w.common = publish.Common{RetryWait: 100 * time.Microsecond, Log: slog.New(slog.NewTextHandler(&log, nil)), Tags: map[string]string{"team": "infra"}}
	t.Cleanup(func() { w.noSecrets(log.String()) })
	return w
}

// noSecrets relies on the word "secret" in each token, session and node config.
func (w *world) noSecrets(text string) {
	w.t.Helper()
	if strings.Contains(text, "secret") {
		w.t.Errorf("a secret shows in: %s", text)
	}
}

func (w *world) options() Options {
	return Options{
		// The fake reads all of a disk that it imports, so the root is the smallest.
		Options: publish.Options{Common: w.common, Version: "1.2.3", RootSizeGiB: 1},
		Account: Account{ComputeEndpoint: w.url, StorageEndpoint: w.url}, Bucket: fakegce.Bucket,
	}
}

// disk is an open image. Its digest stands in for the real one, which takes a second to compute.
type disk struct {
	*job.Image
	digest string
}

func newDisk(t *testing.T, seed byte) disk { return openDisk(t, imagetest.Raw(t, 256<<20, seed), seed) }

func openDisk(t *testing.T, path string, seed byte) disk {
	image, err := job.New(publish.Common{}).Open(t.Context(), path, 1<<30)
	must(t, err)
	t.Cleanup(image.Close)
	return disk{image, fmt.Sprintf("%x", sha256.Sum256([]byte{seed}))}
}

// publish is Publish from the digest on, with chunks so small that the archive needs three.
func (w *world) publish(ctx context.Context, d disk, o Options) (*publish.Result, error) {
	c, err := connect(ctx, job.New(o.Common), o.Account)
	if err != nil {
		return nil, err
	}
	if c.chunkSize = 5 << 18; w.timeout != 0 {
		c.timeout = w.timeout
	}
	rootSize, err := job.NewRootSize(o.RootSizeGiB, d.Size)
	if err != nil {
		return nil, err
	}
	result, err := c.publish(ctx, d.Image, d.digest, rootSize, o)
	w.noSecrets(fmt.Sprint(result, err))
	return result, err
}

func (w *world) mustPublish(d disk, o Options) *publish.Result {
	w.t.Helper()
	result, err := w.publish(w.t.Context(), d, o)
	must(w.t, err)
	return result
}

func (w *world) archive(id string) []byte {
	w.t.Helper()
	data, err := os.ReadFile(fakegce.Get[fakegce.Image](w.Cloud, id).Archive)
	must(w.t, err)
	return data
}

// holds requires that exactly these things exist.
func (w *world) holds(links ...string) {
	w.t.Helper()
	if got := w.Billable(); !slices.Equal(got, slices.Sorted(slices.Values(links))) {
		w.t.Fatalf("the cloud holds %q, want %q", got, links)
	}
}

// onlyRead requires that no call since the last look has changed anything.
func (w *world) onlyRead() {
	w.t.Helper()
	for _, call := range w.Calls() {
		if call != "token" && !strings.Contains(call, ".get") && !strings.HasSuffix(call, ".list") {
			w.t.Errorf("%s was called", call)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func wantRefusal(t *testing.T, err error, permission string) {
	t.Helper()
	if r, ok := errors.AsType[*publish.RefusedError](err); !ok || r.Permission != permission || r.Message == "" {
		t.Fatalf("got the error %v, want a refusal for the permission %q", err, permission)
	}
}

func is(method, suffix string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == method && strings.HasSuffix(r.URL.Path, suffix) }
}

// nth matches the request with that index.
func nth(n int) func(*http.Request) bool {
	return func(*http.Request) bool {
		n--
		return n == -1
	}
}

func isLastChunk(r *http.Request) bool { return r.Header.Get("X-Goog-Hash") != "" }

func reply(status int, reason string, header ...string) faults.Fault {
	return faults.Reply(status, fakegce.Error(status, reason, "Injected."), header...)
}

// before does something, and then lets the request through.
func before(do func()) faults.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		do()
		next.ServeHTTP(w, r)
	}
}

// interrupt cancels the run while a request is on its way, which the cloud may or may not have carried out.
func interrupt(cancel func(), carriedOut bool) faults.Fault {
	return func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		if carriedOut {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		cancel()
		panic(http.ErrAbortHandler)
	}
}

var faultKinds = []struct {
	name  string
	fault faults.Fault
}{
	{"throttle", reply(http.StatusTooManyRequests, "rateLimitExceeded", "Retry-After", "0")},
	{"5xx", faults.Reply(http.StatusBadGateway, "<html>Bad gateway</html>")},
	{"drop", faults.Drop},
	{"lost reply", faults.LoseReply},
}

// underFaults calls run with each kind of fault at each of the calls, and then with seeded mixes.
func underFaults(t *testing.T, calls []string, run func(*testing.T, *world)) {
	try := func(name string, rule faults.Rule) {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.faults.Set(rule)
			if run(t, w); w.faults.Injected() == 0 {
				t.Error("no fault was injected")
			}
		})
	}
	var all []faults.Fault
	for _, kind := range faultKinds {
		all = append(all, kind.fault)
		for n, call := range calls {
			try(fmt.Sprint(kind.name, " at ", n, " ", call), faults.Times(1, nth(n), kind.fault))
		}
	}
	for seed := range uint64(5) {
		try(fmt.Sprint("seed ", seed), faults.Random(seed, 0.4, all...))
	}
}

// underInterrupts cancels run at each of the calls. What is then left, but for kept, must be named.
func underInterrupts(t *testing.T, calls []string, run func(context.Context, *world) error, kept ...string) {
	for n, call := range calls {
		for _, carriedOut := range []bool{false, true} {
			t.Run(fmt.Sprint(n, " ", call, " ", carriedOut), func(t *testing.T) {
				w := newWorld(t)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				w.faults.Set(faults.Times(1, nth(n), interrupt(cancel, carriedOut)))
				err := run(ctx, w)
				left := without(w.Billable(), kept)
				// Setting the labels is what makes a thing final.
				final := slices.IndexFunc(calls, func(call string) bool { return strings.HasSuffix(call, ".setLabels") })
				switch {
				case call == "objects.delete":
					must(t, err)
					w.holds(imageID)
				case !errors.Is(err, context.Canceled):
					t.Fatalf("got the error %v", err)
				case n < final || n == final && !carriedOut:
					if len(left) > 0 || errors.As(err, new(*publish.LeftoverError)) {
						t.Fatalf("%q is left after: %v", left, err)
					}
				default:
					// A boot disk goes with its machine.
					wantError(t, err, slices.DeleteFunc(append(left, "left behind"), isBootDisk)...)
				}
			})
		}
	}
}

func isBootDisk(link string) bool { return strings.HasPrefix(link, fakegce.Zonal+"disks/n1-") }
