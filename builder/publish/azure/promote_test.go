//go:build linux

package azure

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func TestPublishingAgainNeverMovesLatest(t *testing.T) {
	w, first, second := newWorld(t), tinyImage(t, 1), tinyImage(t, 2)
	plain, candidate := w.options(), w.options()
	candidate.Candidate = true
	n := 0
	step := func(image string, o Options, wantCandidate bool, wantLatest string) {
		t.Helper()
		// A new tag makes each run update the version.
		n++
		o.Tags = map[string]string{"step": fmt.Sprint(n)}
		if r := w.publish(image, o); r.Candidate != wantCandidate {
			t.Errorf("got %+v", r)
		}
		w.wantLatest(wantLatest)
	}
	step(first, plain, false, "1.0.0")
	step(first, candidate, false, "1.0.0")
	step(second, candidate, true, "1.0.0")
	step(second, plain, true, "1.0.0")
	w.wantStates("1.0.1 candidate", "1.0.0 promoted")

	w.mustPromote("1.0.1")
	step(second, candidate, false, "1.0.1")
	step(first, plain, false, "1.0.1")
	w.mustPromote("1.0.0")
	step(second, plain, false, "1.0.0")
	w.wantStates("1.0.1 available", "1.0.0 promoted")
	if !strings.Contains(w.log.String(), "stays excluded") {
		t.Errorf("the log is %s", w.log.String())
	}

	_, err := w.retire(t.Context(), publish.RetireOptions{})
	cloudtest.Must(t, err)
	plain.TargetRegions = []string{"eastus"}
	step(second, plain, false, "1.0.0")
	w.wantStates("1.0.1 deprecated", "1.0.0 promoted")
	if latest := w.Latest(definitionID, "eastus"); latest != "" {
		t.Errorf("the latest in the new region is %s", latest)
	}
	w.mustPromote("1.0.1")
	w.wantStates("1.0.1 promoted", "1.0.0 available")

	w.BeginDelete(versionID)
	if r := w.publish(first, w.options()); r.ID != versions+"1.0.2" || r.Existed || r.Uploaded == 0 {
		t.Errorf("while the version is being deleted, got %+v", r)
	}
}

// The update that adds a tag meets a rollback, and must not send the old settings again.
func TestPublishDuringARollback(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	w.addGallery("")
	w.addOurs("0.9.0")
	o := w.options()
	w.publish(image, o)
	w.Faults.Set(faults.Times(1, request(http.MethodPatch, ""), func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		w.mustPromote("0.9.0")
		faults.Reply(http.StatusConflict, `{"error":{"code":"Conflict"}}`)(rw, r, next)
	}))
	o.Tags = map[string]string{"team": "a"}
	w.publish(image, o)
	w.wantLatest("0.9.0")
	if client.Tag(w.version("0.9.1").Tags, "team") != "a" {
		t.Error("the tag is missing")
	}
}

func TestPromote(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	dry, changes := w.common(), w.Changes()
	dry.DryRun = true
	r, err := w.catalog().Promote(t.Context(), "worker/1.0.3", dry)
	cloudtest.Must(t, err)
	if want := []string{"exclude the version 1.0.9 from latest", "exclude the version 1.0.10 from latest"}; !slices.Equal(r.Plan, want) || w.Changes() != changes {
		t.Errorf("the plan is %q", r.Plan)
	}

	want := publish.Promotion{Cloud: "azure", ID: versions + "1.0.3", Name: "worker/1.0.3", Family: "worker", Latest: definitionID, Previous: versions + "1.0.10"}
	if r := w.mustPromote("1.0.3"); !reflect.DeepEqual(*r, want) {
		t.Errorf("got %+v", r)
	}
	changes = w.Changes()
	for image, c := range map[string]Catalog{"nodes/worker/1.0.3": {Account: w.account()}, want.ID: {Account: Account{ResourceManagerEndpoint: w.URL}}} {
		if r, err := c.Promote(t.Context(), image, w.common()); err != nil || r.Previous != want.ID || w.Changes() != changes {
			t.Errorf("a second run gave %+v, %v", r, err)
		}
	}

	// The version to go back to is itself excluded here, so it has to be included first.
	w.mustPromote("1.1.0")
	w.Faults.Set(trial{world: w, lifecycle: lifecycle{from: "1.1.0", to: "1.0.10"}}.checkLatest)
	w.mustPromote("1.0.10")
	w.wantStates("1.1.0 available", "1.0.10 promoted", "1.0.9 available", "1.0.3 available", "1.0.2 available", "1.0.0 available")
}

