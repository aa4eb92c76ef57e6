package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// requiredFeatures are the guest features that an image must have.
var requiredFeatures = []string{"UEFI_COMPATIBLE", "GVNIC", "VIRTIO_SCSI_MULTIQUEUE"}

// metalFeature lets bare-metal machines boot an image. A new image gets it, and an existing one is usable without it.
const metalFeature = "IDPF"

// image is the kind of resource that Publish creates.
type image struct {
	*client
	o      Options
	source *job.Image
	// seen is what get read last.
	seen *compute.Image
	// archive is the zero value until the disk has been uploaded.
	archive archive
}

func (i *image) digestLabel() string { return i.source.Digest[:40] }

// holdsDisk reads the description too, since a label is too short for a digest.
func (i *image) holdsDisk(other *compute.Image) bool {
	return other.Labels[publish.DigestTag] == i.digestLabel() && strings.Contains(other.Description, "sha256:"+i.source.Digest)
}

// newFeatures are the guest features of an image that this run creates.
func (i *image) newFeatures() []string {
	return sortedSet(slices.Concat(i.o.GuestFeatures, []string{metalFeature}))
}

func featuresOf(i *compute.Image) (names []string) {
	for _, f := range i.GuestOsFeatures {
		names = append(names, f.Type)
	}
	return names
}

func (i *image) get(ctx context.Context) (*state, error) {
	found, err := find(ctx, i.client, "look for the image "+i.o.Name, func(ctx context.Context) (*compute.Image, error) {
		return i.compute.Images.Get(i.project, i.o.Name).Context(ctx).Do()
	})
	i.seen = found
	if found == nil {
		return nil, err
	}
	s := &state{
		id: found.Id, labels: found.Labels, fingerprint: found.LabelFingerprint,
		busy: found.Status == "PENDING" || found.Status == "DELETING", failed: found.Status == "FAILED",
	}
	if reason := i.mismatch(found, s); reason != "" {
		return nil, fmt.Errorf("the project %s already has an image %s, and %s: %w", i.project, i.o.Name, reason, errNameTaken)
	}
	return s, nil
}

// mismatch says why an existing image cannot be returned as this one, or is "".
func (i *image) mismatch(found *compute.Image, s *state) string {
	wrongSize := i.source.RootSize.Match(int(found.DiskSizeGb))
	missing := without(i.o.GuestFeatures, featuresOf(found))
	switch {
	case !isOurs(found):
		return "nodebake did not publish it"
	case !i.holdsDisk(found):
		return "it holds another disk"
	case s.busy || s.unusable() || s.owner() == i.runID: // its settings are not final, or are this run's
		return ""
	case i.source.Certificate != nil && onlyKey(found.ShieldedInstanceInitialState) != onlyKey(initialState(i.source.Certificate)):
		return "it lacks the disk's certificate as the one key for Secure Boot"
	case wrongSize != nil:
		return wrongSize.Error()
	case len(missing) > 0:
		return "it lacks the guest feature " + missing[0]
	case i.o.StorageLocation != "" && !slices.Contains(found.StorageLocations, i.o.StorageLocation):
		return "it is stored in " + strings.Join(found.StorageLocations, ", ")
	case i.o.Family != "" && found.Family != "" && found.Family != i.o.Family:
		return "it is in the family " + found.Family
	case i.o.Family != "" && isCandidate(found) && assignedFamily(found) != i.o.Family:
		return "it is a candidate for the family " + assignedFamily(found)
	case isObsolete(found):
		return "it is marked " + found.Deprecated.State
	}
	return ""
}

func (i *image) prepare(ctx context.Context, labels map[string]string) (sender, error) {
	spec := &compute.Image{
		Name:                         i.o.Name,
		Family:                       i.o.Family,
		Labels:                       labels,
		Description:                  fmt.Sprintf("%s, made by nodebake. Disk sha256:%s", i.source.Name, i.source.Digest),
		Architecture:                 i.source.Arch.GCE,
		ShieldedInstanceInitialState: initialState(i.source.Certificate),
	}
	for _, name := range i.newFeatures() {
		spec.GuestOsFeatures = append(spec.GuestOsFeatures, &compute.GuestOsFeature{Type: name})
	}
	if i.o.StorageLocation != "" {
		spec.StorageLocations = []string{i.o.StorageLocation}
	}
	if err := i.setSource(ctx, spec); err != nil {
		return nil, err
	}
	if i.o.Candidate {
		// These labels are set only here, so that publishing again cannot put them back on a promoted image.
		family := cmp.Or(i.o.Family, makeFamily(i.source.Name))
		spec.Family, spec.Labels = "", candidateLabels(family)
		maps.Copy(spec.Labels, labels)
		i.Would("label it as a candidate for the family %s", family)
	}
	i.WouldEnroll(i.source)
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return i.compute.Images.Insert(i.project, spec).RequestId(requestID).Context(ctx).Do()
	}, nil
}

