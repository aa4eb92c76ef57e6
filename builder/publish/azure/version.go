package azure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

type imageVersion = armcompute.GalleryImageVersion

// version is the resource under one number.
type version struct {
	resource
	parent definition
	name   string
	// seen is what get read last.
	seen imageVersion
	// source must be set before it is created.
	source *storageProfile
}

// version returns a version that can be read, updated and deleted.
func (d definition) version(name string) *version {
	v := &version{resource: resource{client: d.client, what: "the image version " + d.versionID(name), slow: true}, parent: d, name: name}
	v.get = func(ctx context.Context) (*state, error) {
		got, err := d.versions.Get(ctx, d.group, d.gallery, d.name, name, expand(armcompute.ReplicationStatusTypesReplicationStatus))
		v.seen = got.GalleryImageVersion
		return versionState(&v.seen), err
	}
	v.beginDelete = func(ctx context.Context) (operation, error) {
		return started(d.versions.BeginDelete(ctx, d.group, d.gallery, d.name, name, nil))
	}
	return v
}

// expand asks for a part of a version that a plain request need not return.
func expand(part armcompute.ReplicationStatusTypes) *armcompute.GalleryImageVersionsClientGetOptions {
	return &armcompute.GalleryImageVersionsClientGetOptions{Expand: &part}
}

// update reads the version, and saves the tags and the publishing profile if edit reports that it has changed them.
func (v *version) update(ctx context.Context, edit func(*imageVersion) (changed bool, err error)) error {
	var sent bool
	return v.modify(ctx, "update "+v.what, func(s *state) (begin, error) {
		if s == nil {
			return nil, fmt.Errorf("%s has been deleted", v.what)
		}
		changed, err := edit(&v.seen)
		// An update that has failed shows its values all the same.
		if err != nil || !changed && (!sent || s.succeeded()) {
			return nil, err
		}
		sent = true
		return func(ctx context.Context) (operation, error) {
			return started(v.versions.BeginUpdate(ctx, v.parent.group, v.parent.gallery, v.parent.name, v.name, updateOf(&v.seen), nil))
		}, nil
	})
}

// updateOf repeats all that an update may replace.
func updateOf(v *imageVersion) armcompute.GalleryImageVersionUpdate {
	profile := *publishing(v)
	profile.PublishedDate = nil
	// Azure rejects a date in the past, and keeps one that is left out.
	if time.Now().After(value(profile.EndOfLifeDate)) {
		profile.EndOfLifeDate = nil
	}
	// The storage profile is required, and empty because the source is gone.
	properties := &armcompute.GalleryImageVersionProperties{StorageProfile: &storageProfile{}, PublishingProfile: &profile}
	if safety := v.Properties.SafetyProfile; safety != nil {
		properties.SafetyProfile = &armcompute.GalleryImageVersionSafetyProfile{
			AllowDeletionOfReplicatedLocations: safety.AllowDeletionOfReplicatedLocations,
			BlockDeletionBeforeEndOfLife:       safety.BlockDeletionBeforeEndOfLife,
		}
	}
	// If the tags are full, publish.StateTag takes the place of the run's, which a finished version does not need.
	tags := maps.Clone(v.Tags)
	if len(tags) > azureMaxTags {
		maps.DeleteFunc(tags, func(key string, _ *string) bool { return strings.EqualFold(key, job.RunTag) })
	}
	return armcompute.GalleryImageVersionUpdate{Tags: tags, Properties: properties}
}

// publishing returns a version's publishing profile, and gives it one if it has none.
func publishing(v *imageVersion) *armcompute.GalleryImageVersionPublishingProfile {
	if v.Properties == nil {
		v.Properties = &armcompute.GalleryImageVersionProperties{}
	}
	if v.Properties.PublishingProfile == nil {
		v.Properties.PublishingProfile = &armcompute.GalleryImageVersionPublishingProfile{}
	}
	return v.Properties.PublishingProfile
}

func versionState(v *imageVersion) *state {
	s := &state{tags: v.Tags, provisioning: string(value(value(v.Properties).ProvisioningState))}
	if s.succeeded() {
		s.inUse = "it is complete, and another run may have returned it"
	}
	return s
}

func parseVersion(version string) []int {
	n := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2])
	return n
}

// isOurs reports whether nodebake has published a version.
func isOurs(v *imageVersion) bool { return tag(v.Tags, publish.DigestTag) != "" }

// regionsOf returns a version's regions, its home region first.
func regionsOf(v *imageVersion) []string {
	regions := []string{regionName(value(v.Location))}
	for _, target := range publishing(v).TargetRegions {
		if name := regionName(value(target.Name)); name != regions[0] {
			regions = append(regions, name)
		}
	}
	return regions
}

// readyRegions returns where a version starts machines. One that has failed must have been read with its replication status.
func readyRegions(v *imageVersion) (regions []string) {
	switch s := versionState(v); {
	case s.creating() || s.deleting():
		return nil
	case !s.failed():
		return regionsOf(v)
	}
	for _, replica := range value(v.Properties.ReplicationStatus).Summary {
		if value(replica.State) == armcompute.ReplicationStateCompleted {
			regions = append(regions, regionName(value(replica.Region)))
		}
	}
	return regions
}

// unreadyRegions returns where a version should start machines, and does not.
func unreadyRegions(v *imageVersion) []string {
	ready := readyRegions(v)
	return slices.DeleteFunc(regionsOf(v), func(region string) bool { return slices.Contains(ready, region) })
}

// hasFailedUpdate reports whether all of a version's replicas work, but the settings that it shows may not be in force.
func hasFailedUpdate(v *imageVersion) bool {
	return versionState(v).failed() && len(unreadyRegions(v)) == 0
}

// isIncludedIn reports whether a version's settings let it be the latest in a region. A region's own setting wins.
func isIncludedIn(v *imageVersion, region string) bool {
	for _, target := range publishing(v).TargetRegions {
		if regionName(value(target.Name)) == region && target.ExcludeFromLatest != nil {
			return !*target.ExcludeFromLatest
		}
	}
	return !value(publishing(v).ExcludeFromLatest)
}

// isExcluded reports whether a version is excluded from latest in all its regions.
func isExcluded(v *imageVersion) bool {
	return !slices.ContainsFunc(regionsOf(v), func(region string) bool { return isIncludedIn(v, region) })
}

// setExcluded includes or excludes a version in all its regions.
func setExcluded(v *imageVersion, excluded bool) (changed bool) {
	profile := publishing(v)
	changed = value(profile.ExcludeFromLatest) != excluded
	profile.ExcludeFromLatest = &excluded
	for _, target := range profile.TargetRegions {
		if target.ExcludeFromLatest != nil && *target.ExcludeFromLatest != excluded {
			target.ExcludeFromLatest, changed = &excluded, true
		}
	}
	return changed
}

// setState sets publish.StateTag.
func setState(v *imageVersion, s publish.State) (changed bool) {
	var keys []string
	v.Tags, keys = mergeTags(v.Tags, map[string]string{publish.StateTag: string(s)})
	return keys != nil
}

// isWithheld reports whether a version has the tag of a candidate or of a deprecated one.
func isWithheld(v *imageVersion) bool {
	s := publish.State(tag(v.Tags, publish.StateTag))
	return s == publish.Candidate || s == publish.Deprecated
}

// stateOf is the state of a version that is ready and is not the latest. The tag counts only while the version is excluded.
func stateOf(v *imageVersion) publish.State {
	if isWithheld(v) && isExcluded(v) {
		return publish.State(tag(v.Tags, publish.StateTag))
	}
	return publish.Available
}
