//go:build linux

package azure

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	"github.com/nodebake/nodebake/internal/fake/faults"
	"github.com/nodebake/nodebake/internal/progress"
)

func feature(d armcompute.GalleryImageProperties, name string) string {
	for _, f := range d.Features {
		if *f.Name == name {
			return strings.ToLower(*f.Value)
		}
	}
	return ""
}

func TestPublish(t *testing.T) {
	raw := imagetest.Raw(t, 224<<20, 1)
	digest := digestOf(t, raw)
	for format, staging := range map[string]string{"raw": "disk", "vhd": "blob", "qcow2": "disk", "raw.zst": "blob"} {
		t.Run(format+" through a "+staging, func(t *testing.T) {
			w, image := newWorld(t), raw
			if format != "raw" {
				image = imagetest.Export(t, raw, format)
			}
			o := stagings[staging](w)
			o.Tags, o.TargetRegions = map[string]string{"team": "platform"}, []string{"North Europe", "westeurope", "northeurope"}
			var upload progress.Event
			o.Progress = func(e progress.Event) {
				if e.Task == "upload" {
					upload = e
				}
			}
			r := w.publish(image, o)
			regions := []publish.Region{{Name: "westeurope", ID: versionID}, {Name: "northeurope", ID: versionID}}
			if r.ID != versionID || r.Name != "worker" || r.Digest != digest || r.Existed || !slices.Equal(r.Regions, regions) {
				t.Errorf("the result is %+v", r)
			}
			if r.Uploaded != w.Received() || r.Uploaded > 8<<20 || upload.Done != r.Uploaded || upload.Total != r.Uploaded {
				t.Errorf("uploaded %d bytes, the cloud took %d, and the progress ended with %+v", r.Uploaded, w.Received(), upload)
			}
			w.only(versionID)
			w.holdsPadded(versionID, raw, 20)

			var v armcompute.GalleryImageVersion
			var d armcompute.GalleryImage
			if !w.Read(versionID, &v) || !w.Read(definitionID, &d) {
				t.Fatal("the version or its definition is missing")
			}
			if client.Tag(v.Tags, publish.DigestTag) != digest || client.Tag(v.Tags, "team") != "platform" || !slices.Equal(gallery.RegionsOf(&v), []string{"westeurope", "northeurope"}) {
				t.Errorf("the version has the digest %q, the team %q and the regions %v", client.Tag(v.Tags, publish.DigestTag), client.Tag(v.Tags, "team"), gallery.RegionsOf(&v))
			}
			p := *d.Properties
			got := fmt.Sprintln(*p.OSType, *p.OSState, *p.HyperVGeneration, *p.Architecture, feature(p, "DiskControllerTypes"), feature(p, "IsAcceleratedNetworkSupported"))
			if want := "Linux Generalized V2 x64 scsi,nvme true\n"; got != want {
				t.Errorf("the definition is %q, want %q", got, want)
			}

			changes := w.Changes()
			again := w.publish(raw, o)
			if again.ID != versionID || !again.Existed || again.Uploaded != 0 || w.Changes() != changes || !slices.Equal(again.Regions, regions) {
				t.Errorf("a second run made %d changes and gave %+v", w.Changes()-changes, again)
			}
		})
	}
}

func TestImageIsVerifiedFirst(t *testing.T) {
	w := newWorld(t)
	cloudtest.VerifiesFirst(t, New(Options{Account: w.account(), Gallery: "nodes"}, LaunchOptions{}), w.common(), w.Calls)
}

