//go:build linux

package azure

import (
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func TestRootSize(t *testing.T) {
	w, raw := newWorld(t), imagetest.Raw(t, 224<<20, 1)
	o := w.options()
	step := func(option int, version string, existed bool, gib int) *publish.Result {
		t.Helper()
		o.RootSizeGiB = option
		r := w.publish(raw, o)
		if r.ID != definitionID+"/versions/"+version || r.Existed != existed || r.RootSizeGiB != gib {
			t.Fatalf("a root size of %d gives %+v", option, r)
		}
		w.holdsPadded(r.ID, raw, int64(gib))
		return r
	}
	small := step(1, "1.0.0", false, 1)
	step(0, "1.0.0", true, 1)
	if !strings.Contains(w.log.String(), "keeps its root of 1 GiB") {
		t.Errorf("the log is %q", w.log.String())
	}

	// The smaller version is no source for this one.
	o.Version = "2.0.0"
	step(0, "2.0.0", false, 20)
	o.Version = ""
	large := step(maxImageGiB, "2.0.1", false, maxImageGiB)
	if large.Uploaded != small.Uploaded || large.Digest != small.Digest {
		t.Errorf("got %+v after %+v", large, small)
	}
	step(0, "2.0.0", true, 20)

	o.Version, o.RootSizeGiB = "1.0.0", 20
	_, err := w.tryPublish(t.Context(), raw, o)
	cloudtest.WantError(t, err, "its root has 1 GiB, not 20", "choose another version")

	launch := w.fullLaunch()
	launch.BootDiskGiB = 0
	if _, err := Launch(t.Context(), large.ID, launch); err != nil {
		t.Fatal(err)
	}
	var boot armcompute.Disk
	w.Read(bootDiskID, &boot)
	if *boot.Properties.DiskSizeGB != maxImageGiB {
		t.Errorf("the boot disk has %d GiB", *boot.Properties.DiskSizeGB)
	}
}

func TestParallelRunWithAnotherRootSize(t *testing.T) {
	w, raw := newWorld(t), imagetest.Raw(t, 224<<20, 1)
	o := w.options()
	o.RootSizeGiB = 50
	var failure error
	w.Faults.Set(faults.Times(1, request(http.MethodPost, "endGetAccess"), faults.Before(func() {
		_, failure = Publish(t.Context(), raw, w.options())
	})))
	if r := w.publish(raw, o); failure != nil || r.ID != definitionID+"/versions/1.0.1" || r.RootSizeGiB != 50 {
		t.Errorf("got %+v, and the other run %v", r, failure)
	}
}
