//go:build e2e && slow

package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
)

func TestAzureLifecycle(t *testing.T) {
	image := stockImage(t)
	cloud := startAzure(t)
	const definition = fakeazure.Prefix + "Microsoft.Compute/galleries/nodes/images/worker"
	// These commands need no --location.
	command := func(line string) []string {
		return append(strings.Fields(line), "--resource-group", fakeazure.Group, "--resource-manager-endpoint", cloud.URL)
	}
	says := func(line string, exitCode int, words ...string) {
		t.Helper()
		r := nodebake(t, nil, command(line)...)
		for _, word := range words {
			if r.ExitCode != exitCode || !strings.Contains(r.Stdout+r.Stderr, word) {
				t.Fatalf("%s: want the exit code %d and %q: %v", line, exitCode, word, r)
			}
		}
		t.Logf("%s\n%s%s", line, r.Stderr, r.Stdout)
	}
	has := func(latest string, want ...string) {
		t.Helper()
		var got []string
		for _, image := range runAzure[publish.Listing](t, command("images list azure --gallery nodes --json")).Images {
			got = append(got, fmt.Sprint(image.Version, " ", image.State))
		}
		if resolved := cloud.Latest(definition, fakeazure.Location); resolved != latest || !slices.Equal(got, want) {
			t.Fatalf("the latest is %s of %q, want %s of %q", resolved, got, latest, want)
		}
	}
	publishAs := func(version string, more ...string) publish.Result {
		t.Helper()
		return runAzure[publish.Result](t, azureArgs(cloud, "publish", image, append(more, "--gallery", "nodes", "--name", "worker", "--version", version)...))
	}

	publishAs("1.0.8")
	publishAs("1.0.9")
	candidate := publishAs("1.0.10", "--candidate", "--replicas", "2", "--zone-redundant")
	if stored := cloud.Peek()[candidate.ID]; !candidate.Candidate || !strings.Contains(stored, `"regionalReplicaCount":2,"storageAccountType":"Standard_ZRS"`) {
		t.Errorf("got %+v, and the cloud has %s", candidate, stored)
	}
	has("1.0.9", "1.0.10 candidate", "1.0.9 promoted", "1.0.8 available")

	says("images promote azure worker/1.0.10 --gallery nodes --dry-run", 0, "include the version 1.0.10")
	if r := runAzure[publish.Promotion](t, command("images promote azure --json "+candidate.ID)); r.Latest != definition || r.Previous != definition+"/versions/1.0.9" {
		t.Errorf("got %+v", r)
	}
	has("1.0.10", "1.0.10 promoted", "1.0.9 available", "1.0.8 available")
	says("images promote azure nodes/worker/1.0.8", 0, "to go back, promote "+candidate.ID)
	has("1.0.8", "1.0.10 available", "1.0.9 available", "1.0.8 promoted")

	config := filepath.Join(t.TempDir(), "node.yaml")
	if err := os.WriteFile(config, []byte("#cloud-config\nruncmd: [date]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	machine := runAzure[publish.Machine](t, azureArgs(cloud, "launch", "nodes/worker", "--config", config, "--name", "n1",
		"--subnet", fakeazure.Subnet, "--ip-forwarding", "--data-disk", "etcd", "--data-disk-size", "8"))
	if nic := cloud.Peek()[fakeazure.Prefix+"Microsoft.Network/networkInterfaces/n1-nic"]; !strings.Contains(nic, `"enableIPForwarding":true`) {
		t.Errorf("the interface is %s", nic)
	}
	says("images promote azure "+candidate.ID, 0, "worker/1.0.10 is the latest")
	says("images list azure --gallery nodes --usage", 0, "is used by the machine images/n1")

	const retire = "images retire azure --gallery nodes --keep 1 --used-in " + fakeazure.OtherSubscription
	says(retire+" --dry-run", 0, "would deprecate 1", "used by the machine images/n1")
	says(retire, 1, "nothing was changed")
	has("1.0.10", "1.0.10 promoted", "1.0.9 available", "1.0.8 available")
	says(retire+" --yes", 0, "Deprecated 1")
	has("1.0.10", "1.0.10 promoted", "1.0.9 deprecated", "1.0.8 available")
	if r := runAzure[publish.Retirement](t, command(retire+" --yes --delete --json")); r.Images[1].Action != publish.Delete || !r.Images[1].Done {
		t.Errorf("got %+v", r)
	}
	has("1.0.10", "1.0.10 promoted", "1.0.8 available")

	says("terminate azure n1", 0, "Removed the machine "+machine.ID, "Kept the data disk "+machine.DataDisk)
	says("terminate azure n1", 0, "There is no machine n1")
	says(retire+" --yes --delete", 0, "deleted 1")
	azureHasOnly(t, cloud, machine.DataDisk, candidate.ID)
}
