//go:build e2e && slow

package publish

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/ci/internal/harness/moto"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
	"github.com/nodebake/nodebake/internal/testenv"
)

const awsHome, awsAbroad = "eu-west-1", "us-east-1"

// awsCommands serves a cloud, and returns the start of the command lines that publish to it and launch in it.
func awsCommands(t *testing.T, cloud http.Handler) (publishing, launching []string) {
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	common := []string{"aws", "--json", "--region", awsHome, "--ec2-endpoint", server.URL}
	return slices.Concat([]string{"publish"}, common, []string{"--ebs-endpoint", server.URL}), slices.Concat([]string{"launch"}, common)
}

func awsRun[T any](t *testing.T, command []string, args ...string) (result T) {
	t.Helper()
	r := nodebake(t, fakeaws.Env(), slices.Concat(command, args)...)
	if err := json.Unmarshal([]byte(r.Stdout), &result); err != nil || r.ExitCode != 0 {
		t.Fatalf("%v: %v", err, r)
	}
	return result
}

func TestAWS(t *testing.T) {
	image, m := stockImage(t), moto.Start(t)
	injector := &faults.Faults{Cloud: m}
	publishing, launching := awsCommands(t, injector)
	publishing = append(publishing, image, "--version", "1.0.0", "--tag", "team=k8s", "--copy-to", awsAbroad, "--share-with", "111122223333")
	expect := func(t *testing.T, region, query, element string, want ...string) {
		t.Helper()
		if got := m.EC2(region, query, element); !slices.Equal(got, want) {
			t.Errorf("%s in %s gives the %s %q, want %q", query, region, element, got, want)
		}
	}
	const published = "DescribeSnapshots&Filter.1.Name=tag:team&Filter.1.Value.1=k8s"

	t.Run("Ctrl-C", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), testenv.Path(t, "bin/nodebake"), publishing...)
		var stderr bytes.Buffer
		cmd.Env, cmd.Stderr = append(os.Environ(), fakeaws.Env()...), &stderr
		uploading := make(chan struct{})
		injector.Set(faults.Times(1, fakeaws.Is("PutSnapshotBlock"), func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			fakeaws.Form(r)
			close(uploading)
			<-r.Context().Done()
		}))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		go func() {
			select {
			case <-uploading:
				_ = cmd.Process.Signal(os.Interrupt)
			case <-t.Context().Done():
			}
		}()
		_ = cmd.Wait()
		if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "interrupted") {
			t.Fatalf("%v: %s", cmd.ProcessState, &stderr)
		}
		expect(t, awsHome, published, "snapshotId")
	})

	injector.Set(faults.Random(1, 0.005, fakeaws.Throttle, faults.Drop))
	result := awsRun[publish.Result](t, publishing)
	if injector.Injected() == 0 || len(result.Regions) != 2 {
		t.Fatalf("after %d faults: %+v", injector.Injected(), result)
	}
	injector.Set()
	back := m.ReadBack(awsHome, result.Regions[0].Snapshot)
	sameDisk(t, image, back)

	t.Run("again", func(t *testing.T) {
		injector.Set(faults.Times(-1, fakeaws.Is("StartSnapshot"), fakeaws.Refuse(400, "Unexpected", "nothing needs uploading")))
		if again := awsRun[publish.Result](t, publishing); !again.Existed || again.Uploaded != 0 || !slices.Equal(again.Regions, result.Regions) {
			t.Errorf("got %+v after %+v", again, result)
		}
		for _, r := range result.Regions {
			expect(t, r.Name, "DescribeImages&Owner.1=self", "imageId", r.ID)
			expect(t, r.Name, published, "snapshotId", r.Snapshot)
			expect(t, r.Name, "DescribeImageAttribute&Attribute=launchPermission&ImageId="+r.ID, "userId", "111122223333")
			expect(t, r.Name, "DescribeSnapshotAttribute&Attribute=createVolumePermission&SnapshotId="+r.Snapshot, "userId", "111122223333")
		}
	})

	t.Run("launch", func(t *testing.T) {
		const userData = "#cloud-config\nhostname: cp1\n"
		config := filepath.Join(t.TempDir(), "user-data")
		if err := os.WriteFile(config, []byte(userData), 0o600); err != nil {
			t.Fatal(err)
		}
		args := []string{result.ID, "--config", config, "--name", "cp1", "--data-disk", "etcd-1", "--data-disk-size", "10", "--spot",
			"--subnet", m.EC2(awsHome, "DescribeSubnets", "subnetId")[1],
			"--security-group", m.EC2(awsHome, "DescribeSecurityGroups", "groupId")[0],
			"--reserved-address", m.EC2(awsHome, "AllocateAddress&Domain=vpc", "publicIp")[0]}
		machine, again := awsRun[publish.Machine](t, launching, args...), awsRun[publish.Machine](t, launching, args...)
		if machine.Existed || !again.Existed || again.ID != machine.ID {
			t.Errorf("got %+v after %+v", again, machine)
		}
		expect(t, awsHome, "DescribeInstances", "imageId", result.ID)
		expect(t, awsHome, "DescribeVolumes&Filter.1.Name=attachment.instance-id&Filter.1.Value.1="+machine.ID, "encrypted", "true", "true")
		expect(t, awsHome, "DescribeAddresses", "instanceId", machine.ID)
		expect(t, awsHome, "DescribeInstanceAttribute&Attribute=userData&InstanceId="+machine.ID, "value", base64.StdEncoding.EncodeToString([]byte(userData)))
		expect(t, awsHome, "DescribeVolumes&VolumeId.1="+machine.DataDisk, "instanceId", machine.ID)
		m.EC2(awsHome, "TerminateInstances&InstanceId.1="+machine.ID, "return")
		expect(t, awsHome, "DescribeVolumes&VolumeId.1="+machine.DataDisk, "status", "available")
	})

	t.Run("boots", func(t *testing.T) { boots(t, back) })
}

// moto keeps every block in memory and knows no parents, so the fake stands in.
func TestAWSLargeImage(t *testing.T) {
	testenv.ForbidMetadata(t)
	cloud := fakeaws.New(t)
	publishing, _ := awsCommands(t, cloud)
	parent := awsRun[publish.Result](t, publishing, stockImage(t))
	image := largeImage(t)
	result := awsRun[publish.Result](t, publishing, image, "--parent", parent.ID)
	if result.Uploaded >= 16<<30 || result.Uploaded < 16<<30-parent.Uploaded {
		t.Errorf("%d bytes were sent on top of a parent of %d", result.Uploaded, parent.Uploaded)
	}
	back := filepath.Join(t.TempDir(), "back.raw")
	if err := cloud.WriteDisk(result.Regions[0].Snapshot, back, 16<<30); err != nil {
		t.Fatal(err)
	}
	sameDisk(t, image, back)
}
