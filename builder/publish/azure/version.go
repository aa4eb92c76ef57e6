package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
)

var errTaken = errors.New("choose another version")

func (p *publisher) versionID() string { return p.definitionID() + "/versions/" + p.version }

// version is a gallery image version, as it was last seen and as it is to be made.
type version struct {
	resource
	seen    armcompute.GalleryImageVersion
	storage *armcompute.GalleryImageVersionStorageProfile
}

// ensureVersion makes the version, or finishes the one that is there.
func (p *publisher) ensureVersion(ctx context.Context) (existed bool, err error) {
	var storage *armcompute.GalleryImageVersionStorageProfile
	for {
		v := p.newVersion()
		existing, err := p.findUsable(ctx, v)
		if err == nil && existing == nil {
			if storage == nil {
				if storage, err = p.source(ctx); err != nil {
					return false, err
				}
			}
			v.storage = storage
			err = p.task("create the version "+p.version, func() error {
				existing, err = v.ensure(ctx)
				return err
			})
		}
		switch {
		case errors.Is(err, errTaken) && p.o.Version == "":
			// A run with another image chose the same number, and was quicker.
			if p.version, err = nextVersion(p.version); err != nil {
				return false, err
			}
		case err != nil:
			return false, err
		case existing == nil:
			p.WouldEnrol(p.image.Certificate)
			return false, nil
		default:
			if err := p.checkKeys(ctx, v); err != nil {
				return false, err
			}
			p.existingGiB = cmp.Or(sizeGiB(&v.seen), p.rootSize.GiB)
			p.WarnOfSmallRoot(v.what, p.existingGiB, p.rootSize)
			return true, p.finish(ctx, v)
		}
	}
}

// findUsable returns the version if it exists, unless it is what an earlier run left when Azure failed to make it.
func (p *publisher) findUsable(ctx context.Context, v *version) (*state, error) {
	s, err := v.settle(ctx)
	if s == nil || err != nil || !s.failed() {
		return s, err
	}
	// A version also fails when one further region does, and machines may depend on the others.
	replicas := value(value(v.seen.Properties).ReplicationStatus).Summary
	if slices.ContainsFunc(replicas, func(r *armcompute.RegionalReplicationStatus) bool {
		return value(r.State) == armcompute.ReplicationStateCompleted
	}) {
		return s, nil
	}
	if p.Would("replace %s, which has failed", v.what) {
		return s, nil
	}
	return nil, v.delete(ctx)
}

// source returns where Azure finds the image's data, which is uploaded unless the gallery has it.
func (p *publisher) source(ctx context.Context) (*armcompute.GalleryImageVersionStorageProfile, error) {
	twin, err := p.findTwin(ctx)
	if err != nil {
		return nil, err
	}
	if twin != "" {
		p.Would("take the data from %s", twin)
		return &armcompute.GalleryImageVersionStorageProfile{Source: &armcompute.GalleryArtifactVersionFullSource{ID: &twin}}, nil
	}
	return p.stage(ctx)
}

func (p *publisher) versionTags() map[string]*string {
	if p.o.Version != "" {
		return p.tags(publish.DigestTag, p.digest, publish.VersionTag, p.o.Version)
	}
	return p.tags(publish.DigestTag, p.digest)
}

func (p *publisher) newVersion() *version {
	name := p.version
	v := &version{resource: resource{client: p.client, what: "the image version " + p.versionID(), slow: true}}
	v.get = func(ctx context.Context) (*state, error) {
		got, err := p.versions.Get(ctx, p.ResourceGroup, p.o.Gallery, p.o.Name, name,
			&armcompute.GalleryImageVersionsClientGetOptions{Expand: new(armcompute.ReplicationStatusTypesReplicationStatus)})
		v.seen = got.GalleryImageVersion
		return versionState(&v.seen), err
	}
	v.accept = func(*state) error {
		if !p.hasDigest(&v.seen) {
			return fmt.Errorf("%s holds another image: %w", v.what, errTaken)
		}
		if err := p.matchRootSize(&v.seen); err != nil {
			return fmt.Errorf("%s holds this disk, but %w: %w", v.what, err, errTaken)
		}
		return nil
	}
	v.put = creation(&v.resource, func(ctx context.Context) (*runtime.Poller[armcompute.GalleryImageVersionsClientCreateOrUpdateResponse], error) {
		profile := &armcompute.GalleryImageVersionPublishingProfile{}
		for _, region := range p.o.TargetRegions {
			profile.TargetRegions = append(profile.TargetRegions, &armcompute.TargetRegion{Name: &region})
		}
		return p.versions.BeginCreateOrUpdate(ctx, p.ResourceGroup, p.o.Gallery, p.o.Name, name, armcompute.GalleryImageVersion{
			Location:   &p.Location,
			Tags:       p.versionTags(),
			Properties: &armcompute.GalleryImageVersionProperties{StorageProfile: v.storage, PublishingProfile: profile, SecurityProfile: trusting(p.image.Certificate)},
		}, nil)
	})
	v.delete = deletion(&v.resource, func(ctx context.Context) (*runtime.Poller[armcompute.GalleryImageVersionsClientDeleteResponse], error) {
		return p.versions.BeginDelete(ctx, p.ResourceGroup, p.o.Gallery, p.o.Name, name, nil)
	})
	return v
}

// finish gives an existing version the regions and tags that it lacks, and takes none away.
func (p *publisher) finish(ctx context.Context, v *version) error {
	var changes []string
	profile := value(value(v.seen.Properties).PublishingProfile)
	p.regions = regionsOf(&v.seen)
	for _, region := range p.o.TargetRegions {
		if !slices.Contains(p.regions, region) {
			p.regions = append(p.regions, region)
			profile.TargetRegions = append(profile.TargetRegions, &armcompute.TargetRegion{Name: &region})
			changes = append(changes, "the region "+region)
		}
	}
	tags, wanted := maps.Clone(v.seen.Tags), p.versionTags()
	delete(wanted, runTag)
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if have, ok := tags[key]; !ok || value(have) != *wanted[key] {
			maps.DeleteFunc(tags, func(other string, _ *string) bool { return strings.EqualFold(other, key) })
			tags[key] = wanted[key]
			changes = append(changes, "the tag "+key)
		}
	}
	if versionState(&v.seen).failed() {
		changes = append(changes, "the replicas that failed")
	}
	if changes == nil || p.Would("add %s to %s", strings.Join(changes, ", "), v.what) {
		return nil
	}
	return p.task("update the version "+p.version, func() error {
		_, err := operate(ctx, p.client, "update "+v.what, func(ctx context.Context) (*runtime.Poller[armcompute.GalleryImageVersionsClientUpdateResponse], error) {
			return p.versions.BeginUpdate(ctx, p.ResourceGroup, p.o.Gallery, p.o.Name, p.version, armcompute.GalleryImageVersionUpdate{
				Tags: tags,
				// The storage profile is required, and empty because the source is gone.
				Properties: &armcompute.GalleryImageVersionProperties{StorageProfile: &armcompute.GalleryImageVersionStorageProfile{}, PublishingProfile: &profile},
			}, nil)
		})
		return err
	})
}