func TestBadSettingsMakeNoRequest(t *testing.T) {
	w, image := newWorld(t), imagetest.Raw(t, 224<<20, 1)
	w.Faults.Set(faults.Random(0, 1, faults.Reply(http.StatusTeapot, "")))
	for want, change := range map[string]func(*Options){
		"Gallery: gallery is missing":               func(o *Options) { o.Gallery = "" },
		"Gallery: no hyphens":                       func(o *Options) { o.Gallery = "my-nodes" },
		`Name: definition "worker."`:                func(o *Options) { o.Name = "worker." },
		"Name: up to 80":                            func(o *Options) { o.Name = strings.Repeat("a", 81) },
		"Version: X.Y.Z":                            func(o *Options) { o.Version = "1.0.0-rc1" },
		"RootSizeGiB: from 1 to 1023":               func(o *Options) { o.RootSizeGiB = 1024 },
		"Replicas: from 1 to 100":                   func(o *Options) { o.Replicas = -1 },
		"Replicas: from 1 to 50":                    func(o *Options) { o.Replicas, o.TargetRegions = 51, []string{"eastus"} },
		"Subscription: a UUID":                      func(o *Options) { o.Subscription = "production" },
		"ResourceGroup: resource group is missing":  func(o *Options) { o.ResourceGroup = "" },
		`ResourceGroup: resource group "a/b"`:       func(o *Options) { o.ResourceGroup = "a/b" },
		"Location: region is missing":               func(o *Options) { o.Location = "" },
		`TargetRegions: region "eu-west-1"`:         func(o *Options) { o.TargetRegions = []string{"eu-west-1"} },
		`Environment: environment "moon"`:           func(o *Options) { o.Environment = "moon" },
		`Tags: tag "a/b"`:                           func(o *Options) { o.Tags = map[string]string{"a/b": ""} },
		"Tags: ignores case":                        func(o *Options) { o.Tags = map[string]string{"team": "", "Team": ""} },
		"Tags: 256 characters":                      func(o *Options) { o.Tags = map[string]string{"a": strings.Repeat("a", 257)} },
		"ResourceManagerEndpoint: https":            func(o *Options) { o.ResourceManagerEndpoint = "http://127.0.0.1" },
		"AuthorityEndpoint: https":                  func(o *Options) { o.AuthorityEndpoint = "127.0.0.1" },
		"BlobEndpoint: query":                       func(o *Options) { o.BlobEndpoint += "?sig=" + fakeazure.Secret },
		"StorageAccount: needs a storage account":   func(o *Options) { o.StorageAccount = "" },
		"Container: container is missing":           func(o *Options) { o.Container = "" },
		`Container: container "a--b"`:               func(o *Options) { o.Container = "a--b" },
		`StorageAccount: storage account "Staging"`: func(o *Options) { o.StorageAccount = "Staging" },
		"StorageAccount: neither the ID":            func(o *Options) { o.StorageAccount = galleryID },
	} {
		o := w.blobOptions()
		change(&o)
		_, err := w.tryPublish(t.Context(), image, o)
		cloudtest.WantUsageError(t, err, want)
		if w.Faults.Injected() > 0 {
			t.Fatalf("%s: a request was made", want)
		}
	}
}

func TestEnvironmentChoosesEndpoints(t *testing.T) {
	t.Setenv("AZURE_AUTHORITY_HOST", "")
	for name, want := range map[string]string{
		"":             "https://management.azure.com https://login.microsoftonline.com/ https://staging.blob.core.windows.net",
		"usgovernment": "https://management.usgovcloudapi.net https://login.microsoftonline.us/ https://staging.blob.core.usgovcloudapi.net",
		"china":        "https://management.chinacloudapi.cn https://login.chinacloudapi.cn/ https://staging.blob.core.chinacloudapi.cn",
	} {
		o := Options{Gallery: "nodes", StorageAccount: "staging", Container: "vhds"}
		o.Account = Account{Subscription: fakeazure.Subscription, ResourceGroup: "images", Location: "somewhere", Environment: name}
		err := o.complete()
		if got := o.ResourceManagerEndpoint + " " + o.AuthorityEndpoint + " " + o.BlobEndpoint; err != nil || got != want {
			t.Errorf("%q: got %s, %v", name, got, err)
		}
	}
}

func TestDryRun(t *testing.T) {
	image := tinyImage(t, 1)
	for staging, options := range stagings {
		w := newWorld(t)
		o := options(w)
		o.DryRun = true
		r := w.publish(image, o)
		plan := strings.Join(r.Plan, "\n")
		for _, want := range []string{"create the gallery", "create the image definition", "upload the image to", staging, "create the image version " + versionID} {
			if !strings.Contains(plan, want) {
				t.Errorf("the plan lacks %q:\n%s", want, plan)
			}
		}
		if r.ID != versionID || r.Uploaded != 0 || w.Changes() != 0 {
			t.Errorf("made %d changes and gave %+v", w.Changes(), r)
		}
	}
}