func TestPromoteRefuses(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	w.addVersion("1.0.4", ours("1.0.4"), `"targetRegions":[{"name":"westeurope"}]`)
	w.Fail("versions", "BadRequest")
	w.Put(versions+"1.0.5", versionBody(ours("1.0.5"), bothPlaces, copyOf("1.0.0")))
	w.Begin(versions+"1.2.0", versionBody(ours("1.2.0"), bothPlaces+`,"excludeFromLatest":true`, copyOf("1.0.0")))
	w.BeginDelete(versions + "1.0.3")
	for name, want := range map[string]string{
		"1.0.0":  "1.0.1 would stay the latest",
		"1.0.1":  "nodebake did not publish",
		"1.0.3":  "its state is Deleting",
		"1.0.4":  "is not in eastus",
		"1.0.5":  "its state is Failed",
		"1.2.0":  "its state is Creating",
		"7.0.0":  "there is no image version",
		"latest": "three numbers",
	} {
		w.refuses(func() error {
			_, err := w.promote(t.Context(), name)
			return err
		}, want)
	}
	_, err := w.catalog().Promote(t.Context(), "others/worker/1.0.2", w.common())
	cloudtest.WantUsageError(t, err, "Gallery: not in nodes")
	// The versions that have failed, are going, or are a new candidate are no obstacle.
	w.mustPromote("1.0.2")
}

func TestPromoteByRegion(t *testing.T) {
	w := newWorld(t)
	w.addGallery("")
	w.addOurs("1.0.0")
	w.addVersion("1.0.1", ours("1.0.1"), `"targetRegions":[{"name":"westeurope"},{"name":"eastus","excludeFromLatest":true}]`)
	w.addVersion("1.0.2", ours("1.0.2"), `"excludeFromLatest":true,"targetRegions":[{"name":"westeurope"},{"name":"eastus","excludeFromLatest":false}]`)
	w.addVersion("1.0.3", ours("1.0.3"), `"excludeFromLatest":true,"targetRegions":[{"name":"westeurope"}]`)
	w.wantStates("1.0.3 available", "1.0.2 promoted", "1.0.1 promoted", "1.0.0 available")
	for _, name := range []string{"1.0.1", "1.0.3"} {
		w.mustPromote(name)
		if latest := w.Latest(definitionID, "eastus"); latest != "1.0.1" {
			t.Errorf("the latest in eastus is %s", latest)
		}
	}
	if !strings.Contains(w.log.String(), "not in eastus") {
		t.Errorf("the log is %s", w.log.String())
	}
}

func TestPromoteWaitsForAVersionThatWouldWin(t *testing.T) {
	w := newWorld(t)
	w.addGallery("")
	w.addOurs("1.0.0")
	w.Begin(versions+"1.0.1", versionBody(ours("1.0.1"), bothPlaces, copyOf("1.0.0")))
	w.Faults.Set(faults.Nth(6, faults.Before(w.Settle)))
	w.mustPromote("1.0.0")
	w.Settle()
	w.wantLatest("1.0.0")
}

func TestPromoteAfterAFailedUpdate(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	w.Fail("versions", "InternalOperationError", "BadRequest")
	_, err := w.promote(t.Context(), "1.1.0")
	cloudtest.WantError(t, err, "BadRequest")
	// Either may be what machines get, so retire must keep both.
	w.wantStates("1.1.0 promoted", "1.0.10 promoted", "1.0.9 available", "1.0.3 available", "1.0.2 available", "1.0.0 available")
	w.mustPromote("1.1.0")

	w.Fail("versions", "BadRequest")
	_, err = w.promote(t.Context(), "1.0.10")
	cloudtest.WantError(t, err, "BadRequest")
	w.wantLatest("1.1.0")
	w.wantStates("1.1.0 promoted", "1.0.10 promoted", "1.0.9 available", "1.0.3 available", "1.0.2 available", "1.0.0 available")
	w.mustPromote("1.0.10")
}

