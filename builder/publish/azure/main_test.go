//go:build linux

package azure

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Isolate(m) }

const (
	galleryID    = fakeazure.Prefix + "Microsoft.Compute/galleries/nodes"
	definitionID = galleryID + "/images/worker"
	versionID    = definitionID + "/versions/1.0.0"
	tinyName     = "tiny.raw"
	// Later releases must still recognise what these names start.
	stagingPrefix      = "nodebake-staging-"
	managedImagePrefix = stagingPrefix + "image-"
)

// world is a fake cloud, and the log of what has run against it.
type world struct {
	*fakeazure.Cloud
	t    *testing.T
	arch string
	// certificate, if set, is taken for that of a tiny image.
	certificate *x509.Certificate
	log         cloudtest.Log
}

func newWorld(t *testing.T) *world {
	testenv.ForbidMetadata(t)
	w := &world{Cloud: fakeazure.New(t), t: t, arch: "amd64"}
	t.Cleanup(func() { w.noSecret(w.log.String()) })
	return w
}

func (w *world) noSecret(what ...any) {
	w.t.Helper()
	if text := fmt.Sprintf("%+v", what); strings.Contains(text, fakeazure.Secret) {
		w.t.Errorf("a secret has leaked: %s", text)
	}
}

func (w *world) common() publish.Common {
	return publish.Common{RetryWait: 50 * time.Microsecond, Log: w.log.Logger()}
}

func (w *world) account() Account {
	return Account{ResourceGroup: fakeazure.Group, Location: fakeazure.Location, ResourceManagerEndpoint: w.URL}
}

func (w *world) options() Options {
	return Options{Options: publish.Options{Common: w.common()}, Account: w.account(), Gallery: "nodes"}
}

func (w *world) blobOptions() Options {
	o := w.options()
	o.StorageAccount, o.Container, o.BlobEndpoint = fakeazure.StorageAccount, fakeazure.Container, w.BlobEndpoint()
	return o
}

// stagings are the two ways to upload.
var stagings = map[string]func(*world) Options{"disk": (*world).options, "blob": (*world).blobOptions}

func (w *world) tryPublish(ctx context.Context, image string, o Options) (result *publish.Result, err error) {
	defer func() { w.noSecret(result, err) }()
	if filepath.Base(image) != tinyName {
		return Publish(ctx, image, o)
	}
	if err := o.complete(); err != nil {
		return nil, err
	}
	tiny := cloudtest.Unverified(w.t, image)
	tiny.Arch, tiny.Certificate, tiny.RootSize = cloudtest.Arch(w.t, w.arch), w.certificate, job.RootSize{GiB: 1}
	j := job.New(o.Common)
	// It has no partition table to move, so it is not padded.
	result, err = publishImage(ctx, j, tiny, tiny.Disk, o)
	return result, j.Finish(ctx, err)
}

func (w *world) publish(image string, o Options) *publish.Result {
	w.t.Helper()
	result, err := w.tryPublish(w.t.Context(), image, o)
	if err != nil {
		w.t.Fatal(err)
	}
	return result
}

// only requires that exactly these resources cost money.
func (w *world) only(ids ...string) {
	w.t.Helper()
	if got := w.Billable(); !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		w.t.Errorf("billable are %q, want %q", got, ids)
	}
}

// holds requires that a version's disk equal a raw file.
func (w *world) holds(id, raw string) {
	w.t.Helper()
	got, want := open(w.t, w.Disk(id)), open(w.t, raw)
	a, b := make([]byte, 1<<18), make([]byte, 1<<18)
	for {
		n, _ := io.ReadFull(got, a)
		m, _ := io.ReadFull(want, b)
		if !bytes.Equal(a[:n], b[:m]) {
			w.t.Fatalf("%s differs from %s", id, raw)
		}
		if n == 0 {
			return
		}
	}
}

// holdsPadded requires that a version's disk be that of a raw file, enlarged to so many GiB.
func (w *world) holdsPadded(id, raw string, gib int64) {
	w.t.Helper()
	testenv.RequirePadded(w.t, w.Disk(id), raw, gib<<30)
}

func open(t *testing.T, path string) *os.File {
	t.Helper()
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func digestOf(t *testing.T, raw string) string {
	h := sha256.New()
	if _, err := io.Copy(h, open(t, raw)); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

// tinyImage writes the smallest disk that Azure takes, with two runs of data. It has no file
// system, so tryPublish supplies its manifest. Hashing a real one would take most of the tests' time.
func tinyImage(t *testing.T, seed byte) string {
	f, err := os.Create(filepath.Join(t.TempDir(), tinyName))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	noise := rand.NewChaCha8([32]byte{seed})
	for _, offset := range []int64{0, 20<<20 - 4096} {
		if _, err := io.CopyN(io.NewOffsetWriter(f, offset), noise, 4096); err != nil {
			t.Fatal(err)
		}
	}
	return f.Name()
}

// request matches a method and a part of the address.
func request(method, part string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == method && strings.Contains(r.URL.String(), part) }
}
