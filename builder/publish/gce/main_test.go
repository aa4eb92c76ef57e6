//go:build linux

package gce

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/image"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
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
	var log cloudtest.Log
	w.common = publish.Common{RetryWait: 100 * time.Microsecond, Log: log.Logger(), Tags: map[string]string{"team": "infra"}}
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

func newDisk(t *testing.T, seed byte) job.Image {
	return openDisk(t, imagetest.Raw(t, 256<<20, seed), seed)
}

// openDisk gives an image a made-up digest, since the real one takes a second to compute.
func openDisk(t *testing.T, path string, seed byte) job.Image {
	disk, err := job.New(publish.Common{}).OpenImage(t.Context(), path, 1<<30, publish.Options{})
	cloudtest.Must(t, err)
	t.Cleanup(disk.Close)
	disk.Digest = fmt.Sprintf("%x", sha256.Sum256([]byte{seed}))
	return *disk
}

// publish is Publish from the digest on, with chunks so small that the archive needs three.
func (w *world) publish(ctx context.Context, d job.Image, o Options) (*publish.Result, error) {
	c, err := o.connect(ctx, o.Common)
	if err != nil {
		return nil, err
	}
	c.ChunkSize = 5 << 18
	if w.timeout != 0 {
		c.Timeout = w.timeout
	}
	if d.RootSize, err = job.NewRootSize(o.RootSizeGiB, d.Disk.Size); err != nil {
		return nil, err
	}
	result, err := image.Publish(ctx, c, &d, o.forImage())
	err = c.Finish(ctx, err)
	w.noSecrets(fmt.Sprint(result, err))
	return result, err
}

func (w *world) mustPublish(d job.Image, o Options) *publish.Result {
	w.t.Helper()
	result, err := w.publish(w.t.Context(), d, o)
	cloudtest.Must(w.t, err)
	return result
}

func (w *world) archive(id string) []byte {
	w.t.Helper()
	data, err := os.ReadFile(fakegce.Get[fakegce.Image](w.Cloud, id).Archive)
	cloudtest.Must(w.t, err)
	return data
}

// holds requires that exactly these resources exist.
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
		if !isRead(call) {
			w.t.Errorf("%s was called", call)
		}
	}
}

func isRead(call string) bool {
	return call == "token" || strings.Contains(call, ".get") || strings.HasSuffix(call, ".list")
}

func wantDenied(t *testing.T, err error, permission string) {
	t.Helper()
	if r, ok := errors.AsType[*publish.APIError](err); !ok || r.Permission != permission || r.Message == "" {
		t.Fatalf("got the error %v, want an API error for the permission %q", err, permission)
	}
}

func is(method, suffix string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == method && strings.HasSuffix(r.URL.Path, suffix) }
}

func isLastChunk(r *http.Request) bool { return r.Header.Get("X-Goog-Hash") != "" }

func reply(status int, reason string, header ...string) faults.Fault {
	return faults.Reply(status, fakegce.Error(status, reason, "Injected."), header...)
}

var throttle = reply(http.StatusTooManyRequests, "rateLimitExceeded", "Retry-After", "0")

// underFaults calls run with each kind of fault at each of the calls, and then with seeded mixes.
func underFaults(t *testing.T, calls []string, run func(*testing.T, *world)) {
	try := func(name string, rule faults.Rule) {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.faults.Set(rule)
			run(t, w)
			if w.faults.Injected() == 0 {
				t.Error("no fault was injected")
			}
		})
	}
	for kind, fault := range cloudtest.TransientFaults(throttle) {
		for n, call := range calls {
			try(fmt.Sprint(kind, " at ", n, " ", call), faults.Nth(n, fault))
		}
	}
	for seed := range uint64(5) {
		try(fmt.Sprint("seed ", seed), cloudtest.RandomFaults(seed, 0.4, throttle))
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
				w.faults.Set(faults.Nth(n, faults.Interrupt(cancel, carriedOut)))
				err := run(ctx, w)
				left := client.Without(w.Billable(), kept)
				// Setting the labels is what makes a resource final.
				final := slices.IndexFunc(calls, func(call string) bool { return strings.HasSuffix(call, ".setLabels") })
				switch {
				case call == "objects.delete":
					cloudtest.Must(t, err)
					w.holds(imageID)
				case !errors.Is(err, context.Canceled):
					t.Fatalf("got the error %v", err)
				case n < final || n == final && !carriedOut:
					if len(left) > 0 || cloudtest.HasLeftovers(err) {
						t.Fatalf("%q is left after: %v", left, err)
					}
				default:
					// A boot disk goes with its machine.
					cloudtest.WantError(t, err, slices.DeleteFunc(append(left, "left behind"), isBootDisk)...)
				}
			})
		}
	}
}

func isBootDisk(link string) bool { return strings.HasPrefix(link, fakegce.Zonal+"disks/n1-") }
