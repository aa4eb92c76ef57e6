//go:build linux

package aws

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func TestList(t *testing.T) {
	w := newWorld(t)
	w.o.Version, w.o.CopyTo = "1.0.0", []string{abroad}
	w.publish("a")
	w.o.CopyTo, w.o.ShareWith = []string{elsewhere}, []string{friend, organization, unit}
	result := w.publish("a")
	w.AddImage(home, "theirs")
	w.seed("9.0.0", "sa-east-1")

	// The first copy knows nothing of the second.
	w.o.Region = abroad
	copied := w.named(abroad, result.Name)
	regions := []publish.Region{result.Regions[0], {Name: abroad, ID: copied.ID, Snapshot: copied.Snapshot.ID}, result.Regions[1]}
	w.Calls()
	equal(t, "list", w.listing(publish.ListOptions{Usage: true}), []publish.Image{{
		ID: copied.ID, Name: "worker-1.0.0", Family: "worker", Version: "1.0.0", Arch: "amd64", Digest: result.Digest,
		Created: time.Unix(1_700_000_002, 0).UTC(), State: publish.Available, Regions: regions, SharedWith: w.o.ShareWith,
	}})
	equal(t, "every region was searched", slices.Contains(w.Calls(), "DescribeRegions"), false)
	equal(t, "another family", len(w.listing(publish.ListOptions{Family: "other"})), 0)
}

func TestStates(t *testing.T) {
	w := newWorld(t)
	w.seed("1.0.0", home)[0].State = "failed"
	w.seed("2.0.0", home)[0].State = "disabled"
	w.seed("3.0.0", home, abroad)[1].State = "failed"
	w.seed("4.0.0", home, abroad)[0].DeprecateAt = time.Now()
	w.seed("5.0.0", home)[0].DeprecateAt = time.Now().AddDate(0, 1, 0)
	pending := w.seed("6.0.0", home, abroad)
	pending[1].State = "pending"
	equal(t, "list", w.list(), []string{"worker-6.0.0 pending", "worker-5.0.0 available", "worker-4.0.0 available",
		"worker-3.0.0 available", "worker-2.0.0 deprecated", "worker-1.0.0 failed"})
	w.deleteAll()
	w.holds(idsOfImages(pending...)...)
}

func TestFamilyOfAReleasedAMI(t *testing.T) {
	tags := map[string]string{publish.DigestTag: "0123456789abcdef", publish.VersionTag: "1.2.0"}
	for name, want := range map[string]string{
		"gpu-worker-1.2.0": "gpu-worker", "worker-0123456789ab": "worker", "k8s-1.34.3": "k8s-1.34.3", "-1.2.0": "-1.2.0", "my image": "my image",
	} {
		equal(t, name, client.FamilyOf(name, client.TagList(tags)), want)
	}
	w := newWorld(t)
	image := w.released("1.0.0", home)[0]
	image.Name = "my image/x"
	equal(t, "parameter", w.promote(image.ID).Latest, parameterAlias+"/nodebake/my-image-x/latest")
}

func TestCopiesAreSearchedFor(t *testing.T) {
	var many []string
	for i := range 30 {
		many = append(many, fmt.Sprint("eu-west-", i))
	}
	for _, tag := range []string{"", client.JoinRegions(many), "example.com/ eu-west-1"} {
		w := newWorld(t)
		var log cloudtest.Log
		w.o.Log, w.ClosedRegions = log.Logger(), []string{elsewhere}
		w.released("1.0.0", home, abroad)[0].Tags[client.RegionsTag] = tag
		w.deleteAll()
		w.holds()
		equal(t, "warnings", strings.Count(log.String(), "regions="+elsewhere), 1)
	}
}

func TestWhatKeepsAnImage(t *testing.T) {
	type image = *fakeaws.Image
	for want, use := range map[string]func(*world, image){
		"the instance i-": func(w *world, i image) {
			w.AddInstance(i).State = "stopped"
			for range 4 {
				w.AddInstance(i).State = "terminated"
			}
		},
		"the instance i-0": func(w *world, i image) { w.AddInstance(i).Managed = true },
		"version 1 of the launch template last": func(w *world, i image) {
			for range 3 {
				w.AddTemplate(abroad, "other", "", parameterAlias+"/gone", parameterAlias+"/aws/service/x")
			}
			w.AddTemplate(abroad, "last", i.ID, "ami-1", "ami-2", "ami-3").Managed = true
		},
		"version 1 of the launch template alias": func(w *world, i image) {
			w.AddParameter(abroad, "/theirs", i.ID, "ami-2")
			w.AddTemplate(abroad, "alias", parameterAlias+"/theirs:1", parameterAlias+"/theirs", parameterAlias+"/theirs:3")
		},
		"version 1 of the launch template disk": func(w *world, i image) { w.AddTemplate(abroad, "disk", "").Snapshot = i.Snapshot.ID },
		"deregistration protection":             func(_ *world, i image) { i.Protection = "disabled-until 2099-01-01T00:00:00.000Z" },
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			used := w.seed("1.0.0", home, abroad)
			use(w, used[1])
			users := w.listing(publish.ListOptions{Usage: true})[0].UsedBy
			if len(users) != 1 || !strings.HasPrefix(users[0], want) {
				t.Errorf("it is used by %q", users)
			}
			w.deleteAll()
			w.onlyRead()
		})
	}
}

func TestPromotedUnderAnyNameInAnyRegion(t *testing.T) {
	w := newWorld(t)
	for i := range 4 {
		w.AddParameter(abroad, fmt.Sprint("/other", i), "ami-0")
	}
	w.pointAt("by-hand", w.seed("1.0.0", home, abroad)[1:])
	equal(t, "list", w.list(), []string{"worker-1.0.0 promoted"})
}

