//go:build linux

package gce

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/fake/faults"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

func TestCandidateIsPromotedOnlyByPromote(t *testing.T) {
	w, d := newWorld(t), newDisk(t, 1)
	w.addImage("current", day)
	candidate, plain := w.options(), w.options()
	candidate.Candidate, plain.Family = true, "worker"
	dry := candidate
	dry.DryRun = true
	planned := w.mustPublish(d, dry)
	equal(t, "true true", planned.Candidate, slices.Contains(planned.Plan, "label it as a candidate for the family worker"))

	first := w.mustPublish(d, candidate)
	image := fakegce.Get[fakegce.Image](w.Cloud, imageID)
	equal(t, "true current worker candidate", first.Candidate, w.Latest("worker"), image.Labels[publish.FamilyTag], image.Labels[publish.StateTag])
	launch := LaunchOptions{
		LaunchOptions: publish.LaunchOptions{Common: w.common, Name: "trial", UserData: []byte("{}")}, Account: plain.Account, Zone: fakegce.Zone,
	}
	w.mustLaunch(first.ID, launch)

	again := func(wantCandidate bool) {
		t.Helper()
		w.unchangedBy(func() {
			for _, o := range []Options{plain, candidate, dry} {
				if result := w.mustPublish(d, o); !result.Existed || result.Candidate != wantCandidate {
					t.Errorf("got %+v", result)
				}
			}
		})
	}
	again(true)
	other := plain
	other.Family = "gpu"
	_, err := w.publish(t.Context(), d, other)
	cloudtest.WantError(t, err, "it is a candidate for the family worker")

	w.mustPromote(first.ID)
	equal(t, "worker-1-2-3 map[nodebake-digest:"+d.Digest[:40]+" nodebake-version:1-2-3 team:infra]",
		w.Latest("worker"), fakegce.Get[fakegce.Image](w.Cloud, imageID).Labels)
	again(false)
	w.mustPromote("current")
	again(false)
	equal(t, "current", w.Latest("worker"))
}

func TestCandidateLeavesAnExistingImageOutsideTheFamily(t *testing.T) {
	w, d := newWorld(t), newDisk(t, 1)
	o := w.options()
	w.mustPublish(d, o)
	o.Candidate, o.Family = true, "worker"
	w.unchangedBy(func() { equal(t, "false", w.mustPublish(d, o).Candidate) })
}

func TestCandidateHasRoomForItsLabels(t *testing.T) {
	w, d := newWorld(t), newDisk(t, 1)
	o := w.options()
	o.Candidate, o.Tags = true, map[string]string{}
	for n := range 59 {
		o.Tags[fmt.Sprint("l", n)] = ""
	}
	cloudtest.Must(t, o.Validate())
	d.Name = "GPU_node.v2"
	equal(t, "gpu-node-v2", fakegce.Get[fakegce.Image](w.Cloud, w.mustPublish(d, o).ID).Labels[publish.FamilyTag])
	o.Tags["more"] = ""
	cloudtest.WantUsageError(t, o.Validate(), "Tags: there are 60 labels")
}

func TestPublishAvoidsAnImageThatIsBeingDeleted(t *testing.T) {
	d := newDisk(t, 1)
	for _, name := range []string{"", "copy"} {
		w := newWorld(t)
		o := w.options()
		w.mustPublish(d, o)
		old := fakegce.Get[fakegce.Image](w.Cloud, imageID).ID
		w.killAfter(is(http.MethodDelete, ""), func(ctx context.Context) error {
			_, err := w.retire(ctx, publish.RetireOptions{Delete: true})
			return err
		})
		o.Name = name
		result := w.mustPublish(d, o)
		w.holds(result.ID)
		equal(t, "false true true", result.Existed, result.Uploaded > 0, fakegce.Get[fakegce.Image](w.Cloud, result.ID).ID != old)
	}
}

// killAfter kills a run as soon as GCE has accepted a request, whose operation then runs for a long time.
func (w *world) killAfter(match func(*http.Request) bool, run func(context.Context) error) {
	w.t.Helper()
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	w.SetOperationLength(40)
	w.faults.Set(faults.Times(1, match, faults.Interrupt(cancel, true)))
	cloudtest.WantError(w.t, run(ctx), context.Canceled.Error())
	w.SetOperationLength(2)
}

func TestRollBackAndForward(t *testing.T) {
	w := newWorld(t)
	// These are minutes apart, and their offsets from UTC differ by an hour.
	v1, v2, v3 := w.addImage("v1", 3*time.Minute), w.addImage("v2", 2*time.Minute), w.addImage("v3", time.Minute)
	w.addImage("broken", 0, withStatus("FAILED"))
	w.addImage("other", 0, inFamily("gpu"))
	step := func(id, previous, plan string) {
		t.Helper()
		dry := w.common
		dry.DryRun = true
		planned, err := w.catalog().Promote(t.Context(), id, dry)
		cloudtest.Must(t, err)
		w.onlyRead()
		equal(t, plan, fmt.Sprintf("%q", planned.Plan))
		got, err := w.catalog().Promote(t.Context(), id, w.common)
		cloudtest.Must(t, err)
		w.Calls()
		equal(t, fmt.Sprint(publish.Promotion{
			Cloud: "gce", ID: id, Name: w.Latest("worker"), Family: "worker", Latest: fakegce.Images + "family/worker", Previous: previous,
		}), *got)
	}
	step(v1, v3, `["deprecate the image v2" "deprecate the image v3"]`)
	equal(t, "&{DEPRECATED https://www.googleapis.com/compute/v1/"+v1+"}", fakegce.Get[fakegce.Image](w.Cloud, v3).Deprecated)
	step(v1, v1, "[]")
	step(v3, v1, `["make the image v3 active"]`)
	step(v2, v3, `["make the image v2 active" "deprecate the image v3"]`)
	equal(t, "v2 other", w.Latest("worker"), w.Latest("gpu"))
}

