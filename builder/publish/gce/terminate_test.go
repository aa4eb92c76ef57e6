//go:build linux

package gce

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

func (w *world) mustTerminate() *publish.Termination {
	w.t.Helper()
	result, err := w.terminate(w.t.Context())
	cloudtest.Must(w.t, err)
	return result
}

func TestTerminate(t *testing.T) {
	w := newWorld(t)
	o := w.launchAtRisk()
	_, boot := w.theMachine()
	data := fakegce.Get[fakegce.Disk](w.Cloud, dataID).ID
	fakegce.Change(w.Cloud, machineID, func(i *fakegce.Instance) {
		i.Disks = append(i.Disks, &fakegce.AttachedDisk{Type: "SCRATCH", DeviceName: "local-ssd-0", AutoDelete: true})
	})
	want := publish.Termination{Cloud: "gce", Name: "n1", Kept: []string{"the disk " + dataID, "the address 203.0.113.7, if it is reserved"}}

	w.Calls()
	w.common.DryRun, want.Plan = true, []string{"turn off auto-delete for the disk etcd", "delete the machine n1"}
	equal(t, fmt.Sprint(want), *w.mustTerminate())
	w.onlyRead()

	w.common.DryRun, want.Plan = false, nil
	want.Removed = []string{"the machine " + machineID, "the boot disk " + fakegce.Zonal + "disks/" + boot.Name}
	equal(t, fmt.Sprint(want), *w.mustTerminate())
	// Nothing has let the operations end yet, so this shows that the first run waited.
	equal(t, fmt.Sprint(publish.Termination{Cloud: "gce", Name: "n1"}), *w.mustTerminate())
	w.holds(baseID, dataID)

	o.DataDiskGiB = 0
	equal(t, "false true", w.mustLaunch("base", o).Existed, fakegce.Get[fakegce.Disk](w.Cloud, dataID).ID == data)
}

func TestTerminateKeepsABootDiskThatIsNotItsToDelete(t *testing.T) {
	for name, change := range map[string]func(*world, *fakegce.AttachedDisk){
		"marked to stay":                      func(_ *world, d *fakegce.AttachedDisk) { d.AutoDelete = false },
		"replaced":                            func(w *world, d *fakegce.AttachedDisk) { d.Source = w.AddDisk("n1-restored-2", 30) },
		"replaced under a name like Launch's": func(w *world, d *fakegce.AttachedDisk) { d.Source = w.AddDisk("n1-restored", 30) },
	} {
		w := newWorld(t)
		w.mustLaunch("base", w.launchOptions())
		change(w, fakegce.Get[fakegce.Instance](w.Cloud, machineID).Disks[0])
		want := client.Without(w.Billable(), []string{machineID})
		if result := w.mustTerminate(); len(result.Removed) != 1 || len(result.Kept) != 2 {
			t.Errorf("%s: got %+v", name, result)
		}
		w.holds(want...)
	}
}

func TestTerminateRefuses(t *testing.T) {
	for want, change := range map[string]func(*fakegce.Instance){
		"nodebake did not launch": func(i *fakegce.Instance) { i.Labels = map[string]string{"team": "infra"} },
		"protected against":       func(i *fakegce.Instance) { i.DeletionProtection = true },
	} {
		w := newWorld(t)
		w.launchAtRisk()
		fakegce.Change(w.Cloud, machineID, change)
		w.Calls()
		_, err := w.terminate(t.Context())
		cloudtest.WantError(t, err, want)
		w.onlyRead()
	}

	w := newWorld(t)
	o := TerminateOptions{Common: w.common, Account: Account{ComputeEndpoint: w.url, Project: "absent"}}
	_, err := Terminate(t.Context(), "n1", o)
	cloudtest.WantUsageError(t, err, "Zone: missing")
	o.Zone = fakegce.Zone
	_, err = Terminate(t.Context(), machineID, o)
	cloudtest.WantUsageError(t, err, ": machine's name")
	equal(t, "[]", w.Calls())
	_, err = Terminate(t.Context(), "n1", o)
	cloudtest.WantError(t, err, "'projects/absent' was not found")
}

func TestTerminateLooksAgain(t *testing.T) {
	w := newWorld(t)
	w.mustLaunch("base", w.launchOptions())
	w.faults.Set(faults.Times(1, is(http.MethodDelete, ""), func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		fakegce.Change(w.Cloud, machineID, func(i *fakegce.Instance) { i.Disks[1].AutoDelete = true })
		throttle(rw, r, next)
	}))
	_, err := w.terminate(t.Context())
	cloudtest.WantError(t, err, "the disk etcd would be deleted")
	w.theMachine()
}

func TestTerminateAfterAKill(t *testing.T) {
	insert := slices.Index(launchCalls(t), "instances.insert")
	w := newWorld(t)
	o := w.launchOptions().withEverything()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.SetOperationLength(11)
	w.faults.Set(kill(insert, true, cancel))
	_, err := w.launch(ctx, "base", o)
	cloudtest.WantError(t, err, "left behind")
	equal(t, "PROVISIONING", fakegce.Get[fakegce.Instance](w.Cloud, machineID).Status)

	w.killAfter(func(r *http.Request) bool {
		return r.Method == http.MethodDelete && fakegce.Get[fakegce.Instance](w.Cloud, machineID).Status == "RUNNING"
	}, func(ctx context.Context) error {
		_, err := w.terminate(ctx)
		return err
	})
	equal(t, "STOPPING", fakegce.Get[fakegce.Instance](w.Cloud, machineID).Status)
	equal(t, "2 0", len(w.mustTerminate().Removed), len(w.mustTerminate().Removed))
	w.holds(baseID, dataID)
}
