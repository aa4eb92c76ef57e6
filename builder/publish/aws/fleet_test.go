//go:build linux

package aws

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
)

const (
	latest    = "/nodebake/worker/latest"
	elsewhere = "ap-south-1"
)

// released makes an image's AMIs as 0f0a067 did, with no tag for the family or the regions.
func (w *world) released(version string, regions ...string) (images []*fakeaws.Image) {
	w.Regions = []string{elsewhere, home, abroad}
	for _, region := range regions {
		image := w.AddImage(region, "worker-"+version)
		image.Tags = map[string]string{client.NameTag: image.Name, job.RunTag: "RUN" + version, publish.VersionTag: version,
			publish.DigestTag: fmt.Sprintf("%x", sha256.Sum256([]byte(version)))}
		image.Snapshot.Tags = maps.Clone(image.Tags)
		images = append(images, image)
	}
	return images
}

// seed makes an image's AMIs as Publish does, in no time.
func (w *world) seed(version string, regions ...string) []*fakeaws.Image {
	images := w.released(version, regions...)
	for _, image := range images {
		image.Tags[publish.FamilyTag], image.Tags[client.RegionsTag] = "worker", strings.Join(regions, " ")
	}
	return images
}

// copyByHand does what "aws ec2 copy-image --copy-image-tags" does.
func (w *world) copyByHand(source *fakeaws.Image, region string) *fakeaws.Image {
	image := w.AddImage(region, source.Name)
	image.Tags = maps.Clone(source.Tags)
	return image
}

func (w *world) pointAt(parameter string, images []*fakeaws.Image) {
	for _, image := range images {
		w.AddParameter(image.Region, parameter, image.ID)
	}
}

// named returns nil if there is no such AMI.
func (w *world) named(region, name string) *fakeaws.Image {
	if i := slices.IndexFunc(w.Images, func(i *fakeaws.Image) bool { return i.Region == region && i.Name == name }); i >= 0 {
		return w.Images[i]
	}
	return nil
}

func manyTags(n int) map[string]string {
	tags := map[string]string{}
	for i := range n {
		tags[fmt.Sprint("key", i)] = fmt.Sprint(i)
	}
	return tags
}

func (w *world) catalog() Catalog { return Catalog{Account: w.o.Account, SSMEndpoint: w.server.URL} }

func (w *world) listing(o publish.ListOptions) []publish.Image {
	w.t.Helper()
	o.Common = w.o.Common
	listing, err := w.catalog().List(w.t.Context(), o)
	cloudtest.Must(w.t, err)
	return listing.Images
}

// list returns "NAME STATE" for each image.
func (w *world) list() (lines []string) {
	w.t.Helper()
	for _, image := range w.listing(publish.ListOptions{}) {
		lines = append(lines, image.Name+" "+string(image.State))
	}
	return lines
}

func (w *world) promote(id string) *publish.Promotion {
	w.t.Helper()
	result, err := w.catalog().Promote(w.t.Context(), id, w.o.Common)
	cloudtest.Must(w.t, err)
	return result
}

func (w *world) retire(ctx context.Context, o publish.RetireOptions) error {
	o.Common = w.o.Common
	_, err := w.catalog().Retire(ctx, o)
	return err
}

// deleteAll deletes every image that may be deleted.
func (w *world) deleteAll() {
	w.t.Helper()
	cloudtest.Must(w.t, w.retire(w.t.Context(), publish.RetireOptions{Delete: true}))
}

func idsOfImages(images ...*fakeaws.Image) (ids []string) {
	for _, image := range images {
		ids = append(ids, image.ID, image.Snapshot.ID)
	}
	return ids
}

// lasting leaves out the run's tag, which differs from run to run.
func lasting(tags map[string]string) map[string]string {
	tags = maps.Clone(tags)
	delete(tags, job.RunTag)
	return tags
}

func describeImage(i *fakeaws.Image) string {
	return fmt.Sprintln("AMI", i.Region, i.Name, i.State, lasting(i.Tags), "deprecated", !i.DeprecateAt.IsZero(), i.SharedWith, lasting(i.Snapshot.Tags))
}

// state describes the account, without what differs between two runs of Publish.
func (w *world) state() string {
	var lines []string
	for _, i := range w.Images {
		lines = append(lines, describeImage(i))
	}
	for _, s := range w.Snapshots {
		lines = append(lines, fmt.Sprintln("snapshot", s.Region, s.State, lasting(s.Tags)))
	}
	for _, p := range w.Parameters {
		lines = append(lines, fmt.Sprintln("parameter", p.Region, p.Name, p.Value()))
	}
	for _, i := range w.Instances {
		lines = append(lines, fmt.Sprintln("instance", i.ID, i.State))
	}
	for _, v := range w.Volumes {
		lines = append(lines, fmt.Sprintln("volume", v.ID, v.DeleteOnTermination))
	}
	slices.Sort(lines)
	return "\n" + strings.Join(lines, "")
}

// guard returns a check that AMIs and their snapshots are still there, and as they are now.
func (w *world) guard(images ...*fakeaws.Image) func() {
	var before []string
	for _, image := range images {
		before = append(before, describeImage(image))
	}
	return func() {
		w.t.Helper()
		for i, image := range images {
			if !slices.Contains(w.Images, image) || w.Snapshot(image.Snapshot.ID) == nil {
				w.t.Errorf("%s in %s, or its snapshot, is gone", image.Name, image.Region)
			}
			equal(w.t, "an AMI that was to be left alone", describeImage(image), before[i])
		}
	}
}
