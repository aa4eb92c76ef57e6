package gce

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// image is the kind of resource that Publish makes.
type image struct {
	*client
	o        Options
	disk     *job.Image
	digest   string
	rootSize job.RootSize
	// found is what look saw last.
	found *compute.Image
	// object is the archive in the bucket, once it is there.
	object   string
	uploaded int64
}

// holdsDisk reads the description too, since a label is too short for a digest.
func (i *image) holdsDisk(other *compute.Image) bool {
	return other.Labels[publish.DigestTag] == i.digest[:40] && strings.Contains(other.Description, "sha256:"+i.digest)
}

func features(i *compute.Image) (names []string) {
	for _, f := range i.GuestOsFeatures {
		names = append(names, f.Type)
	}
	return names
}

// newFeatures are the guest features of an image that this run makes.
func (i *image) newFeatures() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(i.o.GuestFeatures, []string{metalFeature}))))
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}

func (i *image) look(ctx context.Context) (*state, error) {
	found, err := find(ctx, i.client, "look for the image "+i.o.Name, func(ctx context.Context) (*compute.Image, error) {
		return i.compute.Images.Get(i.project, i.o.Name).Context(ctx).Do()
	})
	if i.found = found; found == nil {
		return nil, err
	}
	s := &state{
		id: found.Id, labels: found.Labels, fingerprint: found.LabelFingerprint,
		busy: found.Status == "PENDING" || found.Status == "DELETING", broken: found.Status == "FAILED",
	}
	var difference string
	wrongSize := i.rootSize.Match(int(found.DiskSizeGb))
	switch missing := without(i.o.GuestFeatures, features(found)); {
	case found.Labels[publish.DigestTag] == "":
		difference = "nodebake did not make it"
	case !i.holdsDisk(found):
		difference = "it holds another disk"
	case s.busy || s.unusable() || s.labels[runLabel] == i.run:
	case i.disk.Certificate != nil && soleKey(found.ShieldedInstanceInitialState) != soleKey(trusting(i.disk.Certificate)):
		difference = "it lacks the disk's certificate as the one key for Secure Boot"
	case wrongSize != nil:
		difference = wrongSize.Error()
	case len(missing) > 0:
		difference = "it lacks the guest feature " + missing[0]
	case i.o.StorageLocation != "" && !slices.Contains(found.StorageLocations, i.o.StorageLocation):
		difference = "it is stored in " + strings.Join(found.StorageLocations, ", ")
	case i.o.Family != "" && found.Family != "" && found.Family != i.o.Family:
		difference = "it is in the family " + found.Family
	case !usable(found):
		difference = "it is marked " + found.Deprecated.State
	}
	if difference != "" {
		return nil, fmt.Errorf("the project %s has an image %s already, and %s: %w", i.project, i.o.Name, difference, errTaken)
	}
	return s, nil
}

func usable(i *compute.Image) bool {
	return i.Deprecated == nil || i.Deprecated.State != "OBSOLETE" && i.Deprecated.State != "DELETED"
}

func (i *image) prepare(ctx context.Context, labels map[string]string) (sender, error) {
	spec := &compute.Image{
		Name: i.o.Name, Family: i.o.Family, Labels: labels,
		Description:  fmt.Sprintf("%s, made by nodebake. Disk sha256:%s", i.disk.Manifest.Name, i.digest),
		Architecture: map[string]string{"amd64": "X86_64", "arm64": "ARM64"}[i.disk.Manifest.Arch],

		ShieldedInstanceInitialState: trusting(i.disk.Certificate),
	}
	if spec.Architecture == "" {
		return nil, job.Usagef("GCE has no machines of the architecture %q", i.disk.Manifest.Arch)
	}
	for _, name := range i.newFeatures() {
		spec.GuestOsFeatures = append(spec.GuestOsFeatures, &compute.GuestOsFeature{Type: name})
	}
	if i.o.StorageLocation != "" {
		spec.StorageLocations = []string{i.o.StorageLocation}
	}
	twin, err := i.twin(ctx)
	if err != nil {
		return nil, err
	}
	if twin != "" {
		spec.SourceImage = fmt.Sprintf("projects/%s/global/images/%s", i.project, twin)
		i.Would("create the image %s from the image %s, which holds the same disk", i.o.Name, twin)
	} else {
		if i.object == "" && !i.Would("upload the disk to gs://%s/%s, and remove it after the import", i.o.Bucket, stagingFolder) {
			if i.object, i.uploaded, err = i.stage(ctx, i.o.Bucket, i.o.Name, i.disk.Disk, i.rootSize); err != nil {
				return nil, err
			}
		}
		// Compute Engine reads the object, so this address does not follow the endpoint.
		spec.RawDisk = &compute.ImageRawDisk{Source: storageHost + "/" + i.o.Bucket + "/" + i.object, ContainerType: "TAR"}
		i.Would("create the image %s of %d GiB in the project %s", i.o.Name, i.rootSize.GiB, i.project)
	}
	i.WouldEnrol(i.disk.Certificate)
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return i.compute.Images.Insert(i.project, spec).RequestId(requestID).Context(ctx).Do()
	}, nil
}

// twin names a finished image of the same disk and size. A copy inherits features and licences, so it has none that were not asked for.
func (i *image) twin(ctx context.Context) (string, error) {
	for token := ""; ; {
		page, err := fetch(ctx, i.client, "look for images of the same disk", func(ctx context.Context) (*compute.ImageList, error) {
			return i.compute.Images.List(i.project).Filter(fmt.Sprintf("labels.%s = %q", publish.DigestTag, i.digest[:40])).PageToken(token).Context(ctx).Do()
		})
		if err != nil {
			return "", err
		}
		for _, other := range page.Items {
			if other.Name != i.o.Name && other.Status == "READY" && i.holdsDisk(other) && usable(other) && other.Labels[runLabel] == "" &&
				other.DiskSizeGb == int64(i.rootSize.GiB) &&
				other.ImageEncryptionKey == nil && len(other.Licenses) == 0 && len(without(features(other), i.newFeatures())) == 0 {
				return other.Name, nil
			}
		}
		if token = page.NextPageToken; token == "" {
			return "", nil
		}
	}
}

// joinFamily is for an image that was published without one.
func (i *image) joinFamily(ctx context.Context) error {
	if i.o.Family == "" || i.found.Family == i.o.Family || i.Would("put the image %s in the family %s", i.o.Name, i.o.Family) {
		return nil
	}
	return i.apply(ctx, &change{action: "put the image in the family " + i.o.Family, send: func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return i.compute.Images.Patch(i.project, i.o.Name, &compute.Image{Family: i.o.Family}).RequestId(requestID).Context(ctx).Do()
	}})
}

// setLabels has no request ID. Repeating one that was carried out fails on the fingerprint, as if a parallel run had come first.
func (i *image) setLabels(labels map[string]string, fingerprint string) sender {
	return func(ctx context.Context, _ string) (*compute.Operation, error) {
		return i.compute.Images.SetLabels(i.project, i.o.Name, &compute.GlobalSetLabelsRequest{Labels: labels, LabelFingerprint: fingerprint}).Context(ctx).Do()
	}
}

func (i *image) delete(id string) sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return i.compute.Images.Delete(i.project, id).RequestId(requestID).Context(ctx).Do()
	}
}