// setSource points spec at an identical image, or else at the disk, which it uploads once.
func (i *image) setSource(ctx context.Context, spec *compute.Image) error {
	identical, err := i.findIdentical(ctx)
	if err != nil {
		return err
	}
	if identical != "" {
		spec.SourceImage = imageLink(i.project, identical)
		i.Would("create the image %s from the image %s, which holds the same disk", i.o.Name, identical)
		return nil
	}
	if i.archive.object == "" && !i.Would("upload the disk to gs://%s/%s, and remove it after the import", i.o.Bucket, stagingPrefix) {
		if i.archive, err = i.stage(ctx, i.o.Bucket, i.o.Name, i.source); err != nil {
			return err
		}
	}
	// Compute Engine reads the object, so this URL does not follow the endpoint.
	spec.RawDisk = &compute.ImageRawDisk{Source: storageHost + "/" + i.o.Bucket + "/" + i.archive.object, ContainerType: "TAR"}
	i.Would("create the image %s of %d GiB in the project %s", i.o.Name, i.source.RootSize.GiB, i.project)
	return nil
}

// findIdentical returns the name of an image that GCE can copy, or "".
func (i *image) findIdentical(ctx context.Context) (string, error) {
	others, err := i.listImages(ctx, "look for images of the same disk", fmt.Sprintf("labels.%s = %q", publish.DigestTag, i.digestLabel()))
	if n := slices.IndexFunc(others, i.canCopy); n >= 0 && err == nil {
		return others[n].Name, nil
	}
	return "", err
}

func (i *image) canCopy(other *compute.Image) bool {
	sameDisk := i.holdsDisk(other) && other.DiskSizeGb == int64(i.source.RootSize.GiB)
	// A copy inherits features and licenses, so the source may have none that were not asked for.
	plain := other.ImageEncryptionKey == nil && len(other.Licenses) == 0 && len(without(featuresOf(other), i.newFeatures())) == 0
	return other.Name != i.o.Name && isFinished(other) && !isObsolete(other) && sameDisk && plain
}

func (i *image) warnAboutExisting(id string) {
	i.WarnOfSmallRoot(id, int(i.seen.DiskSizeGb), i.source.RootSize)
	if !slices.Contains(featuresOf(i.seen), metalFeature) {
		i.Log.Warn("the image exists without the guest feature " + metalFeature +
			"; for bare-metal machines, publish under another name or version")
	}
	if isDeprecated(i.seen) {
		i.Log.Warn("the image exists and stays deprecated; promote it to make it current again")
	} else if i.o.Candidate && !isCandidate(i.seen) {
		i.Log.Warn("the image exists, and does not become a candidate")
	}
	if runID := i.seen.Labels[job.RunTag]; runID != "" {
		// This run must not delete the archive: the other one may still be running.
		i.Log.Warn("the run that created the image has not finished; if it was killed, its archive may be left",
			"prefix", stagingPrefix+i.o.Name+"-"+runID)
	}
}

// joinFamily is for an existing image that was published without a family. Only Promote puts a candidate in one.
func (i *image) joinFamily(ctx context.Context) error {
	family := i.o.Family
	if family == "" || i.seen.Family == family || i.o.Candidate || isCandidate(i.seen) {
		return nil
	}
	return i.step(ctx, "put the image "+i.o.Name+" in the family "+family, i.setFamily(i.seen, family))
}

func (i *image) setLabels(labels map[string]string, fingerprint string) sender {
	return i.setImageLabels(i.o.Name, labels, fingerprint)
}

func (i *image) delete(id string) sender { return i.deleteImage(id) }
