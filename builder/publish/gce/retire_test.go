//go:build linux

package gce

import (
	"context"
	"encoding/json"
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

func (w *world) list(o publish.ListOptions) []publish.Image {
	w.t.Helper()
	o.Common = w.common
	listing, err := w.catalog().List(w.t.Context(), o)
	cloudtest.Must(w.t, err)
	return listing.Images
}

func TestList(t *testing.T) {
	w := newWorld(t)
	w.addImage("theirs", 0, asStrangers, inFamily("gpu"))
	w.addImage("outranked", day, inFamily("gpu"))
	w.addImage("pending", 1*day, withStatus("PENDING"))
	w.addImage("failed", 2*day, withStatus("FAILED"))
	w.addImage("candidate", 3*day, asCandidate)
	w.addImage("deprecated", 4*day, marked("DEPRECATED"))
	w.addImage("obsolete", 5*day, marked("OBSOLETE"))
	w.addImage("promoted", 6*day, marked("ACTIVE"))
	w.addImage("deleting", 7*day, withStatus("DELETING"))
	w.addImage("given-up", 8*day, withLabel(job.RunTag, client.Abandoned))
	w.addImage("half-promoted", 9*day, asCandidate, inFamily("worker"))
	w.addImage("worker-"+madeUpDigest[:12], 10*day, inFamily(""))
	w.addImage("my-image-1-2-3", 11*day, inFamily(""))
	id := w.addImage("arm-1-2-3", 0, inFamily(""), withLabel(publish.VersionTag, "1-2-3"), func(i *fakegce.Image) {
		i.Architecture, i.CreationTimestamp = "ARM64", "2026-01-02T20:04:05.678-08:00"
	})
	var got []string
	all := w.list(publish.ListOptions{})
	for _, i := range all {
		got = append(got, fmt.Sprint(i.Family, "/", i.Name, ":", i.State))
	}
	equal(t, "[arm/arm-1-2-3:available gpu/outranked:available my-image-1-2-3/my-image-1-2-3:available worker/pending:pending worker/failed:failed "+
		"worker/candidate:candidate worker/deprecated:deprecated worker/obsolete:deprecated worker/promoted:promoted worker/deleting:deleting "+
		"worker/given-up:failed worker/half-promoted:available worker/worker-0123456789ab:available]", got)
	equal(t, fmt.Sprint([]publish.Image{{
		ID: id, Name: "arm-1-2-3", Family: "arm", Version: "1.2.3", Arch: "arm64", Digest: madeUpDigest,
		Created: time.Date(2026, 1, 3, 4, 4, 5, 678e6, time.UTC), State: publish.Available,
	}}), w.list(publish.ListOptions{Family: "arm"}))
	w.onlyRead()
}

func TestUsage(t *testing.T) {
	const template = "projects/fleet/global/instanceTemplates/"
	w := newWorld(t)
	w.mustLaunch("base", w.launchOptions())
	// The machine's disk is from an earlier image of the same name.
	w.addImage("base", 2*day)
	id := w.addImage("current", day, asShared)
	w.AddDiskFrom(regionalDisk, id)
	w.AddDiskFrom("projects/shop/zones/us-east1-b/disks/boot", id)
	fakegce.Change(w.Cloud, "projects/shop/zones/us-east1-b/disks/boot", func(d *fakegce.Disk) {
		d.SourceImageID, d.Users = 0, []string{"https://www.googleapis.com/compute/v1/projects/shop/zones/us-east1-b/instances/web"}
	})
	want := []string{"the disk " + regionalDisk, "the machine projects/shop/zones/us-east1-b/instances/web"}
	for name, image := range map[string]string{
		"url":      "https://compute.googleapis.com/compute/beta/" + id,
		"link":     id,
		"relative": "global/images/current",
		"number":   "projects/123456789012/global/images/current",
		"id":       fmt.Sprint(fakegce.Images, fakegce.Get[fakegce.Image](w.Cloud, id).ID),
		"family":   "global/images/family/worker",
	} {
		w.AddTemplate(template+name, "projects/debian-cloud/global/images/family/debian-13", image)
		want = append(want, "the template "+template+name)
	}
	w.AddTemplate(template+"unrelated", "projects/shop/global/images/current", "global/images/family/current", "global/images/current-2")
	w.AddTemplate(otherTemplate, "global/images/current")
	w.Grant(fakegce.Binding{Role: "roles/owner", Members: []string{"user:admin@example.com"}})
	w.Grant(fakegce.Binding{Role: imageUserRole, Members: []string{"domain:example.com"}, Conditional: true})

	images := w.list(publish.ListOptions{Usage: true})
	slices.Sort(want)
	equal(t, fmt.Sprint(want), images[0].UsedBy)
	equal(t, "[group:partners@example.com domain:example.com (through the project)]", images[0].SharedWith)
	equal(t, "[] [domain:example.com (through the project)]", images[1].UsedBy, images[1].SharedWith)
}

func TestRetire(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	w.addImage("failed", 20*day, withStatus("FAILED"))
	equal(t, "[deprecate:unused]", w.changes(publish.RetireOptions{Keep: 1, OlderThan: 55 * day}))
	equal(t, "&{DEPRECATED https://www.googleapis.com/compute/v1/"+fakegce.Images+"current}",
		fakegce.Get[fakegce.Image](w.Cloud, fakegce.Images+"unused").Deprecated)
	equal(t, "[]", w.changes(publish.RetireOptions{Family: "gpu", Delete: true}))
	equal(t, "[delete:failed delete:next deprecate:shared delete:unused]", w.changes(publish.RetireOptions{Delete: true}))
	equal(t, "[delete:shared]", w.changes(publish.RetireOptions{Delete: true, DeleteShared: true}))
	w.holds(append(imageLinks("theirs", "on-disk", "in-template", "current"), regionalDisk, otherTemplate)...)
	equal(t, "current", w.Latest("worker"))
}

func TestRetireSparesWhatTheProjectShares(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	w.Grant(fakegce.Binding{Role: imageUserRole, Members: []string{"serviceAccount:123@cloudservices.gserviceaccount.com"}})
	equal(t, "[deprecate:shared deprecate:unused]", w.changes(publish.RetireOptions{Keep: 1, Delete: true}))
}

// Images that were never the latest, or were rolled back, must not displace the one to roll back to.
func TestRetireAgainChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.addImage("previous", 5*day)
	w.addImage("current", 4*day)
	for n := range 3 {
		w.addImage(fmt.Sprint("trial-", n), time.Duration(3-n)*day, asCandidate)
	}
	equal(t, "[deprecate:trial-0]", w.changes(publish.RetireOptions{Keep: 2}))
	equal(t, "[]", w.changes(publish.RetireOptions{Keep: 2}))
}

