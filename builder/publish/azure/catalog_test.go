//go:build linux

package azure

import (
	"context"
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
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func (w *world) list(c Catalog, family string) []publish.Image {
	w.t.Helper()
	listing, err := c.List(w.t.Context(), publish.ListOptions{Common: w.common(), Family: family, Usage: true})
	cloudtest.Must(w.t, err)
	return listing.Images
}

// deleteAll retires all that may be retired.
func (w *world) deleteAll() error {
	_, err := w.retire(w.t.Context(), publish.RetireOptions{Delete: true})
	return err
}

func TestList(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	w.addDefinition("arm", "Arm64")
	w.addDefinition("empty", "x64")
	const armID = galleryID + "/images/arm/versions/2.0.0"
	w.AddVersion(armID, versionBody(ours("arm"), bothPlaces))
	w.Fail("versions", "BadRequest")
	w.Put(versions+"1.2.0", versionBody(ours("1.2.0"), bothPlaces, copyOf("1.0.3")))
	w.Begin(versions+"1.2.1", versionBody(ours("1.2.1"), bothPlaces, copyOf("1.0.3")))
	w.BeginDelete(versions + "1.0.9")
	w.wantStates("2.0.0 promoted", "1.2.1 pending", "1.2.0 failed", "1.1.0 candidate", "1.0.10 promoted", "1.0.9 deleting",
		"1.0.3 available", "1.0.2 available", "1.0.0 available")

	want := []publish.Image{{
		ID: armID, Name: "arm/2.0.0", Family: "arm", Version: "2.0.0", Arch: "arm64", Digest: "digest of arm", State: publish.Promoted,
		Regions: []publish.Region{{Name: "westeurope", ID: armID}, {Name: "eastus", ID: armID}},
	}}
	var v gallery.ImageVersion
	w.Read(armID, &v)
	want[0].Created = *gallery.Publishing(&v).PublishedDate
	if got := w.list(w.catalog(), "ARM"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := w.list(w.catalog(), "other"); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
	wrong := w.catalog()
	wrong.Gallery = "nodse"
	_, err := wrong.List(t.Context(), publish.ListOptions{Common: w.common()})
	cloudtest.WantError(t, err, "nodse", "could not be found")
}

func TestBadCatalogSettingsMakeNoRequest(t *testing.T) {
	w := newWorld(t)
	for want, change := range map[string]func(*Catalog, *publish.RetireOptions){
		"Gallery: gallery is missing":              func(c *Catalog, _ *publish.RetireOptions) { c.Gallery = "" },
		"ResourceGroup: resource group is missing": func(c *Catalog, _ *publish.RetireOptions) { c.ResourceGroup = "" },
		"UsedIn: a UUID":                           func(c *Catalog, _ *publish.RetireOptions) { c.UsedIn = []string{"production"} },
		`Family: definition "worker/1.0.0"`:        func(_ *Catalog, o *publish.RetireOptions) { o.Family = "worker/1.0.0" },
	} {
		c, o := w.catalog(), publish.RetireOptions{}
		change(&c, &o)
		_, err := c.Retire(t.Context(), o)
		cloudtest.WantUsageError(t, err, want)
	}
	_, err := Terminate(t.Context(), "a/b", TerminateOptions{Account: w.account()})
	cloudtest.WantError(t, err, `machine name "a/b"`)
	if calls := w.Calls(); len(calls) > 0 {
		t.Errorf("requests were made: %q", calls)
	}
}

func TestUsage(t *testing.T) {
	w := newWorld(t)
	w.addGallery(`"sharingProfile":{"permissions":"Private","communityGalleryInfo":{"publicNames":["public-1"]}}`)
	w.addDefinition("other", "x64")
	for i := range 11 {
		w.addOurs(fmt.Sprint("1.0.", i))
	}
	end := time.Now().UTC().AddDate(1, 0, 0)
	w.addVersion("1.0.11", ours("1.0.11"), bothPlaces+`,"endOfLifeDate":"`+end.Format(time.RFC3339)+`"`, `"safetyProfile":{"blockDeletionBeforeEndOfLife":true}`)
	w.AddVersion(versions+"1.0.12", versionBody(ours("1.0.12"), bothPlaces))
	for name, reference := range map[string]string{
		"pinned":    byID(strings.ToUpper(versions + "1.0.1")),
		"floating":  byID(versions+"latest") + `,"exactVersion":"1.0.2"`,
		"shared":    `"sharedGalleryImageId":"/SharedGalleries/` + fakeazure.Subscription + `-NODES/Images/worker/Versions/1.0.3"`,
		"community": `"communityGalleryImageId":"/CommunityGalleries/public-1/Images/worker","exactVersion":"1.0.4"`,
		"market":    `"publisher":"Debian","version":"latest","exactVersion":"1.0.0"`,
		"namesake":  byID(strings.Replace(versionID, "/nodes/", "/theirs/", 1)),
		"sibling":   byID(galleryID+"/images/other") + `,"exactVersion":"1.0.0"`,
	} {
		w.Add(elsewhere+"virtualMachines/"+name, startedFrom(reference))
	}
	const sets = elsewhere + "virtualMachineScaleSets/"
	w.Add(sets+"flexible", `{"orchestrationMode":"Flexible","virtualMachineProfile":`+startedFrom(byID(versions+"1.0.5"))+`}`)
	w.Add(sets+"bare", `{"orchestrationMode":"Flexible"}`)
	w.Add(sets+"uniform", `{"virtualMachineProfile":`+startedFrom(byID(definitionID))+`}`)
	for i, name := range []string{"1.0.6", "1.0.6", "1.0.6", "1.0.7"} {
		w.Add(fmt.Sprint(sets, "uniform/virtualMachines/", i), startedFrom(byID(definitionID)+`,"exactVersion":"`+name+`"`))
	}
	far := strings.Replace(elsewhere, fakeazure.Subscription, fakeazure.OtherSubscription, 1)
	w.Add(far+"virtualMachines/far", startedFrom(byID(versions+"1.0.8")))
	w.Begin(galleryID+"/images/other/versions/1.0.0", versionBody("", bothPlaces, copyOf("1.0.9")))

	c := w.catalog()
	c.UsedIn = []string{fakeazure.OtherSubscription, strings.ToUpper(fakeazure.Subscription)}
	var got []string
	for _, image := range slices.Backward(w.list(c, "worker")) {
		got = append(got, strings.Join(slices.Concat(image.UsedBy, image.SharedWith), ", "))
	}
	want := []string{
		"", "the machine cluster/pinned", "the machine cluster/floating", "the machine cluster/shared", "the machine cluster/community",
		"the scale set cluster/flexible", "instances of the scale set cluster/uniform", "instances of the scale set cluster/uniform",
		"the machine " + fakeazure.OtherSubscription + "/cluster/far", "the version other/1.0.0", "",
		"its block on deletion before " + end.Format(time.DateOnly), "the scale set cluster/uniform",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	before := w.Billable()
	_, err := c.Retire(t.Context(), publish.RetireOptions{Common: w.common(), Delete: true})
	cloudtest.Must(t, err)
	w.only(slices.DeleteFunc(before, func(id string) bool { return id == versionID || id == versions+"1.0.10" })...)
}

func TestMachineOfAnUnknownVersionKeepsAll(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	w.Add(elsewhere+"virtualMachines/m", startedFrom(byID(definitionID)))
	before := w.Billable()
	cloudtest.Must(t, w.deleteAll())
	w.only(before...)
}

func TestUsageComparesVersionsAsNumbers(t *testing.T) {
	w := newWorld(t)
	w.addGallery("")
	w.addOurs("2026.01.05", "2026.2.5", "2026.03.05")
	w.Add(elsewhere+"virtualMachines/floating", startedFrom(byID(definitionID)+`,"exactVersion":"2026.1.5"`))
	w.Add(elsewhere+"virtualMachines/pinned", startedFrom(byID(versions+"2026.02.05")))
	before := w.Billable()
	cloudtest.Must(t, w.deleteAll())
	w.only(before...)
}

// The version is promoted after the last plan, and the list that would show that lacks it.
func TestRetireDistrustsAnIncompleteList(t *testing.T) {
	for _, remove := range []bool{false, true} {
		w := newWorld(t)
		w.addGallery("")
		w.addOurs("1.0.0", "1.0.1")
		w.Faults.Set(faults.Times(1, request(http.MethodGet, versionID), faults.Before(func() {
			w.mustPromote("1.0.0")
			w.Faults.Set(faults.Times(1, request(http.MethodGet, "/versions?"), faults.Reply(http.StatusOK, `{"value":[]}`)))
		})))
		_, err := w.retire(t.Context(), publish.RetireOptions{Delete: remove})
		cloudtest.WantError(t, err, "is no longer the image")
		w.wantLatest("1.0.0")
	}
}

func TestRetireNeedsToSeeAllUsage(t *testing.T) {
	w := newWorld(t)
	w.addFleet()
	for i := range 3 {
		w.Add(fmt.Sprint(elsewhere, "virtualMachines/m", i), startedFrom(byID(versionID)))
	}
	secondPage := func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "Compute/virtualMachines") && r.URL.Query().Has("$skiptoken")
	}
	w.Faults.Set(faults.Times(1, secondPage, faults.Reply(http.StatusNotFound, `{"error":{"code":"NotFound"}}`)))
	w.refuses(w.deleteAll, "list the machines", "NotFound")

	c := w.catalog()
	c.UsedIn = []string{"5a0e1c52-7f3b-4d59-9d53-00000000000f"}
	w.refuses(func() error {
		_, err := c.Retire(t.Context(), publish.RetireOptions{Common: w.common(), Delete: true})
		return err
	}, "SubscriptionNotFound")

	w.AssignRoleOnGroup()
	w.refuses(w.deleteAll, "assigned on the whole subscription "+fakeazure.Subscription)
}

func TestSharedGallery(t *testing.T) {
	for profile, want := range map[string][]string{
		`"permissions":"Community"`: {"the community"},
		`"permissions":"Groups"`:    {"the gallery's sharing groups"},
		`"permissions":"Groups","groups":[{"type":"Subscriptions","ids":["a"]},{"type":"AADTenants","ids":["b"]}]`: {"the subscription a", "the tenant b"},
	} {
		w := newWorld(t)
		w.addGallery(`"sharingProfile":{` + profile + `}`)
		w.addOurs("1.0.0", "1.0.1")
		if got := w.list(w.catalog(), "")[0].SharedWith; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		cloudtest.Must(t, w.deleteAll())
		w.wantStates("1.0.1 promoted", "1.0.0 deprecated")
	}
}

// Someone acts after the last plan. For the retry, that is why the first attempt has met a conflict.
func TestRetireLooksAgain(t *testing.T) {
	isWrite := func(r *http.Request) bool { return r.Method == http.MethodPatch || r.Method == http.MethodDelete }
	for want, meddle := range map[string]func(*world){
		"has been promoted":      func(w *world) { w.mustPromote("1.0.0") },
		"is no longer the image": func(w *world) { w.AddVersion(versionID, versionBody(`"owner":"them"`, bothPlaces)) },
	} {
		for _, remove := range []bool{false, true} {
			for _, retry := range []bool{false, true} {
				w := newWorld(t)
				w.addGallery("")
				w.addOurs("1.0.0", "1.0.1")
				var before map[string]string
				act := func() {
					meddle(w)
					before = w.Peek()
				}
				w.Faults.Set(faults.Times(1, request(http.MethodGet, versionID), faults.Before(act)))
				if retry {
					w.Faults.Set(faults.Times(1, isWrite, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
						act()
						faults.Reply(http.StatusConflict, `{"error":{"code":"Conflict"}}`)(rw, r, next)
					}))
				}
				_, err := w.retire(t.Context(), publish.RetireOptions{Delete: remove})
				cloudtest.WantError(t, err, want)
				if !reflect.DeepEqual(w.Peek(), before) {
					t.Errorf("%s: the version was changed", want)
				}
			}
		}
	}
}

