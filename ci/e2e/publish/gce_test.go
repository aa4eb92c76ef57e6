//go:build e2e && slow

package publish

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/fake/faults"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
	"github.com/nodebake/nodebake/internal/testenv"
)

// gceWorld is the fake of GCE, whose images come from fake-gcs-server if emulated.
type gceWorld struct {
	*fakegce.Cloud
	env                    []string
	computeURL, storageURL string
	compute, storage       *faults.Faults
}

func newGCEWorld(t *testing.T, emulated bool) *gceWorld {
	testenv.ForbidMetadata(t)
	w := &gceWorld{Cloud: fakegce.New(t)}
	w.compute, w.storage = &faults.Faults{Cloud: w.Cloud}, &faults.Faults{Cloud: w.Cloud}
	port := harness.FreePorts(t, 1)[0]
	if emulated {
		w.Storage = "http://127.0.0.1:" + port
		w.storage.Cloud = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
	}
	compute, storage := httptest.NewServer(w.compute), httptest.NewServer(w.storage)
	t.Cleanup(compute.Close)
	t.Cleanup(storage.Close)
	w.computeURL, w.storageURL = compute.URL, storage.URL
	w.env = []string{"GOOGLE_APPLICATION_CREDENTIALS=" + w.Credentials(compute.URL), "GOOGLE_CLOUD_PROJECT="}
	if emulated {
		harness.Serve(t, testenv.Path(t, ".tools/fake-gcs-server-*/bin/fake-gcs-server"),
			"-scheme", "http", "-host", "127.0.0.1", "-port", port, "-external-url", storage.URL, "-filesystem-root", t.TempDir())
		harness.Eventually(t, "the bucket", func() error {
			response, err := http.Post(w.Storage+"/storage/v1/b", "application/json", strings.NewReader(`{"name": "`+fakegce.Bucket+`"}`))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return errors.New(response.Status)
			}
			return nil
		})
	}
	return w
}

func (w *gceWorld) publishArgs(image string, more ...string) []string {
	return append([]string{"publish", "gce", image, "--json", "--bucket", fakegce.Bucket, "--compute-endpoint", w.computeURL, "--storage-endpoint", w.storageURL}, more...)
}

func gceRun[T any](t *testing.T, w *gceWorld, args ...string) (result T) {
	t.Helper()
	r := nodebake(t, w.env, args...)
	if err := json.Unmarshal([]byte(r.Stdout), &result); err != nil || r.ExitCode != 0 || strings.Contains(r.Stderr, "upload_id") {
		t.Fatalf("%v: %v", err, r)
	}
	return result
}

// holds requires that only these exist, and that the emulator's bucket be empty.
func (w *gceWorld) holds(t *testing.T, links ...string) {
	t.Helper()
	if got := w.Billable(); !slices.Equal(got, links) {
		t.Fatalf("the cloud holds %q, want %q", got, links)
	}
	if w.Storage == "" {
		return
	}
	response, err := http.Get(w.Storage + "/storage/v1/b/" + fakegce.Bucket + "/o")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var list struct{ Items []struct{ Name string } }
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil || response.StatusCode != http.StatusOK || len(list.Items) > 0 {
		t.Fatalf("the bucket holds %v (%s, %v)", list.Items, response.Status, err)
	}
}

func TestGCE(t *testing.T) {
	w, raw := newGCEWorld(t, true), stockImage(t)
	// The emulator appends a chunk that is sent again, so this costs a second session.
	w.storage.Set(faults.Times(1, fakegce.IsChunk, faults.LoseReply))
	args := w.publishArgs(raw, "--version", "1.2.3", "--family", "minimal", "--storage-location", "eu", "--guest-feature", "SEV_CAPABLE", "--tag", "team=infra")
	first := gceRun[publish.Result](t, w, args...)
	w.holds(t, fakegce.Images+"minimal-1-2-3")
	image := fakegce.Get[fakegce.Image](w.Cloud, first.ID)
	if first.Existed || first.Uploaded == 0 || w.storage.Injected() != 1 || image.Labels["team"] != "infra" || image.StorageLocations[0] != "eu" || len(image.GuestOsFeatures) != 5 {
		t.Errorf("got %+v and the image %+v", first, image)
	}

	// GNU tar reads what the fake took from the emulator.
	dir := t.TempDir()
	testenv.Output(t, "tar", "-xzf", image.Archive, "-C", dir)
	disk := filepath.Join(dir, "disk.raw")
	testenv.RequirePadded(t, disk, raw, rootSize)
	if sum := testenv.Output(t, "sha256sum", raw); !strings.HasPrefix(sum, first.Digest+" ") {
		t.Errorf("the digest is %s, and sha256sum says %s", first.Digest, sum)
	}

	w.storage.Set(faults.Times(-1, func(*http.Request) bool { return true }, faults.Reply(http.StatusForbidden, "")))
	if again := gceRun[publish.Result](t, w, args...); !again.Existed || again.ID != first.ID || again.Uploaded != 0 || w.storage.Injected() != 0 {
		t.Errorf("publishing again gives %+v", again)
	}

	t.Run("launch", func(t *testing.T) { launchOnGCE(t, w) })
	t.Run("boot", func(t *testing.T) { boots(t, disk) })
}