func TestVersions(t *testing.T) {
	w, first, second := newWorld(t), tinyImage(t, 1), tinyImage(t, 2)
	o := w.options()
	var all []string
	step := func(image, name, version, wantVersion string, wantUpload, wantExisted bool) {
		t.Helper()
		o.Name, o.Version = name, version
		r := w.publish(image, o)
		if want := galleryID + "/images/" + name + "/versions/" + wantVersion; r.ID != want || r.Uploaded > 0 != wantUpload || r.Existed != wantExisted {
			t.Fatalf("got %+v, want %s", r, want)
		}
		w.holds(r.ID, image)
		if !r.Existed {
			all = append(all, r.ID)
		}
	}
	step(first, "worker", "1.9.0", "1.9.0", true, false)
	step(first, "worker", "1.10.3", "1.10.3", false, false)
	step(first, "worker", "1.2.0", "1.2.0", false, false)
	step(second, "worker", "", "1.10.4", true, false)
	step(first, "worker", "", "1.10.3", false, true)
	step(second, strings.Repeat("a", 80), "", "1.0.0", false, false)

	changes := w.Changes()
	o.Name, o.Version = "worker", "1.9.0"
	_, err := w.tryPublish(t.Context(), second, o)
	cloudtest.WantError(t, err, "1.9.0 holds another image")
	if w.Changes() != changes {
		t.Error("another image's version was touched")
	}
	w.only(all...)
}

func TestSecondRunFinishes(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	o := w.options()
	o.Tags, o.TargetRegions = map[string]string{"team": "a", "kept": "yes"}, []string{"eastus"}
	w.publish(image, o)

	o.Tags, o.TargetRegions, o.DryRun = map[string]string{"Team": "b"}, []string{"northeurope"}, true
	changes := w.Changes()
	if plan := w.publish(image, o).Plan; len(plan) != 1 || !strings.HasPrefix(plan[0], "add the region northeurope, the tag Team to") || w.Changes() != changes {
		t.Errorf("the plan is %q", plan)
	}
	// A region that fails leaves the version, which others may be using, for the next run to repair.
	o.DryRun = false
	w.Fail("versions", "ReplicationFailed")
	_, err := w.tryPublish(t.Context(), image, o)
	cloudtest.WantError(t, err, "ReplicationFailed")
	r := w.publish(image, o)

	var v armcompute.GalleryImageVersion
	w.Read(versionID, &v)
	if !r.Existed || r.Uploaded != 0 || len(r.Regions) != 3 || !slices.Equal(gallery.RegionsOf(&v), []string{"westeurope", "eastus", "northeurope"}) {
		t.Errorf("got %+v, in %v", r, gallery.RegionsOf(&v))
	}
	if client.Tag(v.Tags, "team") != "b" || client.Tag(v.Tags, "kept") != "yes" || len(v.Tags) != 4 {
		t.Errorf("the version has %d tags, and the team %q", len(v.Tags), client.Tag(v.Tags, "team"))
	}
	w.holds(versionID, image)
}

func TestExistingDefinition(t *testing.T) {
	image := tinyImage(t, 1)
	const fit = `"osType":"Linux","osState":"Generalized","hyperVGeneration":"V2"`
	for properties, want := range map[string]string{
		fit: "",
		`"osType":"Windows","osState":"Specialized"`:                          "its OS is Windows and not Linux, its OS state is Specialized and not Generalized, its generation is V1 and not V2",
		fit + `,"architecture":"Arm64"`:                                       "its architecture is Arm64 and not x64",
		fit + `,"features":[{"name":"SecurityType","value":"TrustedLaunch"}]`: "it requires the security type",
	} {
		w := newWorld(t)
		w.Put(galleryID, `{"location":"westeurope","tags":{"owner":"them"}}`)
		w.Put(definitionID, `{"location":"westeurope","tags":{"owner":"them"},"properties":{"identifier":{"publisher":"a","offer":"b","sku":"c"},`+properties+`}}`)
		_, err := w.tryPublish(t.Context(), image, w.options())
		if want != "" {
			cloudtest.WantError(t, err, want)
			if w.Changes() != 0 {
				t.Errorf("%s: something was changed", want)
			}
			continue
		}
		var g armcompute.Gallery
		var d armcompute.GalleryImage
		w.Read(galleryID, &g)
		w.Read(definitionID, &d)
		if err != nil || client.Tag(g.Tags, "owner") != "them" || client.Tag(d.Tags, "owner") != "them" || !strings.Contains(w.log.String(), "does not allow NVMe") {
			t.Errorf("got %v, the owners %q and %q, and the log %s", err, client.Tag(g.Tags, "owner"), client.Tag(d.Tags, "owner"), w.log.String())
		}
	}
}