func TestDeleteTakesWhatAKilledPublishLeft(t *testing.T) {
	for _, signed := range []bool{false, true} {
		w := newWorld(t)
		if signed {
			w.certificate = imagetest.Certificate(t)
		}
		w.Faults.Set(faults.Times(-1, request(http.MethodDelete, ""), refusal))
		if _, err := w.tryPublish(t.Context(), tinyImage(t, 1), w.options()); !cloudtest.HasLeftovers(err) {
			t.Fatalf("got %v", err)
		}
		w.Faults.Set()
		const theirs = fakeazure.Prefix + "Microsoft.Compute/disks/" + stagingPrefix + "of-mine"
		w.Put(theirs, `{"location":"westeurope","properties":{"diskSizeGB":1,"creationData":{"createOption":"Empty"}}}`)
		w.addVersion("1.0.1", ours("1.0.1"), bothPlaces, `"storageProfile":{"osDiskImage":{"source":{`+byID(theirs)+`}}}`)
		w.addOurs("1.0.2")
		cloudtest.Must(t, w.deleteAll())
		w.only(theirs, versions+"1.0.2")
	}
}

func TestRetireFinishesADeletion(t *testing.T) {
	w := newWorld(t)
	w.addGallery("")
	w.addOurs("1.0.0", "1.0.1")
	w.BeginDelete(versionID)
	r, err := w.retire(t.Context(), publish.RetireOptions{Keep: 5, Delete: true, Confirm: func(context.Context, *publish.Retirement) error {
		w.Faults.Set(faults.Times(1, request(http.MethodGet, versionID), faults.Before(w.Settle)))
		return nil
	}})
	if err != nil || !r.Images[1].Done {
		t.Errorf("got %+v, %v", r, err)
	}
	w.only(versions + "1.0.1")
}

