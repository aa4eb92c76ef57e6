//go:build linux

package aws

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
)

func usersTags(image *fakeaws.Image) map[string]string {
	tags := maps.Clone(image.Tags)
	maps.DeleteFunc(tags, func(key, _ string) bool { return strings.HasPrefix(key, "nodebake-") })
	return tags
}

func TestCandidateWaitsForPromotion(t *testing.T) {
	w := newWorld(t)
	w.o.Candidate, w.o.Version, w.o.Tags = true, "1.0.0", map[string]string{"team": "k8s", "Name": "mine", "empty": ""}
	first := w.publish("a")
	equal(t, "a candidate", first.Candidate, true)

	w.o.Candidate, w.o.CopyTo, w.o.Tags["later"] = false, []string{abroad}, "yes"
	again := w.publish("a")
	equal(t, "after a plain publish", fmt.Sprint(again.ID, again.Candidate), fmt.Sprint(first.ID, true))
	for _, image := range w.Images {
		equal(t, "tags", usersTags(image), map[string]string{"Name": "worker-1.0.0"})
		equal(t, "deprecated within a minute", !image.DeprecateAt.IsZero() && time.Until(image.DeprecateAt) < time.Minute, true)
	}
	equal(t, "list", w.list(), []string{"worker-1.0.0 candidate"})
	equal(t, "parameters", len(w.Parameters), 0)

	l := newLaunch(w)
	l.ami = w.image(first.ID)
	l.run()

	w.promote(first.ID)
	w.o.Candidate = true
	equal(t, "a candidate again", w.publish("a").Candidate, false)
	for _, r := range again.Regions {
		image := w.image(r.ID)
		equal(t, "tags", usersTags(image), w.o.Tags)
		equal(t, "the number of tags", len(image.Tags), len(w.o.Tags)+5)
		equal(t, "latest, and current", fmt.Sprint(w.Parameter(r.Name, latest).Value(), image.DeprecateAt.IsZero()), fmt.Sprint(r.ID, true))
	}
}

func TestRetiredCandidateStaysHidden(t *testing.T) {
	w := newWorld(t)
	w.o.Candidate, w.o.Version, w.o.Tags = true, "1.0.0", map[string]string{"team": "k8s"}
	image := w.image(w.publish("a").ID)
	cloudtest.Must(t, w.retire(t.Context(), publish.RetireOptions{}))
	w.o.Candidate, w.o.CopyTo = false, []string{abroad}
	w.publish("a")
	equal(t, "list, and the tag", fmt.Sprint(w.list(), image.Tags["team"]), "[worker-1.0.0 deprecated]")
	w.promote(image.ID)
	equal(t, "tags", []string{image.Tags["team"], image.Tags[publish.StateTag]}, []string{"k8s", ""})
}

func TestCandidateOnASharedSnapshotGetsItsOwnTags(t *testing.T) {
	w := newWorld(t)
	w.o.Version, w.o.Tags = "1.0.0", map[string]string{"stage": "old"}
	w.publish("a")
	w.o.Candidate, w.o.Version, w.o.Tags = true, "1.0.1", map[string]string{"stage": "new"}
	id := w.publish("a").ID
	w.promote(id)
	equal(t, "snapshots, and the tag", fmt.Sprint(len(w.Snapshots), w.image(id).Tags["stage"]), fmt.Sprint(1, "new"))
}

func TestCandidateIsDeprecatedEarly(t *testing.T) {
	w := newSharingWorld(t)
	w.o.Candidate, w.DeprecatesPending = true, true
	w.publish("a")
	calls := w.Calls()
	equal(t, "after CopyImage", calls[slices.Index(calls, "CopyImage")+1], "EnableImageDeprecation")
	equal(t, "deprecations before the sharing", strings.Count(fmt.Sprint(calls[:slices.Index(calls, "ModifyImageAttribute")]), "EnableImageDeprecation"), 2)
}

func TestDeprecationWithASlowClock(t *testing.T) {
	w := newWorld(t)
	w.Skew, w.o.Candidate = 4*time.Minute, true
	equal(t, "deprecated", w.image(w.publish("a").ID).DeprecateAt.IsZero(), false)
}

func TestCandidateDryRun(t *testing.T) {
	w := newWorld(t)
	w.o.Candidate, w.o.DryRun = true, true
	result, err := w.try(t.Context(), "a", w.o)
	cloudtest.Must(t, err)
	w.onlyRead()
	equal(t, "the plan's end", result.Plan[2:], []string{"deprecate the candidate in " + home + " until it is promoted"})
}

