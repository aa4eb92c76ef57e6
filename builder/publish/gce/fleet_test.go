//go:build linux

package gce

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

const (
	imageUserRole = "roles/compute.imageUser"
	day           = 24 * time.Hour
	madeUpDigest  = "0123456789abcdef0123456789abcdef01234567"
	regionalDisk  = "projects/fleet/regions/europe-west4/disks/mirrored"
	otherTemplate = "projects/shop/regions/europe-west4/instanceTemplates/pool"
)

// addImage adds an image of the family worker, with no more labels than every release has set. Its offset
// from UTC depends on its age, so that the timestamps do not sort as text.
func (w *world) addImage(name string, age time.Duration, changes ...func(*fakegce.Image)) string {
	created := time.Now().Add(-age).In(time.FixedZone("", -(7+int(age/time.Minute)%2)*60*60))
	image := fakegce.Image{Family: "worker", Architecture: "X86_64", DiskSizeGb: 12, Resource: fakegce.Resource{
		Name: name, CreationTimestamp: created.Format(time.RFC3339), Labels: map[string]string{publish.DigestTag: madeUpDigest},
	}}
	for _, change := range changes {
		change(&image)
	}
	return w.AddImage(image)
}

func asCandidate(i *fakegce.Image) {
	maps.Copy(i.Labels, map[string]string{publish.FamilyTag: i.Family, publish.StateTag: "candidate"})
	i.Family = ""
}

func asStrangers(i *fakegce.Image) { i.Labels = nil }

func inFamily(family string) func(*fakegce.Image) {
	return func(i *fakegce.Image) { i.Family = family }
}

func marked(state string) func(*fakegce.Image) {
	return func(i *fakegce.Image) { i.Deprecated = &fakegce.Deprecation{State: state} }
}

func withStatus(status string) func(*fakegce.Image) {
	return func(i *fakegce.Image) { i.Status = status }
}

func withLabel(key, value string) func(*fakegce.Image) {
	return func(i *fakegce.Image) { i.Labels[key] = value }
}

func asShared(i *fakegce.Image) {
	i.Bindings = []fakegce.Binding{{Role: imageUserRole, Members: []string{"group:partners@example.com", "deleted:user:old@example.com?uid=1"}}}
}

// addFleet adds a family whose images are named for what they are.
func (w *world) addFleet() {
	w.addImage("theirs", 90*day, asStrangers)
	w.addImage("unused", 80*day)
	w.AddDiskFrom(regionalDisk, w.addImage("on-disk", 70*day))
	w.AddTemplate(otherTemplate, w.addImage("in-template", 60*day))
	w.addImage("shared", 50*day, asShared)
	w.addImage("current", 40*day)
	w.addImage("next", 30*day, asCandidate)
}

func (w *world) catalog() Catalog {
	return Catalog{Account: Account{ComputeEndpoint: w.url}, ResourceManagerEndpoint: w.url, UsedIn: []string{fakegce.OtherProject}}
}

func (w *world) promote(ctx context.Context, image string) error {
	_, err := w.catalog().Promote(ctx, image, w.common)
	return err
}

func (w *world) mustPromote(image string) {
	w.t.Helper()
	cloudtest.Must(w.t, w.promote(w.t.Context(), image))
}

func (w *world) retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	o.Common = w.common
	return w.catalog().Retire(ctx, o)
}

// changes retires, and returns what was done.
func (w *world) changes(o publish.RetireOptions) (done []string) {
	w.t.Helper()
	result, err := w.retire(w.t.Context(), o)
	cloudtest.Must(w.t, err)
	for _, d := range result.Images {
		if d.Done {
			done = append(done, fmt.Sprint(d.Action, ":", d.Name))
		}
	}
	return done
}

func (w *world) terminate(ctx context.Context) (*publish.Termination, error) {
	return New(Options{}, LaunchOptions{Account: Account{ComputeEndpoint: w.url}, Zone: fakegce.Zone}).Terminate(ctx, "n1", w.common)
}

// launchAtRisk launches the machine n1, and marks its data disk to be deleted with it.
func (w *world) launchAtRisk() LaunchOptions {
	o := w.launchOptions().withEverything()
	w.mustLaunch("base", o)
	fakegce.Change(w.Cloud, machineID, func(i *fakegce.Instance) { i.Disks[1].AutoDelete = true })
	return o
}

// snapshot lets the operations end, and describes each resource by its link.
func (w *world) snapshot() map[string]string { return w.describe(w.Billable()) }

func (w *world) describe(links []string) map[string]string {
	all := map[string]string{}
	for _, link := range links {
		if strings.HasPrefix(link, fakegce.Images) {
			i := fakegce.Get[fakegce.Image](w.Cloud, link)
			all[link] = fmt.Sprintln(i.Status, i.Family, i.Deprecated, i.Labels)
		} else {
			all[link] = "exists"
		}
	}
	return all
}

// unchangedBy requires that work leave everything as it is.
func (w *world) unchangedBy(work func()) {
	w.t.Helper()
	before := w.snapshot()
	work()
	if after := w.snapshot(); !maps.Equal(before, after) {
		w.t.Errorf("the cloud held %q\nand now holds %q", before, after)
	}
}