// A publish that fails deletes its image, and the family then needs the one before.
func TestRetireKeepsWhatAFamilyMayFallBackOn(t *testing.T) {
	for _, unfinished := range []func(*fakegce.Image){withLabel(job.RunTag, "running"), withLabel(job.RunTag, client.Abandoned), withStatus("PENDING")} {
		w := newWorld(t)
		w.addImage("old", 4*day)
		w.addImage("previous", 3*day)
		w.addImage("rolled-back", 2*day, marked("DEPRECATED"))
		// Google does not say whether a family resolves to an image that is not ready, so here it does.
		latest, err := json.Marshal(fakegce.Get[fakegce.Image](w.Cloud, w.addImage("new", day, unfinished)))
		cloudtest.Must(t, err)
		w.faults.Set(faults.Times(-1, is(http.MethodGet, "/family/worker"), faults.Reply(200, string(latest))))
		equal(t, "[delete:rolled-back delete:old]", w.changes(publish.RetireOptions{Keep: 1, Delete: true}))
	}
}

func TestRetireNeedsToSeeEverything(t *testing.T) {
	outage := func(collection, scope, warning string) func(*world, *Catalog) {
		return func(w *world, _ *Catalog) {
			w.SetOutage(fakegce.Outage{Collection: collection, Scope: scope, Warning: warning})
		}
	}
	partial := func(collection string) func(*world, *Catalog) {
		return func(w *world, _ *Catalog) {
			w.faults.Set(faults.Times(1, is(http.MethodGet, collection), faults.Reply(200, `{"warning": {"code": "PARTIAL_SUCCESS"}}`)))
		}
	}
	const region = "regions/europe-west4"
	for want, change := range map[string]func(*world, *Catalog){
		"could not reach " + region: outage("disks", region, ""),
		region + ": UNREACHABLE":    outage("disks", region, "UNREACHABLE"),
		"global: UNREACHABLE":       outage("instanceTemplates", "global", ""),
		"disks of the project fleet: GCE's list is incomplete for the": partial("/disks"),
		"templates of the project fleet: GCE's list is incomplete":     partial("/instanceTemplates"),
		"'projects/absent' was not found":                              func(_ *world, c *Catalog) { c.UsedIn = []string{"absent"} },
		`the project "My Shop" is not valid`:                           func(_ *world, c *Catalog) { c.UsedIn = []string{"My Shop"} },
		"Resource Manager endpoint":                                    func(_ *world, c *Catalog) { c.ResourceManagerEndpoint = "localhost:1" },
	} {
		w := newWorld(t)
		w.addFleet()
		c := w.catalog()
		change(w, &c)
		_, err := c.Retire(t.Context(), publish.RetireOptions{Common: w.common, Delete: true})
		cloudtest.WantError(t, err, want)
		w.onlyRead()
	}
}

