//go:build e2e && slow

package publish

import (
	"context"
	"fmt"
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

// awsWorld is moto behind faults.
type awsWorld struct {
	*moto.Cloud
	t      *testing.T
	faults *faults.Faults
	url    string
}

func newAWSWorld(t *testing.T) *awsWorld {
	w := &awsWorld{Cloud: moto.Start(t), t: t}
	w.faults = &faults.Faults{Cloud: w.Cloud}
	server := httptest.NewServer(w.faults)
	t.Cleanup(server.Close)
	w.url = server.URL
	return w
}

// command is the command line for a verb such as "images list".
func (w *awsWorld) command(verb string, more ...string) []string {
	args := append(strings.Fields(verb), "aws", "--region", awsHome, "--ec2-endpoint", w.url)
	switch args[0] {
	case "publish":
		args = append(args, "--ebs-endpoint", w.url)
	case "images":
		args = append(args, "--ssm-endpoint", w.url)
	}
	return append(args, more...)
}

func (w *awsWorld) launch(imageID string) publish.Machine {
	w.t.Helper()
	config := filepath.Join(w.t.TempDir(), "user-data")
	if err := os.WriteFile(config, []byte("#cloud-config\nhostname: trial\n"), 0o600); err != nil {
		w.t.Fatal(err)
	}
	return awsRun[publish.Machine](w.t, w.command("launch", imageID, "--json", "--config", config, "--name", "trial", "--ip-forwarding",
		"--data-disk", "etcd", "--data-disk-size", "10", "--subnet", w.EC2(awsHome, "DescribeSubnets", "subnetId")[0]))
}

// doomDataDisk has a machine's data disk deleted with it.
func (w *awsWorld) doomDataDisk(m publish.Machine) {
	w.EC2(awsHome, "ModifyInstanceAttribute&BlockDeviceMapping.1.DeviceName=/dev/sdf&BlockDeviceMapping.1.Ebs.DeleteOnTermination=true&InstanceId="+m.ID, "return")
}

func (w *awsWorld) expect(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// prints requires an exit code, and each of parts in the output.
func (w *awsWorld) prints(exitCode int, args []string, parts ...string) {
	w.t.Helper()
	r := nodebake(w.t, fakeaws.Env(), args...)
	if r.ExitCode != exitCode || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.Stderr+r.Stdout, part) }) {
		w.t.Fatalf("%v: want the exit code %d and %q: %v", args, exitCode, parts, r)
	}
}

// killed runs the CLI, and sends it SIGKILL once moto has carried out the first call that matches. It reports whether there was one.
func (w *awsWorld) killed(args []string, match func(*http.Request) bool) bool {
	w.t.Helper()
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	ended := make(chan struct{})
	w.faults.Set(faults.Times(1, match, faults.Interrupt(func() { kill(); <-ended }, true)))
	defer w.faults.Set()
	cmd := exec.CommandContext(ctx, testenv.Path(w.t, "bin/nodebake"), args...)
	cmd.Env = append(os.Environ(), fakeaws.Env()...)
	output, err := cmd.CombinedOutput()
	close(ended)
	if killed := ctx.Err() != nil; killed != (err != nil) {
		w.t.Fatalf("%v: %v, after %d kills: %s", args, err, w.faults.Injected(), output)
	}
	return err != nil
}

// failFirstAttempts gives the first attempt of each call a transient fault.
func (w *awsWorld) failFirstAttempts() {
	kinds := []faults.Fault{fakeaws.Throttle, faults.Drop, faults.Reply(http.StatusBadGateway, "<html>Bad Gateway</html>")}
	failed, n := map[string]bool{}, 0
	w.faults.Set(func(r *http.Request) faults.Fault {
		call := fakeaws.Region(r) + fakeaws.Action(r)
		failed[call] = !failed[call]
		if !failed[call] {
			return nil
		}
		n++
		return kinds[n%len(kinds)]
	})
}

// holds requires exactly these AMIs, and their snapshots as the only ones with nodebake's tag.
func (w *awsWorld) holds(images ...[]publish.Region) {
	w.t.Helper()
	for _, region := range []string{awsHome, awsAbroad} {
		var want []string
		for _, r := range slices.Concat(images...) {
			if r.Name == region {
				want = append(want, r.ID, r.Snapshot)
			}
		}
		got := append(w.EC2(region, "DescribeImages&Owner.1=self", "imageId"),
			w.EC2(region, "DescribeSnapshots&Filter.1.Name=tag-key&Filter.1.Value.1="+publish.DigestTag, "snapshotId")...)
		want = slices.DeleteFunc(want, func(id string) bool { return id == "" })
		w.expect("what is in "+region, slices.Sorted(slices.Values(got)), slices.Compact(slices.Sorted(slices.Values(want))))
	}
}

// resolvesTo requires that the latest of a family be one of the images, in each region.
func (w *awsWorld) resolvesTo(family string, images ...[]publish.Region) {
	w.t.Helper()
	for _, region := range []string{awsHome, awsAbroad} {
		id := w.Parameter(region, "/nodebake/"+family+"/latest")
		if !slices.ContainsFunc(slices.Concat(images...), func(r publish.Region) bool { return r.ID == id && r.Name == region }) {
			w.t.Fatalf("the latest in %s is %q, want one of %v", region, id, images)
		}
	}
}

