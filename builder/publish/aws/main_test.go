//go:build linux

package aws

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/image"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Isolate(m) }

const (
	home, abroad = "eu-west-1", "us-east-1"
	friend       = "111122223333"
	organization = "arn:aws:organizations::111122223333:organization/o-a1b2c3d4e5"
	unit         = "arn:aws:organizations::111122223333:ou/o-a1b2c3d4e5/ou-ab12-cd34ef56"
)

const (
	gib, blockSize  = 1 << 30, 512 << 10
	parameterAlias  = "resolve:ssm:"
	dataPlaceholder = "/dev/disk/by-id/nodebake-data"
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

// input is what Publish reads from files.
type input struct {
	image  *job.Image
	parent image.Parent
}

// try is Publish for a disk of a few blocks. A real one has at least 2048, too many for hundreds of runs.
func (w *world) try(ctx context.Context, letters string, o Options, adjust ...func(*input)) (*publish.Result, error) {
	s, settings, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.LoadCredentials(ctx); err != nil {
		return nil, err
	}
	in := input{image: w.tinyImage(letters), parent: settings.Parent}
	if in.image.RootSize, err = job.NewRootSize(o.RootSizeGiB, in.image.Disk.Size); err != nil {
		return nil, err
	}
	for _, f := range adjust {
		f(&in)
	}
	settings.Parent = in.parent
	return image.Publish(ctx, s, in.image, settings)
}

func (w *world) tinyImage(letters string) *job.Image {
	path := filepath.Join(w.t.TempDir(), "tiny.raw")
	cloudtest.Must(w.t, os.WriteFile(path, blocks(letters), 0o600))
	image := cloudtest.Unverified(w.t, path)
	image.Digest = fmt.Sprintf("%x", sha256.Sum256([]byte(letters)))
	return image
}

// publish requires that a tiny disk be published, and read back the same in every region.
func (w *world) publish(letters string, adjust ...func(*input)) *publish.Result {
	w.t.Helper()
	result, err := w.try(w.t.Context(), letters, w.o, adjust...)
	cloudtest.Must(w.t, err)
	w.check(letters, result)
	return result
}

func (w *world) check(letters string, result *publish.Result) {
	w.t.Helper()
	for _, r := range result.Regions {
		got, err := os.ReadFile(w.readBack(r.Snapshot, int64(len(letters))*blockSize))
		cloudtest.Must(w.t, err)
		if image := w.image(r.ID); !bytes.Equal(got, blocks(letters)) || image.State != "available" || image.Snapshot.ID != r.Snapshot || image.Region != r.Name {
			w.t.Fatalf("%+v is not an available AMI of the disk", r)
		}
	}
}

func (w *world) fails(letters string, want ...string) error {
	w.t.Helper()
	_, err := w.try(w.t.Context(), letters, w.o)
	cloudtest.WantError(w.t, err, want...)
	return err
}

func (w *world) readBack(snapshot string, size int64) string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "back.raw")
	cloudtest.Must(w.t, w.WriteDisk(snapshot, path, size))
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

func isRead(action string) bool {
	return strings.HasPrefix(action, "Describe") || strings.HasPrefix(action, "Get")
}

// onlyRead requires that no call since the last call of Calls has changed anything.
func (w *world) onlyRead() {
	w.t.Helper()
	for _, action := range w.Calls() {
		if !isRead(action) {
			w.t.Errorf("%s was called", action)
		}
	}
}

// inject injects a fault into the first n requests for an action.
func (w *world) inject(n int, action string, fault faults.Fault) {
	w.faults.Set(faults.Times(n, fakeaws.Is(action), fault))
}

// beforeFirst runs another command just before the first request for an action, which then gets a fault, if there is one.
func (w *world) beforeFirst(action string, other func(), fault faults.Fault) {
	w.inject(1, action, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		other()
		if fault != nil {
			fault(rw, r, next)
		} else {
			next.ServeHTTP(rw, r)
		}
	})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// sameDisk requires that a snapshot hold an image file's disk, padded to GiB.
func (w *world) sameDisk(snapshot, path string) {
	w.t.Helper()
	file, err := format.Open(w.t.Context(), path)
	cloudtest.Must(w.t, err)
	defer file.Close()
	want, err := file.Pad(gib)
	cloudtest.Must(w.t, err)
	got, err := os.Open(w.readBack(snapshot, want.Size))
	cloudtest.Must(w.t, err)
	defer got.Close()
	a, b := make([]byte, blockSize), make([]byte, blockSize)
	wanted := io.NewSectionReader(want, 0, want.Size)
	for index := range want.Size / blockSize {
		_, err := io.ReadFull(wanted, a)
		cloudtest.Must(w.t, err)
		_, err = io.ReadFull(got, b)
		cloudtest.Must(w.t, err)
		if !bytes.Equal(a, b) {
			w.t.Fatalf("block %d of %s differs from %s", index, snapshot, path)
		}
	}
}
