//go:build linux

package gce

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

func TestSignedImage(t *testing.T) {
	w, d := newWorld(t), openDisk(t, imagetest.Signed(t, 256<<20, 1), 1)
	o := w.options()
	o.DryRun = true
	if r := w.mustPublish(d, o); !strings.HasPrefix(r.Plan[len(r.Plan)-1], "enroll the certificate CN=imagetest") {
		t.Errorf("the plan is %q", r.Plan)
	}
	w.onlyRead()

	o.DryRun = false
	first, again := w.mustPublish(d, o), w.mustPublish(d, o)
	o.Name = "copy"
	copied := w.mustPublish(d, o)
	equal(t, "CN=imagetest true CN=imagetest 0", first.Enrolled.Subject, again.Existed, again.Enrolled.Subject, copied.Uploaded)
	key := fakegce.KeyFile{FileType: "X509", Content: imagetest.Certificate(t).Raw}
	want := &fakegce.InitialState{PK: &key, KEKs: []fakegce.KeyFile{key}, DBs: []fakegce.KeyFile{key}}
	for _, id := range []string{first.ID, copied.ID} {
		if got := fakegce.Get[fakegce.Image](w.Cloud, id).InitialState; !reflect.DeepEqual(got, want) {
			t.Errorf("%s has the keys %+v", id, got)
		}
	}

	launch := w.launchOptions()
	launch.DryRun = true
	if m := w.mustLaunch(first.ID, launch); !slices.Contains(m.Plan, "start it with Secure Boot") {
		t.Errorf("the plan is %q", m.Plan)
	}
	launch.DryRun = false
	w.mustLaunch(first.ID, launch)
	i, _ := w.theMachine()
	equal(t, "true true true", i.Shielding.SecureBoot, *i.Shielding.VTPM, *i.Shielding.IntegrityMonitoring)

	fakegce.Change(w.Cloud, copied.ID, func(i *fakegce.Image) { i.InitialState = nil })
	_, err := w.publish(t.Context(), d, o)
	cloudtest.WantError(t, err, "it lacks the disk's certificate")
}

// Keys that are not an image's own, such as Google's and Microsoft's, would keep it from booting.
func TestUnsignedImageGetsNoSecureBoot(t *testing.T) {
	others := &fakegce.InitialState{PK: &fakegce.KeyFile{Content: []byte("Google")}, DBs: []fakegce.KeyFile{{Content: []byte("Microsoft")}}}
	for _, keys := range []*fakegce.InitialState{nil, others} {
		w := newWorld(t)
		o := w.launchOptions()
		fakegce.Change(w.Cloud, baseID, func(i *fakegce.Image) { i.InitialState = keys })
		w.mustLaunch("base", o)
		if i, _ := w.theMachine(); i.Shielding != nil {
			t.Errorf("with the keys %+v the machine has %+v", keys, i.Shielding)
		}
	}
}
