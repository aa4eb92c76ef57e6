//go:build e2e && slow

package publish

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
)

// seed makes an image of the family "worker" in both regions, without an upload.
func (w *awsWorld) seed(name string) (image []publish.Region) {
	for _, region := range []string{awsHome, awsAbroad} {
		id := w.EC2(region, "RegisterImage&Name="+name, "imageId")[0]
		snapshot := w.EC2(region, "DescribeImages&ImageId.1="+id, "snapshotId")[0]
		w.EC2(region, "CreateTags&"+url.Values{
			"ResourceId.1": {id}, "ResourceId.2": {snapshot},
			"Tag.1.Key": {publish.DigestTag}, "Tag.1.Value": {name},
			"Tag.2.Key": {publish.FamilyTag}, "Tag.2.Value": {"worker"},
			"Tag.3.Key": {"nodebake-regions"}, "Tag.3.Value": {awsHome + " " + awsAbroad},
		}.Encode(), "return")
		image = append(image, publish.Region{Name: region, ID: id, Snapshot: snapshot})
	}
	return image
}

// awsRound is one run of a command. safe must hold however the run ends, and finished once one has succeeded.
type awsRound struct {
	args           []string
	safe, finished func()
}

// disturb kills a command after each of its calls in turn, and has a second run finish the work. Then it has every call fail once.
func (w *awsWorld) disturb(prepare func() awsRound) {
	calls := 0
	for killed := true; killed; calls++ {
		round, left := prepare(), calls
		killed = w.killed(round.args, func(*http.Request) bool {
			left--
			return left < 0
		})
		round.safe()
		w.prints(0, round.args)
		round.safe()
		round.finished()
	}
	round := prepare()
	w.failFirstAttempts()
	w.prints(0, round.args)
	w.t.Logf("%v: %d kills, %d transient faults", round.args[:2], calls-1, w.faults.Injected())
	w.expect("a fault at each call", calls > 1 && w.faults.Injected() >= calls-1, true)
	w.faults.Set()
	round.safe()
	round.finished()
}

func TestAWSPromoteIsDisturbed(t *testing.T) {
	w := newAWSWorld(t)
	current, next := w.seed("old"), w.seed("new")
	w.prints(0, w.command("images promote", current[0].ID))
	// The rounds go forward and roll back in turn, each to a candidate that has been retired.
	w.disturb(func() awsRound {
		for _, r := range next {
			w.EC2(r.Name, "CreateTags&Tag.1.Key=nodebake-state&Tag.1.Value=candidate&Tag.2.Key=nodebake-tag:team&Tag.2.Value=k8s&ResourceId.1="+r.ID, "return")
		}
		w.prints(0, w.command("images retire", "--keep", "0", "--yes"), "Deprecated 1")
		return awsRound{w.command("images promote", next[0].ID), func() { w.resolvesTo("worker", current, next) }, func() {
			w.resolvesTo("worker", next)
			for _, r := range next {
				w.expect("deprecated", w.Deprecated(r.ID), false)
				w.expect("tags", len(w.EC2(r.Name, "DescribeImages&ImageId.1="+r.ID, "key")), 4)
			}
			current, next = next, current
		}}
	})
}

func TestAWSRetireIsDisturbed(t *testing.T) {
	w := newAWSWorld(t)
	current, used := w.seed("current"), w.seed("used")
	w.prints(0, w.command("images promote", current[0].ID))
	w.EC2(awsAbroad, "RunInstances&MinCount=1&MaxCount=1&ImageId="+used[1].ID, "instanceId")
	safe := func() {
		w.resolvesTo("worker", current)
		for _, r := range append(current, used...) {
			w.expect("snapshot", w.EC2(r.Name, "DescribeImages&ImageId.1="+r.ID, "snapshotId"), []string{r.Snapshot})
			w.expect("deprecated, and tags", fmt.Sprint(w.Deprecated(r.ID), len(w.EC2(r.Name, "DescribeImages&ImageId.1="+r.ID, "key"))), fmt.Sprint(false, 3))
		}
	}
	deleting := w.command("images retire", "--keep", "0", "--yes", "--delete")
	w.disturb(func() awsRound {
		w.seed("old")
		return awsRound{deleting, safe, func() { w.holds(current, used) }}
	})
	w.disturb(func() awsRound {
		old := w.seed("old")
		return awsRound{w.command("images retire", "--keep", "0", "--yes"), safe, func() {
			for _, r := range old {
				w.expect("deprecated", w.Deprecated(r.ID), true)
				w.EC2(r.Name, "DeregisterImage&ImageId="+r.ID, "return")
				w.EC2(r.Name, "DeleteSnapshot&SnapshotId="+r.Snapshot, "return")
			}
		}}
	})
}

func TestAWSTerminateIsDisturbed(t *testing.T) {
	w := newAWSWorld(t)
	image := w.seed("image")[0]
	w.disturb(func() awsRound {
		m := w.launch(image.ID)
		w.doomDataDisk(m)
		return awsRound{w.command("terminate", "trial"), func() {
			w.expect("the data disk's size", w.EC2(awsHome, "DescribeVolumes&VolumeId.1="+m.DataDisk, "size"), []string{"10"})
		}, func() {
			w.expect("the instance's state", w.EC2(awsHome, "DescribeInstances&InstanceId.1="+m.ID, "name"), []string{"terminated"})
		}}
	})
}
