package gce

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/spec/arch"
)

// A family resolves to its newest image that is not deprecated. A candidate therefore stays
// outside its family, whose name is in a label, and a rollback deprecates the newer images.

func candidateLabels(family string) map[string]string {
	return map[string]string{publish.FamilyTag: family, publish.StateTag: string(publish.Candidate)}
}

// isCandidate is false once the image is in a family, since a promotion may have been killed before it removed the labels.
func isCandidate(i *compute.Image) bool {
	return i.Family == "" && i.Labels[publish.StateTag] == string(publish.Candidate)
}

func isOurs(i *compute.Image) bool { return i.Labels[publish.DigestTag] != "" }

// isFinished is false while the run that created an image may still delete it.
func isFinished(i *compute.Image) bool { return i.Status == "READY" && i.Labels[job.RunTag] == "" }

// isDeprecated includes an obsolete image.
func isDeprecated(i *compute.Image) bool {
	return i.Deprecated != nil && i.Deprecated.State != "" && i.Deprecated.State != "ACTIVE"
}

func isObsolete(i *compute.Image) bool { return isDeprecated(i) && i.Deprecated.State != "DEPRECATED" }

// assignedFamily is the family that an image is in or is a candidate for, or "".
func assignedFamily(i *compute.Image) string { return cmp.Or(i.Family, i.Labels[publish.FamilyTag]) }

// nameStem is the recipe's part of a default name, and "" for any other name.
func nameStem(i *compute.Image) string {
	digest := i.Labels[publish.DigestTag]
	for _, suffix := range []string{i.Labels[publish.VersionTag], digest[:min(len(digest), shortDigest)]} {
		if stem, ok := strings.CutSuffix(i.Name, "-"+suffix); ok {
			return stem
		}
	}
	return ""
}

// listedFamily is the family under which an image is listed and retired.
func listedFamily(i *compute.Image) string { return cmp.Or(assignedFamily(i), nameStem(i), i.Name) }

// archOf takes an image with no architecture for amd64.
func archOf(i *compute.Image) string {
	for _, a := range arch.All {
		if a.GCE == i.Architecture {
			return a.Name
		}
	}
	return "amd64"
}

func createdAt(i *compute.Image) (time.Time, error) {
	created, err := time.Parse(time.RFC3339, i.CreationTimestamp)
	if err != nil {
		return created, fmt.Errorf("%w: the image %s has the creation time %q", errProtocol, i.Name, i.CreationTimestamp)
	}
	return created.UTC(), nil
}

// stateOf takes what the image's family resolves to, which may be nil.
func stateOf(i, latest *compute.Image) publish.State {
	switch {
	case latest != nil && latest.Id == i.Id:
		return publish.Promoted
	case i.Status == "DELETING":
		return publish.Deleting
	case i.Status == "FAILED", i.Labels[job.RunTag] == abandoned:
		return publish.Failed
	case i.Status != "READY":
		return publish.Pending
	case isDeprecated(i):
		return publish.Deprecated
	case isCandidate(i):
		return publish.Candidate
	}
	return publish.Available
}

// findLatest returns what GCE resolves a family to, or nil. The family may be "".
func (c *client) findLatest(ctx context.Context, family string) (*compute.Image, error) {
	if family == "" {
		return nil, nil
	}
	return find(ctx, c, "resolve the family "+family, func(ctx context.Context) (*compute.Image, error) {
		return c.compute.Images.GetFromFamily(c.project, family).Context(ctx).Do()
	})
}
