//go:build linux

package aws

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
)

func TestRootSizeCostsNoUpload(t *testing.T) {
	w := newWorld(t)
	w.o.CopyTo = []string{abroad}
	for _, c := range []struct {
		letters      string
		option, want int
		blocks       int64
	}{{"ab", 0, 20, 2}, {"ab", 100, 100, 0}, {"ac", 8, 8, 1}} {
		w.o.Name, w.o.RootSizeGiB = fmt.Sprint("root-", c.want), c.option
		result := w.publish(c.letters)
		equal(t, "root size", result.RootSizeGiB, c.want)
		equal(t, "blocks sent", result.Uploaded/blockSize, c.blocks)
		for _, r := range result.Regions {
			equal(t, "root in "+r.Name, w.image(r.ID).RootGiB(), c.want)
			equal(t, "snapshot in "+r.Name, w.Snapshot(r.Snapshot).GiB, 1)
		}
		// A parent with a larger root still fits.
		w.o.Parent = result.ID
	}
}

func TestExistingAMIKeepsItsRootSize(t *testing.T) {
	w := newWorld(t)
	first := w.publish("ab")
	w.Images[0].Settings.Del("BlockDeviceMapping.1.Ebs.VolumeSize") // as 0.1.0 registered it

	var log cloudtest.Log
	w.o.Log = log.Logger()
	again := w.publish("ab")
	equal(t, "again", fmt.Sprint(again.ID, again.Existed, again.RootSizeGiB), fmt.Sprint(first.ID, true, 1))
	equal(t, "warned", strings.Contains(log.String(), "keeps its root of 1 GiB"), true)

	w.o.RootSizeGiB = 20
	w.Calls()
	_ = w.fails("ab", "its root has 1 GiB, not 20", "another name")
	w.onlyRead()
}

func TestRootSizeBelowTheImage(t *testing.T) {
	w := newWorld(t)
	w.o.RootSizeGiB = 1
	_, err := Publish(t.Context(), imagetest.Raw(t, gib+1<<20, 1), w.o)
	cloudtest.WantError(t, err, "a root of 1 GiB cannot hold the image, which needs 2")
	equal(t, "calls", w.Calls(), nil)
}

func TestLaunchKeepsALargeRoot(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.world.o.RootSizeGiB = 100
	l.ami = l.image(l.publish("a").ID)
	l.run()
	equal(t, "boot disk", l.Instances[0].Settings.Get("BlockDeviceMapping.1.Ebs.VolumeSize"), "100")
}

func TestBootDiskBelowTheRootSize(t *testing.T) {
	for _, denied := range []string{"", "ec2:DescribeSnapshots"} {
		l := newLaunch(newWorld(t))
		l.ami, l.o.BootDiskGiB = l.image(l.publish("a").ID), 10
		l.Deny(denied)
		l.run()
		equal(t, "boot disk", l.Instances[0].Settings.Get("BlockDeviceMapping.1.Ebs.VolumeSize"), "10")
	}
}