func TestPromoteAmongImagesOfOneAge(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "b"} {
		w.addImage(name, 0, func(i *fakegce.Image) { i.CreationTimestamp = "2026-01-02T03:04:05.678-08:00" })
	}
	w.mustPromote("a")
	equal(t, "a", w.Latest("worker"))
}

func TestPromoteGivesAFamily(t *testing.T) {
	w := newWorld(t)
	w.addImage("worker-1-2-3", 3*day, inFamily(""), withLabel(publish.VersionTag, "1-2-3"))
	w.addImage("gpu-"+madeUpDigest[:12], 2*day, inFamily(""))
	w.addImage("golden", day, inFamily(""), withLabel(job.RunTag, "killed"))
	w.mustPromote("worker-1-2-3")
	w.mustPromote("gpu-" + madeUpDigest[:12])
	cloudtest.WantUsageError(t, w.promote(t.Context(), "golden"), "Family: has no family")
	_, err := New(Options{Account: w.catalog().Account, Family: "base"}, LaunchOptions{}).Promote(t.Context(), "golden", w.common)
	cloudtest.Must(t, err)
	equal(t, "worker-1-2-3 gpu-0123456789ab golden", w.Latest("worker"), w.Latest("gpu"), w.Latest("base"))
	// The run that created it can no longer delete it.
	equal(t, "map[nodebake-digest:"+madeUpDigest+"]", fakegce.Get[fakegce.Image](w.Cloud, fakegce.Images+"golden").Labels)
}

func TestPromoteRefuses(t *testing.T) {
	type changes = []func(*fakegce.Image)
	for want, c := range map[string]struct{ image, newer changes }{
		"nodebake did not publish the image": {image: changes{asStrangers}},
		`its status is "PENDING"`:            {image: changes{withStatus("PENDING")}},
		`its status is "FAILED"`:             {image: changes{withStatus("FAILED")}},
		`its status is "DELETING"`:           {image: changes{withStatus("DELETING")}},
		"gave it up":                         {image: changes{withLabel(job.RunTag, client.Abandoned)}},
		"is marked OBSOLETE":                 {image: changes{marked("OBSOLETE")}},
		"is for arm64":                       {image: changes{func(i *fakegce.Image) { i.Architecture = "ARM64" }}},
		"newer, which nodebake did not":      {newer: changes{asStrangers}},
		"newer, which is still being":        {newer: changes{withStatus("PENDING")}},
	} {
		w := newWorld(t)
		w.addImage("image", 3*day, append(changes{asCandidate, marked("DEPRECATED")}, c.image...)...)
		w.addImage("newer", 2*day, c.newer...)
		w.addImage("current", day)
		cloudtest.WantError(t, w.promote(t.Context(), "image"), want)
		w.onlyRead()
	}

	w := newWorld(t)
	id := w.addImage("image", day, asCandidate)
	cloudtest.WantUsageError(t, w.promote(t.Context(), "family/worker"), ": is a family")
	cloudtest.WantUsageError(t, w.promote(t.Context(), "out/worker.raw"), ": out/worker.raw")
	c := w.catalog()
	c.Project = fakegce.OtherProject
	_, err := c.Promote(t.Context(), id, w.common)
	cloudtest.WantUsageError(t, err, "Project: is not in the project shop")
	equal(t, "[]", w.Calls())
	c.Project, c.Family = "", "gpu"
	_, err = c.Promote(t.Context(), id, w.common)
	cloudtest.WantUsageError(t, err, "Family: belongs to the family worker")
	cloudtest.WantError(t, w.promote(t.Context(), "absent"), "has no image absent")
	w.onlyRead()
}

func TestPromoteWaitsForAKilledRollback(t *testing.T) {
	w := newWorld(t)
	w.addImage("old", 2*day)
	w.addImage("current", day)
	w.killAfter(is(http.MethodPost, "/deprecate"), func(ctx context.Context) error { return w.promote(ctx, "old") })
	equal(t, "current", w.Latest("worker"))
	w.mustPromote("current")
	w.Billable()
	equal(t, "current", w.Latest("worker"))
}

func TestPromoteNoticesOtherRuns(t *testing.T) {
	w := newWorld(t)
	w.addImage("oldest", 3*day)
	old := w.addImage("old", 2*day)
	w.addImage("current", day)
	// The image is retired while the deprecation of the current one is throttled.
	w.faults.Set(faults.Times(1, is(http.MethodPost, "/deprecate"), func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		fakegce.Change(w.Cloud, old, marked("DEPRECATED"))
		throttle(rw, r, next)
	}))
	cloudtest.WantError(t, w.promote(t.Context(), "old"), "old is no longer an active image")
	equal(t, "current", w.Latest("worker"))

	w.faults.Set(faults.Times(1, is(http.MethodPost, "/deprecate"), faults.Before(func() { w.addImage("late", 0, asStrangers) })))
	cloudtest.WantError(t, w.promote(t.Context(), "old"), "resolves to late, not to old")

	// A label that is set meanwhile is kept.
	next := w.addImage("next", -day, asCandidate)
	w.faults.Set(faults.Times(1, is(http.MethodPost, "/setLabels"), faults.Before(func() {
		fakegce.Change(w.Cloud, next, func(i *fakegce.Image) { i.Labels["tested"], i.LabelFingerprint = "yes", "another" })
	})))
	w.mustPromote("next")
	equal(t, "map[nodebake-digest:"+madeUpDigest+" tested:yes]", fakegce.Get[fakegce.Image](w.Cloud, next).Labels)
}
