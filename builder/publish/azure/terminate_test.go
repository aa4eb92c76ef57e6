//go:build linux

package azure

import (
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func withMachine(t *testing.T) *world {
	w := newWorld(t)
	w.addGallery("")
	w.addOurs("1.0.0")
	w.launch(w.fullLaunch())
	return w
}

func (w *world) mustTerminate() *publish.Termination {
	w.t.Helper()
	result, err := w.terminate(w.t.Context())
	cloudtest.Must(w.t, err)
	return result
}

func TestTerminate(t *testing.T) {
	w := withMachine(t)
	want := publish.Termination{
		Cloud: "azure", Name: "n1",
		Removed: []string{"the machine " + machineID, "the disk " + bootDiskID, "the network interface " + nicID},
		Kept:    []string{"the reserved address " + addressID, "the data disk " + dataDiskID},
	}
	if r := w.mustTerminate(); !reflect.DeepEqual(*r, want) {
		t.Errorf("got %+v", r)
	}
	w.only(versionID, dataDiskID)
	changes := w.Changes()
	if r := w.mustTerminate(); r.Removed != nil || w.Changes() != changes {
		t.Errorf("a second run gave %+v", r)
	}
	if m, _, _ := w.launch(w.fullLaunch()); !reflect.DeepEqual(*m, fullMachine) {
		t.Errorf("a new launch gave %+v", m)
	}

	w.markForDeletion()
	o, changes := TerminateOptions{Common: w.common(), Account: w.account()}, w.Changes()
	o.DryRun = true
	if r, err := Terminate(t.Context(), "n1", o); err != nil || len(r.Plan) != 5 || len(r.Kept) != 3 || r.Removed != nil || w.Changes() != changes {
		t.Errorf("a dry run gave %+v, %v", r, err)
	}
}

func TestTerminateLeavesWhatIsNotALaunchs(t *testing.T) {
	w := withMachine(t)
	w.Patch(machineID, `{"properties":{"storageProfile":{"osDisk":{"deleteOption":"Detach"},`+
		`"dataDisks":[{"lun":0,"createOption":"Attach","managedDisk":{`+byID(dataDiskID)+`}}]}}}`)
	if r := w.mustTerminate(); !slices.Contains(r.Kept, "the boot disk "+bootDiskID) {
		t.Errorf("got %+v", r)
	}
	w.only(versionID, dataDiskID, bootDiskID)

	w.Add(nicID, `{}`)
	changes := w.Changes()
	if r := w.mustTerminate(); r.Removed != nil || w.Changes() != changes {
		t.Errorf("with someone else's interface, got %+v", r)
	}
	w.Add(machineID, `{}`)
	w.refuses(func() error {
		_, err := w.terminate(t.Context())
		return err
	}, "nodebake did not launch")
}

func TestTerminateAfterAKilledLaunch(t *testing.T) {
	for _, at := range []string{"/networkInterfaces/", "/virtualMachines/"} {
		w := newWorld(t)
		w.addGallery("")
		w.addOurs("1.0.0")
		killed := false
		w.Faults.Set(func(r *http.Request) faults.Fault {
			if killed {
				return refusal
			}
			killed = request(http.MethodPut, at)(r)
			return nil
		})
		if _, err := w.tryLaunch(t.Context(), w.fullLaunch()); !cloudtest.HasLeftovers(err) {
			t.Fatalf("got %v", err)
		}
		w.Faults.Set()
		w.mustTerminate()
		w.only(versionID, dataDiskID)
	}
}

// Another disk is attached between the read and the update, which would detach it.
func TestTerminateUpdatesWhatItHasRead(t *testing.T) {
	w := withMachine(t)
	w.markForDeletion()
	w.Put(dataDiskID+"2", `{"location":"westeurope","properties":{"diskSizeGB":1,"creationData":{"createOption":"Empty"}}}`)
	const goes = `"createOption":"Attach","deleteOption":"Delete","managedDisk":`
	w.Faults.Set(faults.Times(1, request(http.MethodPatch, ""), faults.Before(func() {
		w.Patch(machineID, `{"properties":{"storageProfile":{"dataDisks":[{"lun":0,`+goes+`{`+byID(dataDiskID)+`}},{"lun":1,`+goes+`{`+byID(dataDiskID+"2")+`}}]}}}`)
	})))
	w.mustTerminate()
	w.only(versionID, dataDiskID, dataDiskID+"2", nicID+"2")
}

func TestTerminateStopsIfTheDataDiskCannotBeKept(t *testing.T) {
	w := withMachine(t)
	w.markForDeletion()
	before := w.Billable()
	w.Fail("virtualMachines", "BadRequest")
	_, err := w.terminate(t.Context())
	cloudtest.WantError(t, err, "keep what is attached", "BadRequest")
	w.only(before...)
}