func TestPromoteNoticesAnotherPromotion(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	w.Faults.Set(faults.Times(1, request(http.MethodGet, "capsOperations"), faults.Before(func() { w.mustPromote("1.0.10") })))
	_, err := w.promote(t.Context(), "1.1.0")
	cloudtest.WantError(t, err, "has been undone")
}

func TestUpdatesKeepTheSettings(t *testing.T) {
	w := newWorld(t)
	w.certificate = imagetest.Certificate(t)
	o := w.options()
	o.Candidate, o.Replicas, o.ZoneRedundant, o.TargetRegions, o.Tags = true, 3, true, []string{"eastus"}, map[string]string{"team": "a"}
	w.publish(tinyImage(t, 1), o)
	end := time.Now().Add(time.Hour).Format(time.RFC3339)
	w.addVersion("1.0.1", ours("1.0.1"), bothPlaces+`,"endOfLifeDate":"`+end+`"`,
		`"safetyProfile":{"allowDeletionOfReplicatedLocations":true,"blockDeletionBeforeEndOfLife":true}`)
	w.Age(2 * time.Hour)
	w.mustPromote("1.0.0")
	w.mustPromote("1.0.1")
	before := w.Peek()

	_, err := w.retire(t.Context(), publish.RetireOptions{})
	cloudtest.Must(t, err)
	w.wantStates("1.0.1 promoted", "1.0.0 deprecated")
	w.mustPromote("1.0.0")
	w.mustPromote("1.0.1")
	if after := w.Peek(); !reflect.DeepEqual(after, before) {
		t.Errorf("the cloud had\n%q\nand has\n%q", before, after)
	}
	signed, guarded := w.version("1.0.0"), w.version("1.0.1").Properties
	if got := w.replicas("1.0.0"); got != "westeurope 3 Standard_ZRS, eastus 3 Standard_ZRS" || client.Tag(signed.Tags, "team") != "a" ||
		len(gallery.CustomKeys(signed.Properties.SecurityProfile)) != 1 {
		t.Errorf("the signed version is %s", before[versionID])
	}
	if guarded.PublishingProfile.EndOfLifeDate == nil || !*guarded.SafetyProfile.BlockDeletionBeforeEndOfLife {
		t.Errorf("the other version is %s", before[versions+"1.0.1"])
	}
}

func TestLaunchLatest(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	launch := func(image, name string) error {
		o := w.plainLaunch()
		o.Name = name
		_, err := Launch(t.Context(), image, o)
		return err
	}
	for i, image := range []string{definitionID, "nodes/worker", "nodes/worker/latest", versions + "Latest"} {
		cloudtest.Must(t, launch(image, fmt.Sprint("n1", i)))
		want := `"imageReference":{"exactVersion":"1.0.10",` + byID(definitionID)
		if got := w.Peek()[fmt.Sprint(machineID, i)]; !strings.Contains(got, want) {
			t.Errorf("%s gave %s", image, got)
		}
	}
	cloudtest.Must(t, launch("nodes/worker/1.1.0", "candidate"))
	cloudtest.Must(t, launch("nodes/worker", "n10"))

	w.Faults.Set(faults.Times(1, request(http.MethodPut, "virtualMachines"), faults.Before(func() { w.mustPromote("1.1.0") })))
	cloudtest.WantError(t, launch("nodes/worker", "overtaken"), "has started from the version 1.1.0")
	w.refuses(func() error { return launch("nodes/worker", "n10") }, "is not from this image")
	w.addDefinition("empty", "x64")
	w.refuses(func() error { return launch("nodes/empty", "none") }, "has no latest version in westeurope")
}
