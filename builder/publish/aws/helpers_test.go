//go:build linux

package aws

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Isolate(m) }

const (
	home, abroad = "eu-west-1", "us-east-1"
	friend       = "111122223333"
)

func key(region, id string) string {
	return "arn:aws:kms:" + region + ":" + fakeaws.Account + ":key/" + id
}

// world is a fake account behind faults, with settings that reach it.
type world struct {
	*fakeaws.Cloud
	t      *testing.T
	faults *faults.Faults
	server *httptest.Server
	o      Options
}

func newWorld(t *testing.T) *world {
	t.Helper()
	testenv.ForbidMetadata(t)
	for _, setting := range fakeaws.Env() {
		name, v, _ := strings.Cut(setting, "=")
		t.Setenv(name, v)
	}
	w := &world{Cloud: fakeaws.New(t), t: t}
	w.faults = &faults.Faults{Cloud: w.Cloud}
	w.server = httptest.NewServer(w.faults)
	t.Cleanup(w.server.Close)
	w.o.RetryWait = 20 * time.Microsecond
	w.o.Account = Account{Region: home, EC2Endpoint: w.server.URL, EBSEndpoint: w.server.URL}
	return w
}

// blocks makes a disk with a block for each letter. "0" is zeros.
func blocks(letters string) []byte {
	data := make([]byte, len(letters)*blockSize)
	for i, letter := range []byte(letters) {
		if letter != '0' {
			_, _ = rand.NewChaCha8([32]byte{letter}).Read(data[i*blockSize:][:4096])
		}
	}
	return data
}

// tiny is Publish for a disk of a few blocks. A real one has at least 2048, too many for hundreds of runs.
func tiny(ctx context.Context, letters string, o Options, adjust ...func(*publisher)) (*publish.Result, error) {
	p, err := newPublisher(ctx, o)
	if err != nil {
		return nil, err
	}
	data := blocks(letters)
	p.disk, p.size, p.recipe, p.arch = bytes.NewReader(data), int64(len(data)), "worker", "x86_64"
	p.digest = fmt.Sprintf("%x", sha256.Sum256([]byte(letters)))
	if p.rootSize, err = job.NewRootSize(o.RootSizeGiB, p.size); err != nil {
		return nil, err
	}
	for _, f := range adjust {
		f(p)
	}
	return p.publish(ctx)
}

// publish requires that a tiny disk be published, and read back the same in every region.
func (w *world) publish(letters string, adjust ...func(*publisher)) *publish.Result {
	w.t.Helper()
	result, err := tiny(w.t.Context(), letters, w.o, adjust...)
	must(w.t, err)
	w.check(letters, result)
	return result
}

func (w *world) check(letters string, result *publish.Result) {
	w.t.Helper()
	for _, r := range result.Regions {
		got, err := os.ReadFile(w.readBack(r.Snapshot, int64(len(letters))*blockSize))
		must(w.t, err)
		if image := w.image(r.ID); !bytes.Equal(got, blocks(letters)) || image.State != "available" || image.Snapshot.ID != r.Snapshot || image.Region != r.Name {
			w.t.Fatalf("%+v is not an available AMI of the disk", r)
		}
	}
}

func (w *world) fails(letters string, want ...string) error {
	w.t.Helper()
	_, err := tiny(w.t.Context(), letters, w.o)
	mentions(w.t, err, want...)
	return err
}

func (w *world) readBack(snapshot string, size int64) string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "back.raw")
	must(w.t, w.WriteDisk(snapshot, path, size))
	return path
}

func (w *world) image(id string) *fakeaws.Image {
	w.t.Helper()
	i := slices.IndexFunc(w.Images, func(i *fakeaws.Image) bool { return i.ID == id })
	if i < 0 {
		w.t.Fatalf("there is no AMI %q", id)
	}
	return w.Images[i]
}

func idsOf(results ...*publish.Result) (ids []string) {
	for _, result := range results {
		for _, r := range result.Regions {
			ids = append(ids, r.ID, r.Snapshot)
		}
	}
	return ids
}

// holds requires that nothing else be billable.
func (w *world) holds(ids ...string) {
	w.t.Helper()
	if got, want := w.Billable(), slices.Compact(slices.Sorted(slices.Values(ids))); !slices.Equal(got, want) {
		w.t.Fatalf("the account holds %v, want %v", got, want)
	}
}

// onlyLooked requires that no call since the last look at Calls has changed anything.
func (w *world) onlyLooked() {
	w.t.Helper()
	for _, action := range w.Calls() {
		if !strings.HasPrefix(action, "Describe") && !strings.HasPrefix(action, "GetEbs") {
			w.t.Errorf("%s was called", action)
		}
	}
}

// inject meets the first n requests for an action with a fault.
func (w *world) inject(n int, action string, fault faults.Fault) {
	w.faults.Set(faults.Times(n, fakeaws.Is(action), fault))
}

// meanwhile runs another command just before the first request for an action, which then gets a fault, if there is one.
func (w *world) meanwhile(action string, other func(), fault faults.Fault) {
	w.inject(1, action, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		other()
		if fault != nil {
			fault(rw, r, next)
		} else {
			next.ServeHTTP(rw, r)
		}
	})
}

// nth is the rule that meets one request, counted from 0, with a fault.
func nth(n int, fault faults.Fault) faults.Rule {
	return faults.Times(1, func(*http.Request) bool { n--; return n < 0 }, fault)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, err error, want ...string) {
	t.Helper()
	for _, text := range want {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one with %q", err, text)
		}
	}
}

// sameDisk requires that a snapshot hold an image file's disk, padded to GiB.
func (w *world) sameDisk(snapshot, path string) {
	w.t.Helper()
	file, err := export.Open(w.t.Context(), path)
	must(w.t, err)
	defer file.Close()
	want, err := file.Pad(gib)
	must(w.t, err)
	got, err := os.Open(w.readBack(snapshot, want.Size))
	must(w.t, err)
	defer got.Close()
	a, b := make([]byte, blockSize), make([]byte, blockSize)
	for index := range int32(want.Size / blockSize) {
		must(w.t, readBlock(want, index, a))
		must(w.t, readBlock(got, index, b))
		if !bytes.Equal(a, b) {
			w.t.Fatalf("block %d of %s differs from %s", index, snapshot, path)
		}
	}
}