func launchOnGCE(t *testing.T, w *gceWorld) {
	const config = "apiVersion: nodebake/v1\nkind: Node\nrole: control-plane-init\nnode: {name: cp1}\n"
	file := filepath.Join(t.TempDir(), "node.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	w.FailInserts(1, http.StatusServiceUnavailable, "ZONE_RESOURCE_POOL_EXHAUSTED", "The zone does not have enough resources.")
	args := []string{
		"launch", "gce", "family/minimal", "--json", "--config", file, "--compute-endpoint", w.computeURL, "--project", fakegce.Project, "--zone", fakegce.Zone,
		"--network", fakegce.Network, "--subnet", fakegce.Subnet, "--network-tag", "api", "--internal-address", "10.0.0.5", "--reserved-address", fakegce.Address,
		"--service-account", "default", "--scope", "compute", "--preemptible", "--ip-forwarding", "--disk-type", "pd-ssd", "--data-disk", "etcd", "--data-disk-size", "20",
	}
	m := gceRun[publish.Machine](t, w, args...)
	i, disk := fakegce.Get[fakegce.Instance](w.Cloud, m.ID), fakegce.Get[fakegce.Disk](w.Cloud, m.DataDisk)
	if m.Name != "cp1" || m.Existed || m.InternalAddress != "10.0.0.5" || m.PublicAddress != fakegce.AddressIP ||
		i.Metadata.Items[0].Value != config || !i.CanIPForward || !i.Scheduling.Preemptible || i.Tags.Items[0] != "api" ||
		!strings.HasSuffix(i.ServiceAccounts[0].Scopes[0], "/compute") || !strings.HasSuffix(disk.Type, "/pd-ssd") {
		t.Errorf("got %+v, the instance %+v and the disk %+v", m, i, disk)
	}
	if again := gceRun[publish.Machine](t, w, args...); !again.Existed || len(w.Billable()) != 4 {
		t.Errorf("launching again gives %+v, and the cloud holds %q", again, w.Billable())
	}
}

func TestGCEInterrupted(t *testing.T) {
	raw := stockImage(t)
	for _, during := range []string{"upload", "import"} {
		t.Run(during, func(t *testing.T) {
			// Only the fake can tell whether a session is still open.
			w := newGCEWorld(t, during == "import")
			cmd := exec.CommandContext(t.Context(), testenv.Path(t, "bin/nodebake"), w.publishArgs(raw)...)
			var out bytes.Buffer
			cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), w.env...), &out, &out
			started := make(chan struct{})
			interrupt := func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
				next.ServeHTTP(httptest.NewRecorder(), r)
				<-started
				_ = cmd.Process.Signal(os.Interrupt)
				<-r.Context().Done()
			}
			if during == "upload" {
				w.storage.Set(faults.Times(1, fakegce.IsChunk, interrupt))
			} else {
				w.compute.Set(faults.Times(1, func(r *http.Request) bool {
					return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/images")
				}, interrupt))
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			close(started)
			if err := cmd.Wait(); err == nil || w.storage.Injected()+w.compute.Injected() != 1 || strings.Contains(out.String(), "left behind") {
				t.Fatalf("ended with %v:\n%s", err, &out)
			}
			t.Log(&out)
			w.holds(t)
		})
	}
}

// The emulator keeps an upload in memory, and hashes all of it again for each chunk.
func TestGCELargeImage(t *testing.T) {
	w, raw := newGCEWorld(t, false), largeImage(t)
	w.storage.Set(faults.Random(1, 0.05, faults.Drop, faults.LoseReply))
	result := gceRun[publish.Result](t, w, w.publishArgs(raw)...)
	w.holds(t, result.ID)
	if result.Uploaded < 1<<30 {
		t.Errorf("uploaded only %d bytes", result.Uploaded)
	}
	testenv.RequirePadded(t, w.WriteDisk(result.ID), raw, rootSize)
}
