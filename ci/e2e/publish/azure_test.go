//go:build e2e && slow

package publish

import (
	"bytes"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/ci/internal/harness"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	"github.com/nodebake/nodebake/internal/fake/faults"
	"github.com/nodebake/nodebake/internal/testenv"
)

// startAzure starts the fake of Resource Manager, with Azurite holding all pages.
func startAzure(t *testing.T) *fakeazure.Cloud {
	testenv.ForbidMetadata(t)
	cloud := fakeazure.New(t)
	t.Setenv("AZURITE_ACCOUNTS", fakeazure.AzuriteAccounts)
	programs, _ := filepath.Glob(testenv.Path(t, ".tools") + "/azurite-*/bin/azurite-blob")
	if len(programs) == 0 {
		t.Fatal(`Azurite is missing: run "make setup-all"`)
	}
	const host, port = "127.0.0.1", "10000"
	harness.Serve(t, programs[0], "--disableTelemetry", "--silent", "--blobHost", host, "--blobPort", port, "--location", t.TempDir(),
		"--oauth", "basic", "--cert", cloud.CertFile, "--key", cloud.KeyFile)
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		conn, err := net.Dial("tcp", net.JoinHostPort(host, port))
		if err == nil {
			_ = conn.Close()
			break
		}
		if t.Failed() || time.Since(start) > 5*time.Minute {
			t.Fatalf("Azurite has not started: %v", err)
		}
	}
	cloud.UseAzurite("https://" + net.JoinHostPort(host, port))
	return cloud
}

func azureArgs(cloud *fakeazure.Cloud, verb, image string, more ...string) []string {
	return append([]string{verb, "azure", image, "--json", "--resource-group", fakeazure.Group, "--location", fakeazure.Location,
		"--resource-manager-endpoint", cloud.URL, "--authority-endpoint", cloud.URL}, more...)
}

func runAzure[T any](t *testing.T, args []string) (result T) {
	t.Helper()
	r := nodebake(t, nil, args...)
	if err := json.Unmarshal([]byte(r.Stdout), &result); err != nil || r.ExitCode != 0 || strings.Contains(r.Stdout+r.Stderr, fakeazure.Secret) || strings.Contains(r.Stderr, "sig=") {
		t.Fatal(r)
	}
	return result
}

func azureHasOnly(t *testing.T, cloud *fakeazure.Cloud, ids ...string) {
	t.Helper()
	if got := cloud.Billable(); !slices.Equal(got, ids) {
		t.Fatalf("billable are %q, want %q", got, ids)
	}
}

func TestAzure(t *testing.T) {
	image := stockImage(t)
	cloud := startAzure(t)

	args := azureArgs(cloud, "publish", image, "--gallery", "nodes", "--target-region", "eastus")
	first := runAzure[publish.Result](t, args)
	if first.Existed || first.Uploaded == 0 || len(first.Regions) != 2 || first.Digest != strings.Fields(testenv.Output(t, "sha256sum", image))[0] {
		t.Errorf("got %+v", first)
	}
	testenv.RequirePadded(t, cloud.Disk(first.ID), image, rootSize)
	changes := cloud.Changes()
	if again := runAzure[publish.Result](t, args); again.ID != first.ID || !again.Existed || again.Uploaded != 0 || cloud.Changes() != changes {
		t.Errorf("a second run gave %+v", again)
	}

	blob := runAzure[publish.Result](t, azureArgs(cloud, "publish", image, "--gallery", "others", "--root-size", "64",
		"--storage-account", fakeazure.StorageAccount, "--container", fakeazure.Container, "--blob-endpoint", cloud.BlobEndpoint()))
	testenv.RequirePadded(t, cloud.Disk(blob.ID), image, 64<<30)
	azureHasOnly(t, cloud, first.ID, blob.ID)

	const config = "#cloud-config\nruncmd: [echo " + fakeazure.Secret + "]\n"
	file := filepath.Join(t.TempDir(), "node.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	args = azureArgs(cloud, "launch", first.ID, "--config", file, "--name", "n1", "--subnet", fakeazure.Subnet, "--security-group", fakeazure.SecurityGroup,
		"--identity", fakeazure.Identity, "--reserved-address", fakeazure.PublicAddress, "--zone", "1", "--spot", "--data-disk", "etcd", "--data-disk-size", "8")
	machine := runAzure[publish.Machine](t, args)
	if machine.Existed || machine.Zone != "westeurope-1" || machine.PublicAddress != fakeazure.PublicIP || cloud.CustomData(machine.ID) != config {
		t.Errorf("got %+v", machine)
	}
	if again := runAzure[publish.Machine](t, args); !again.Existed || again.ID != machine.ID {
		t.Errorf("a second launch gave %+v", again)
	}
	cloud.DeleteMachine(machine.ID)
	azureHasOnly(t, cloud, machine.DataDisk, first.ID, blob.ID)
}

func TestAzureInterrupted(t *testing.T) {
	image := stockImage(t)
	cloud := startAzure(t)
	// The signal comes while write access is open: before the CLI has seen the SAS, and after the last page.
	for _, at := range []string{"monitor=true", "endGetAccess"} {
		cmd := exec.CommandContext(t.Context(), testenv.Path(t, "bin/nodebake"), azureArgs(cloud, "publish", image, "--gallery", "nodes")...)
		var output bytes.Buffer
		cmd.Stdout, cmd.Stderr = &output, &output
		started := make(chan struct{})
		cloud.Faults.Set(faults.Times(1, func(r *http.Request) bool { return strings.Contains(r.URL.String(), at) },
			func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				<-started
				if err := cmd.Process.Signal(os.Interrupt); err != nil {
					t.Error(err)
				}
				faults.Drop(w, r, next)
			}))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		close(started)
		if err := cmd.Wait(); err == nil || cloud.Faults.Injected() != 1 || !strings.Contains(output.String(), "interrupt") {
			t.Errorf("at %s: got %v: %s", at, err, &output)
		}
		azureHasOnly(t, cloud)
	}
}

func TestAzureLarge(t *testing.T) {
	image := largeImage(t)
	cloud := startAzure(t)
	result := runAzure[publish.Result](t, azureArgs(cloud, "publish", image, "--gallery", "nodes"))
	if result.Uploaded < 1<<30 || result.Uploaded > 3<<30 {
		t.Errorf("uploaded %d bytes", result.Uploaded)
	}
	testenv.RequirePadded(t, cloud.Disk(result.ID), image, rootSize)
	azureHasOnly(t, cloud, result.ID)
}