func TestSharedImageIsOnlyDeprecated(t *testing.T) {
	w := newWorld(t)
	images := w.seed("1.0.0", home, abroad)
	images[1].SharedWith = []string{"all"}
	equal(t, "shared with", w.listing(publish.ListOptions{Usage: true})[0].SharedWith, []string{"everyone"})
	w.deleteAll()
	equal(t, "list", w.list(), []string{"worker-1.0.0 deprecated"})
	cloudtest.Must(t, w.retire(t.Context(), publish.RetireOptions{Delete: true, DeleteShared: true}))
	w.holds()
}

func TestRetireNeedsToSeeEverything(t *testing.T) {
	for _, permission := range documented(t, "Images Search List Usage") {
		w := newWorld(t)
		run, _ := deleting(w)
		w.Deny(permission)
		cloudtest.WantError(t, run(t.Context()), "needs the permission "+permission)
		w.onlyRead()
	}
}

func TestTemplateThatVanishes(t *testing.T) {
	w := newWorld(t)
	w.AddTemplate(home, "brief", w.seed("1.0.0", home)[0].ID)
	w.beforeFirst("DescribeLaunchTemplateVersions", func() { w.Templates = nil }, nil)
	w.deleteAll()
	w.holds()
}

func TestSnapshotBehindSeveralAMIs(t *testing.T) {
	w := newWorld(t)
	var last *publish.Result
	for _, w.o.Version = range []string{"1.0.0", "1.0.1", "1.0.2"} {
		last = w.publish("a")
	}
	untouched := w.guard(w.image(last.ID))
	cloudtest.Must(t, w.retire(t.Context(), publish.RetireOptions{Keep: 1, Delete: true}))
	untouched()
	w.holds(idsOf(last)...)

	w.o.Version = "2.0.0"
	w.publish("b")
	w.o.Name = "twin"
	w.publish("b")
	w.deleteAll()
	w.holds()
}

func TestSnapshotBehindSomeoneElsesAMI(t *testing.T) {
	w := newWorld(t)
	ours, theirs := w.seed("1.0.0", home)[0], w.AddImage(home, "theirs")
	spare := theirs.Snapshot
	theirs.Snapshot = ours.Snapshot
	untouched := w.guard(theirs)
	w.deleteAll()
	untouched()
	w.holds(theirs.ID, theirs.Snapshot.ID, spare.ID)
	equal(t, "list", w.list(), nil)
}

// An interrupted deletion stays one image, so that no order of the next run's steps can lose sight of a copy.
func TestRemainsAreOneImage(t *testing.T) {
	w := newWorld(t)
	w.seed("1.0.0", home, abroad)
	w.faults.Set(faults.Times(1, func(r *http.Request) bool { return fakeaws.Action(r) == "CreateTags" && fakeaws.Region(r) == abroad }, refuse))
	cloudtest.WantError(t, w.retire(t.Context(), publish.RetireOptions{Delete: true}), "Blocked")
	for _, w.o.Region = range []string{home, abroad} {
		equal(t, "list", w.list(), []string{"worker-1.0.0 deleting"})
	}
	cloudtest.Must(t, w.retire(t.Context(), publish.RetireOptions{Keep: 5, Delete: true}))
	w.holds()
}

func TestRemainsDoNotTakeANewAMIInAnotherRegion(t *testing.T) {
	w := newWorld(t)
	w.seed("1.0.0", home, abroad)
	w.faults.Set(faults.Times(1, func(r *http.Request) bool { return fakeaws.Action(r) == "DeregisterImage" && fakeaws.Region(r) == home }, refuse))
	cloudtest.WantError(t, w.retire(t.Context(), publish.RetireOptions{Delete: true}), "Blocked")
	again, theirs := w.seed("1.0.0", abroad)[0], w.copyByHand(w.Images[0], abroad)
	theirs.State = "pending"
	w.deleteAll()
	w.holds(idsOfImages(again, theirs)...)
}

// The plan's last call is DescribeImageAttribute, so a change just before that is not in the plan.
func TestChangeAfterThePlan(t *testing.T) {
	for _, c := range []struct {
		want, before string
		remove       bool
		change       func(*world, *fakeaws.Image)
	}{
		{"just been promoted", "DescribeImageAttribute", false, func(w *world, i *fakeaws.Image) { w.AddParameter(abroad, "/late", i.ID) }},
		{"just been promoted", "DescribeImageAttribute", true, func(w *world, i *fakeaws.Image) { w.AddParameter(abroad, "/late", i.ID) }},
		{"just been promoted", "CreateTags", true, func(w *world, i *fakeaws.Image) { w.AddParameter(abroad, latest, i.ID) }},
		{"no longer has", "DescribeImageAttribute", false, func(_ *world, i *fakeaws.Image) { clear(i.Tags) }},
		{"no longer has", "DescribeImageAttribute", true, func(_ *world, i *fakeaws.Image) { clear(i.Tags) }},
		{"has been protected", "DescribeImageAttribute", true, func(_ *world, i *fakeaws.Image) { i.Protection = "enabled-with-cooldown" }},
	} {
		w := newWorld(t)
		images := w.seed("1.0.0", home, abroad)
		untouched := make(chan func(), 1)
		w.beforeFirst(c.before, func() {
			c.change(w, images[1])
			untouched <- w.guard(images...)
		}, nil)
		cloudtest.WantError(t, w.retire(t.Context(), publish.RetireOptions{Delete: c.remove}), c.want)
		(<-untouched)()
	}
}