func TestTheMostTags(t *testing.T) {
	w := newWorld(t)
	w.o.Version, w.o.CopyTo, w.o.Tags = "1.0.0", []string{abroad}, manyTags(46)
	w.publish("a")
	w.publish("a")
	w.o.Candidate, w.o.Version, w.o.Tags = true, "2.0.0", manyTags(43)
	next := w.publish("b")
	w.promote(next.ID)
	w.o.Tags["Name"] = next.Name
	equal(t, "tags", usersTags(w.image(next.ID)), w.o.Tags)
	equal(t, "the family's images", len(w.listing(publish.ListOptions{Family: "worker"})), 2)

	w.Deny("ec2:DeleteSnapshot")
	cloudtest.WantError(t, w.retire(t.Context(), publish.RetireOptions{Delete: true}), "ec2:DeleteSnapshot")
	equal(t, "list", w.list(), []string{"worker-2.0.0 promoted", "worker-1.0.0 deleting"})
	w.Deny()
	w.deleteAll()
	w.holds(idsOf(next)...)
}

func TestFamilyStays(t *testing.T) {
	w := newWorld(t)
	w.o.Name, w.o.Family = "custom", "gpu"
	w.publish("a")
	w.o.Family, w.o.CopyTo = "", []string{abroad}
	for _, r := range w.publish("a").Regions {
		equal(t, "family", w.image(r.ID).Tags[publish.FamilyTag], "gpu")
	}
	w.o.Family = "other"
	_ = w.fails("a", "is in the family gpu")
}

func TestPublishingAReleasedAMIAgain(t *testing.T) {
	w := newWorld(t)
	w.Regions = []string{home, abroad, elsewhere}
	w.o.Name, w.o.CopyTo = "custom", []string{abroad}
	w.publish("a")
	for _, image := range w.Images {
		delete(image.Tags, publish.FamilyTag)
		delete(image.Tags, client.RegionsTag)
	}
	w.o.CopyTo = []string{elsewhere}
	w.publish("a")
	for _, w.o.Region = range w.Regions {
		image := w.listing(publish.ListOptions{})[0]
		equal(t, "family and regions", fmt.Sprint(image.Family, len(image.Regions)), fmt.Sprint("custom", 3))
	}
	w.o.Region, w.o.Family = home, "worker"
	w.publish("a")
	equal(t, "family", w.listing(publish.ListOptions{})[0].Family, "worker")
}

func TestPublishingAgainKeepsAnImageRetired(t *testing.T) {
	w := newWorld(t)
	w.o.Version = "1.0.0"
	w.publish("a")
	cloudtest.Must(t, w.retire(t.Context(), publish.RetireOptions{}))
	w.o.CopyTo = []string{abroad}
	w.publish("a")
	equal(t, "list", w.list(), []string{"worker-1.0.0 deprecated"})

	w.Deny("ec2:EnableImageDeprecation")
	w.o.CopyTo = []string{elsewhere}
	w.publish("a")
}

func TestNothingBuildsOnWhatIsBeingDeleted(t *testing.T) {
	w := newWorld(t)
	w.o.Version = "1.0.0"
	old := w.publish("a")
	w.Deny("ec2:DeregisterImage")
	cloudtest.WantError(t, w.retire(t.Context(), publish.RetireOptions{Delete: true}), "ec2:DeregisterImage")
	_ = w.fails("a", "is being deleted")
	_, err := w.catalog().Promote(t.Context(), old.ID, w.o.Common)
	cloudtest.WantError(t, err, "is being deleted")
	_, err = Launch(t.Context(), old.ID, LaunchOptions{Account: w.o.Account, LaunchOptions: publish.LaunchOptions{Name: "n", UserData: []byte("x")}})
	cloudtest.WantError(t, err, "is being deleted")
	w.o.Version = "2.0.0"
	for _, w.o.Parent = range idsOf(old) {
		_ = w.fails("b", "is being deleted")
	}

	// Once only the snapshot is left, the name is free. The remains must not take the new AMI with them.
	w.Deny("ec2:DeleteSnapshot")
	cloudtest.WantError(t, w.retire(t.Context(), publish.RetireOptions{Delete: true}), "ec2:DeleteSnapshot")
	w.Deny()
	w.o.Version, w.o.Parent = "1.0.0", ""
	again := w.publish("a")
	equal(t, "uploaded", again.Uploaded, blockSize)
	equal(t, "list", w.list(), []string{"worker-1.0.0 available", "worker-1.0.0 deleting"})
	cloudtest.Must(t, w.retire(t.Context(), publish.RetireOptions{Keep: 1, Delete: true}))
	w.holds(idsOf(again)...)
}