// Another run does all its work just before this one's request.
func TestOvertaken(t *testing.T) {
	mine, theirs := tinyImage(t, 1), tinyImage(t, 2)
	for _, at := range []string{"comp=page", "/versions/1.0.0"} {
		for _, c := range []struct{ other, version, want string }{{mine, "", "1.0.0"}, {theirs, "", "1.0.1"}, {theirs, "1.0.0", ""}} {
			w := newWorld(t)
			o := w.options()
			o.Version = c.version
			w.Faults.Set(faults.Times(1, request(http.MethodPut, at), faults.Before(func() {
				if _, err := w.tryPublish(t.Context(), c.other, o); err != nil {
					t.Error(err)
				}
			})))
			r, err := w.tryPublish(t.Context(), mine, o)
			w.holds(versionID, c.other)
			if c.want == "" {
				cloudtest.WantError(t, err, "holds another image")
				w.only(versionID)
				continue
			}
			if err != nil || r.ID != definitionID+"/versions/"+c.want || r.Existed != (c.other == mine) {
				t.Fatalf("at %s: got %+v, %v", at, r, err)
			}
			w.holds(r.ID, mine)
			w.only(slices.Compact([]string{versionID, r.ID})...)
		}
	}
}

func TestParallelRuns(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if r, err := w.tryPublish(t.Context(), image, w.options()); err != nil || r.ID != versionID {
				t.Errorf("got %+v, %v", r, err)
			}
		})
	}
	group.Wait()
	w.only(versionID)
	w.holds(versionID, image)
}

// A run that can remove nothing leaves what a killed one would.
func TestAfterAKilledRun(t *testing.T) {
	image := tinyImage(t, 1)
	for staging, options := range stagings {
		t.Run(staging, func(t *testing.T) {
			w := newWorld(t)
			foreign := fakeazure.Prefix + "Microsoft.Compute/disks/nodebake-staging-of-mine"
			w.Put(foreign, `{"location":"westeurope","properties":{"diskSizeGB":1,"creationData":{"createOption":"Empty"}}}`)
			w.Fail("versions", "BadRequest")
			w.Faults.Set(faults.Times(-1, request(http.MethodDelete, ""), faults.Reply(http.StatusForbidden, "")))
			_, err := w.tryPublish(t.Context(), image, options(w))
			left := slices.DeleteFunc(w.Billable(), func(id string) bool { return id == foreign })
			cloudtest.WantError(t, err, left...)
			if len(left) != 2 {
				t.Fatalf("left are %q", left)
			}

			w.Faults.Set()
			if r := w.publish(image, options(w)); r.ID != versionID || r.Existed || !strings.Contains(w.log.String(), "was killed") {
				t.Errorf("got %+v, and the log %s", r, w.log.String())
			}
			w.holds(versionID, image)
			w.only(append(left, foreign)...)
			w.Age(25 * time.Hour)
			w.publish(image, options(w))
			w.only(versionID, foreign)
		})
	}
}

func TestSoftDeletedNumbersAreNotReused(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	w.addGallery(`"softDeletePolicy":{"isSoftDeleteEnabled":true}`)
	w.addOurs("1.0.0", "1.0.1", "1.0.2", "1.0.3")
	w.mustPromote("1.0.0")
	cloudtest.Must(t, w.deleteAll())

	o := w.options()
	o.Version = "1.0.3"
	w.refuses(func() error {
		_, err := w.tryPublish(t.Context(), image, o)
		return err
	}, "soft delete", "choose another version")
	w.holds(w.publish(image, w.options()).ID, image)
	w.wantLatest("1.0.4")

	w.Deny("Microsoft.Compute/galleries/softdeletedartifacttypes/artifacts/versions/read")
	w.publish(tinyImage(t, 2), w.options())
	if !strings.Contains(w.log.String(), "soft-deleted") {
		t.Errorf("the log is %s", w.log.String())
	}
}
