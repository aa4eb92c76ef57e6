//go:build linux

package azure

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
)

const (
	versions = definitionID + "/versions/"
	// elsewhere starts the IDs in another resource group.
	elsewhere = "/subscriptions/" + fakeazure.Subscription + "/resourceGroups/cluster/providers/Microsoft.Compute/"
	// A killed run has left these two, from which it made a version.
	leftDiskID  = fakeazure.Prefix + "Microsoft.Compute/disks/" + managedImagePrefix + "0123456789ab-killedrun234"
	leftImageID = fakeazure.Prefix + "Microsoft.Compute/images/" + managedImagePrefix + "0123456789ab-killedrun234"
	bothPlaces  = `"targetRegions":[{"name":"westeurope"},{"name":"eastus"}]`
)

func (w *world) catalog() Catalog {
	account := w.account()
	account.Location = ""
	return New(Options{Account: account, Gallery: "nodes"}, LaunchOptions{}).Catalog
}

// addGallery creates the gallery with these properties, and the definition.
func (w *world) addGallery(properties string) {
	w.Put(galleryID, `{"location":"westeurope","properties":{`+properties+`}}`)
	w.addDefinition("worker", "x64")
}

func (w *world) addDefinition(name, arch string) {
	w.Put(galleryID+"/images/"+name, `{"location":"westeurope","properties":{"identifier":{"publisher":"a","offer":"`+name+`","sku":"c"},`+
		`"osType":"Linux","osState":"Generalized","hyperVGeneration":"V2","architecture":"`+arch+`"}}`)
}

// ours is the tags of a version from the first release, which set no others.
func ours(name string) string { return `"nodebake-digest":"digest of ` + name + `"` }

// addVersion adds a version, a day after the one before. more continues its properties.
func (w *world) addVersion(name, tags, profile string, more ...string) {
	w.t.Helper()
	w.Age(24 * time.Hour)
	w.AddVersion(versions+name, versionBody(tags, profile, more...))
}

func versionBody(tags, profile string, more ...string) string {
	properties := append([]string{`"publishingProfile":{` + profile + `}`}, more...)
	return `{"location":"westeurope","tags":{` + tags + `},"properties":{` + strings.Join(properties, ",") + `}}`
}

func (w *world) addOurs(names ...string) {
	for _, name := range names {
		w.addVersion(name, ours(name), bothPlaces)
	}
}

// copyOf is the storage profile of a version that is made from another.
func copyOf(name string) string {
	return `"storageProfile":{"source":{"id":"` + versions + name + `"}}`
}

// startedFrom is the properties of a machine or an instance.
func startedFrom(reference string) string {
	return `{"storageProfile":{"imageReference":{` + reference + `}}}`
}

func byID(id string) string { return `"id":"` + id + `"` }

// addFleet adds a version of each kind. 1.0.10 is the latest.
func (w *world) addFleet() {
	w.addGallery("")
	w.Put(leftDiskID, `{"location":"westeurope","tags":{"nodebake-run":"killedrun234"},"properties":{"diskSizeGB":1,"creationData":{"createOption":"Empty"}}}`)
	w.Add(leftImageID, `{}`)
	w.addVersion("1.0.0", ours("1.0.0"), bothPlaces, `"storageProfile":{"source":{`+byID(leftImageID)+`}}`)
	w.addVersion("1.0.1", `"owner":"them"`, bothPlaces)
	w.addOurs("1.0.2", "1.0.3", "1.0.9", "1.0.10")
	w.addVersion("1.1.0", ours("1.1.0")+`,"nodebake-state":"candidate"`, bothPlaces+`,"excludeFromLatest":true`)
	w.Add(elsewhere+"virtualMachineScaleSets/pool", `{"virtualMachineProfile":`+startedFrom(byID(definitionID))+`}`)
	w.Add(elsewhere+"virtualMachineScaleSets/pool/virtualMachines/0", startedFrom(byID(definitionID)+`,"exactVersion":"1.0.2"`))
}

func (w *world) promote(ctx context.Context, name string) (*publish.Promotion, error) {
	return w.catalog().Promote(ctx, versions+name, w.common())
}

func (w *world) mustPromote(name string) *publish.Promotion {
	w.t.Helper()
	result, err := w.promote(w.t.Context(), name)
	cloudtest.Must(w.t, err)
	w.wantLatest(name)
	return result
}

func (w *world) wantLatest(name string) {
	w.t.Helper()
	if got := w.Latest(definitionID, fakeazure.Location); got != name {
		w.t.Errorf("the latest is %q, want %q", got, name)
	}
}

func (w *world) retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	o.Common = w.common()
	return w.catalog().Retire(ctx, o)
}

// wantStates takes "VERSION STATE" for each image, the newest first.
func (w *world) wantStates(want ...string) {
	w.t.Helper()
	listing, err := w.catalog().List(w.t.Context(), publish.ListOptions{Common: w.common()})
	cloudtest.Must(w.t, err)
	var got []string
	for _, image := range listing.Images {
		got = append(got, fmt.Sprint(image.Version, " ", image.State))
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the images are %q, want %q", got, want)
	}
}

func (w *world) version(name string) *gallery.ImageVersion {
	w.t.Helper()
	var v gallery.ImageVersion
	if !w.Read(versions+name, &v) {
		w.t.Fatalf("there is no version %s", name)
	}
	return &v
}

// refuses requires that a run fail with these words, and change nothing.
func (w *world) refuses(run func() error, words ...string) {
	w.t.Helper()
	changes := w.Changes()
	cloudtest.WantError(w.t, run(), words...)
	if made := w.Changes() - changes; made > 0 {
		w.t.Errorf("%d changes were made", made)
	}
}

func (w *world) terminate(ctx context.Context) (*publish.Termination, error) {
	return New(Options{}, LaunchOptions{Account: w.catalog().Account}).Terminate(ctx, "n1", w.common())
}

// markForDeletion has Azure delete the data disk and the reserved address with the machine, and attaches an interface that would go too.
func (w *world) markForDeletion() {
	w.Put(nicID+"2", `{"location":"westeurope","properties":{"ipConfigurations":[{"name":"a","properties":{"privateIPAllocationMethod":"Dynamic",`+
		`"subnet":{"id":"`+fakeazure.Prefix+`Microsoft.Network/virtualNetworks/cluster/subnets/nodes"}}}]}}`)
	const goes = `"properties":{"deleteOption":"Delete"}`
	w.Patch(machineID, `{"properties":{"networkProfile":{"networkInterfaces":[{`+byID(nicID)+`,`+goes+`},{`+byID(nicID+"2")+`,`+goes+`}]},`+
		`"storageProfile":{"dataDisks":[{"lun":0,"createOption":"Attach","deleteOption":"Delete","managedDisk":{`+byID(dataDiskID)+`}}]}}}`)
	w.DeleteAddressWithMachine()
}
