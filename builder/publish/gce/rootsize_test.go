//go:build linux

package gce

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestDefaultRootSize(t *testing.T) {
	w, raw := newWorld(t), imagetest.Raw(t, 256<<20, 1)
	o := Options{Account: w.options().Account, Bucket: w.options().Bucket}
	o.Common = w.common
	result, err := Publish(t.Context(), raw, o)
	cloudtest.Must(t, err)
	testenv.RequirePadded(t, w.WriteDisk(result.ID), raw, 20<<30)
	if result.Uploaded > 4<<20 {
		t.Errorf("uploaded %d bytes for 3 MiB of noise", result.Uploaded)
	}
}

func TestAnotherRootSize(t *testing.T) {
	w, d := newWorld(t), newDisk(t, 1)
	o := w.options()
	small := w.mustPublish(d, o)

	o.RootSizeGiB = 2
	_, err := w.publish(t.Context(), d, o)
	cloudtest.WantError(t, err, "its root has 1 GiB, not 2")

	// The smaller image is no source for this one. Only the partition table's backup has moved.
	o.Name = "larger"
	large := w.mustPublish(d, o)
	if size := fakegce.Get[fakegce.Image](w.Cloud, large.ID).DiskSizeGb; size != 2 || large.RootSizeGiB != 2 || large.Uploaded > small.Uploaded+1024 {
		t.Errorf("got %+v of %d GiB after %+v", large, size, small)
	}
}

func TestExistingImageKeepsItsRootSizeAndFeatures(t *testing.T) {
	w, d := newWorld(t), newDisk(t, 1)
	o := w.options()
	w.mustPublish(d, o)
	// As 0.1.0 published it.
	fakegce.Change(w.Cloud, imageID, func(i *fakegce.Image) {
		i.GuestOsFeatures = slices.DeleteFunc(i.GuestOsFeatures, func(f fakegce.Feature) bool { return f.Type == "IDPF" })
	})
	var log cloudtest.Log
	o.RootSizeGiB, o.Log = 0, log.Logger()
	w.Calls()
	if again := w.mustPublish(d, o); again.ID != imageID || !again.Existed || again.RootSizeGiB != 1 {
		t.Errorf("got %+v", again)
	}
	w.onlyRead()
	if !strings.Contains(log.String(), "keeps its root of 1 GiB") || !strings.Contains(log.String(), "IDPF") {
		t.Errorf("the log is %q", &log)
	}
	o.GuestFeatures = []string{"IDPF"}
	_, err := w.publish(t.Context(), d, o)
	cloudtest.WantError(t, err, "lacks the guest feature IDPF")
}