func TestVersionWithAllTags(t *testing.T) {
	w := newWorld(t)
	o := w.options()
	o.Version, o.Tags, o.Candidate = "1.0.0", map[string]string{}, true
	for i := range 47 {
		o.Tags[fmt.Sprint("tag", i)] = "x"
	}
	cloudtest.WantUsageError(t, o.Validate(), "Tags: room for 46")
	o.Candidate = false
	w.publish(tinyImage(t, 1), o)
	w.addOurs("1.0.1")
	_, err := w.retire(t.Context(), publish.RetireOptions{})
	cloudtest.Must(t, err)
	w.wantStates("1.0.1 promoted", "1.0.0 deprecated")
	tags := w.version("1.0.0").Tags
	if _, changed := gallery.MergeTags(tags, o.Tags); changed != nil || client.Tag(tags, publish.VersionTag) == "" {
		t.Errorf("the tags %q are gone, and the version is %q", changed, client.Tag(tags, publish.VersionTag))
	}
}

func TestAllTagsCanBeAddedToADeprecatedVersion(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	o := w.options()
	o.Version, o.Tags = "1.0.0", map[string]string{}
	w.publish(image, o)
	w.addOurs("1.0.1")
	_, err := w.retire(t.Context(), publish.RetireOptions{})
	cloudtest.Must(t, err)
	for i := range 47 {
		o.Tags[fmt.Sprint("tag", i)] = "x"
	}
	w.publish(image, o)
	w.wantStates("1.0.1 promoted", "1.0.0 deprecated")
}