// The image changes while its retirement is throttled, which is after every listing.
func TestRetireLooksAgain(t *testing.T) {
	const id = fakegce.Images + "old"
	alter := func(change func(*fakegce.Image)) func(*world) {
		return func(w *world) { fakegce.Change(w.Cloud, id, change) }
	}
	for want, c := range map[string]struct {
		deletes []bool
		change  func(*world)
	}{
		"is now promoted":        {[]bool{false, true}, func(w *world) { w.mustPromote("old") }},
		"is now available":       {[]bool{false, true}, alter(inFamily("worker"))},
		"no longer has the":      {[]bool{false, true}, alter(asStrangers)},
		"is now marked OBSOLETE": {[]bool{false}, alter(marked("OBSOLETE"))},
		"is now shared with":     {[]bool{true}, alter(asShared)},
	} {
		for _, deletes := range c.deletes {
			w := newWorld(t)
			w.addImage("old", 2*day, asCandidate)
			w.addImage("current", day)
			var changed map[string]string
			isChange := func(r *http.Request) bool {
				return is(http.MethodDelete, "")(r) || is(http.MethodPost, "/deprecate")(r)
			}
			w.faults.Set(faults.Times(1, isChange, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				c.change(w)
				changed = w.snapshot()
				throttle(rw, r, next)
			}))
			_, err := w.retire(t.Context(), publish.RetireOptions{Keep: 1, Delete: deletes})
			cloudtest.WantError(t, err, want)
			equal(t, fmt.Sprintf("%q", changed), fmt.Sprintf("%q", w.snapshot()))
		}
	}
}

func TestRetireLeavesANewImageOfTheSameName(t *testing.T) {
	w := newWorld(t)
	id := w.addImage("old", day, inFamily(""))
	w.faults.Set(faults.Times(1, is(http.MethodDelete, ""), faults.Before(func() { w.addImage("old", 0, asStrangers) })))
	w.changes(publish.RetireOptions{Delete: true})
	w.holds(id)
}

func TestRetireWaitsForAKilledPromotion(t *testing.T) {
	w := newWorld(t)
	w.addImage("current", 2*day)
	w.addImage("next", day, asCandidate)
	w.killAfter(is(http.MethodPatch, ""), func(ctx context.Context) error { return w.promote(ctx, "next") })
	_, err := w.retire(t.Context(), publish.RetireOptions{Delete: true})
	cloudtest.WantError(t, err, "it was candidate, and is now promoted")
	w.holds(imageLinks("current", "next")...)
}