func TestAWSLifecycle(t *testing.T) {
	raw, w := stockImage(t), newAWSWorld(t)
	publishing := func(version string, more ...string) []string {
		return append(w.command("publish", raw, "--json", "--version", version, "--copy-to", awsAbroad, "--tag", "team=k8s"), more...)
	}
	// The states are those of the images from the newest to the oldest.
	stands := func(states string) {
		t.Helper()
		var got []string
		for _, image := range awsRun[publish.Listing](t, w.command("images list", "--json", "--family", "minimal")).Images {
			got = append(got, string(image.State))
		}
		w.expect("states", got, strings.Fields(states))
	}
	selected := func() []string {
		return w.EC2(awsAbroad, "DescribeImages&Owner.1=self&Filter.1.Name=tag:team&Filter.1.Value.1=k8s", "imageId")
	}

	// The first image is as 0f0a067 published it, and someone has copied it with its tags.
	one := awsRun[publish.Result](t, publishing("1.0.0")).Regions
	for _, r := range one {
		w.EC2(r.Name, "DeleteTags&Tag.1.Key=nodebake-family&Tag.2.Key=nodebake-regions&ResourceId.1="+r.ID, "return")
	}
	theirs := []publish.Region{{Name: awsAbroad, ID: w.EC2(awsAbroad, "CopyImage&SourceRegion="+awsHome+"&SourceImageId="+one[0].ID, "imageId")[0]}}
	two := awsRun[publish.Result](t, publishing("1.1.0"))
	w.EC2(awsAbroad, "CreateTags&Tag.1.Key=nodebake-digest&Tag.1.Value="+two.Digest+"&ResourceId.1="+theirs[0].ID, "return")
	w.prints(0, w.command("images promote", two.ID), "resolve:ssm:/nodebake/minimal/latest")

	kills := 0
	for w.killed(publishing("2.0.0", "--candidate"), func(r *http.Request) bool { return !strings.HasPrefix(fakeaws.Action(r), "Describe") }) {
		kills++
		w.resolvesTo("minimal", two.Regions)
		w.expect("AMIs that the tag selects", len(selected()), 2)
	}
	candidate := awsRun[publish.Result](t, publishing("2.0.0"))
	t.Logf("publish was killed %d times", kills)
	w.expect("killed, a candidate, deprecated", []bool{kills > 3, candidate.Candidate, w.Deprecated(candidate.ID), w.Deprecated(candidate.Regions[1].ID)},
		[]bool{true, true, true, true})
	w.failFirstAttempts()
	rejected := awsRun[publish.Result](t, publishing("2.0.1", "--candidate")).Regions
	w.faults.Set()
	w.holds(one, two.Regions, candidate.Regions, rejected, theirs)
	stands("candidate candidate promoted available")

	w.prints(0, w.command("images promote", candidate.ID), "minimal-2.0.0", two.ID)
	w.resolvesTo("minimal", candidate.Regions)
	w.expect("selected, deprecated", []bool{slices.Contains(selected(), candidate.Regions[1].ID), w.Deprecated(candidate.ID)}, []bool{true, false})
	back := awsRun[publish.Promotion](t, w.command("images promote", two.Regions[1].ID, "--json", "--region", awsAbroad))
	w.expect("previous", back.Previous, candidate.Regions[1].ID)
	w.resolvesTo("minimal", two.Regions)
	stands("candidate available promoted available")

	m := w.launch(candidate.ID)
	w.expect("the source/destination check",
		w.EC2(awsHome, "DescribeNetworkInterfaces&Filter.1.Name=attachment.instance-id&Filter.1.Value.1="+m.ID, "sourceDestCheck"), []string{"false"})
	w.EC2(awsAbroad, "CreateLaunchTemplate&LaunchTemplateName=nodes&LaunchTemplateData.ImageId="+one[1].ID, "return")
	w.EC2(awsAbroad, "CreateLaunchTemplateVersion&LaunchTemplateName=nodes&LaunchTemplateData.ImageId=resolve:ssm:/nodebake/minimal/latest", "return")
	w.prints(0, w.command("images list", "--usage"), m.ID, "version 1 of the launch template nodes", "version 2 of the launch template nodes")

	retire := func(more ...string) []string { return append(w.command("images retire", "--keep", "0"), more...) }
	w.prints(0, retire("--dry-run"), m.ID, "would deprecate 1")
	w.prints(1, retire("--delete"), "[y/N]", "--yes")
	stands("candidate available promoted available")
	w.prints(0, retire("--yes"), "Deprecated 1")
	stands("deprecated available promoted available")

	w.doomDataDisk(m)
	w.prints(0, w.command("terminate", "trial"), m.ID, m.DataDisk)
	w.expect("the data disk", w.EC2(awsHome, "DescribeVolumes&VolumeId.1="+m.DataDisk, "status"), []string{"available"})
	w.expect("removed again", awsRun[publish.Termination](t, w.command("terminate", "trial", "--json")).Removed, []string{})
	w.EC2(awsAbroad, "DeleteLaunchTemplate&LaunchTemplateName=nodes", "return")

	var done []bool
	for _, d := range awsRun[publish.Retirement](t, retire("--delete", "--yes", "--json")).Images {
		done = append(done, d.Done)
	}
	w.expect("deleted", done, []bool{true, true, false, true})
	w.holds(two.Regions, theirs)
	w.expect("the data disk of the next machine", w.launch(two.ID).DataDisk, m.DataDisk)
}
