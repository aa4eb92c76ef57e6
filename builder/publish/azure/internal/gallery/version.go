package gallery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

type (
	ImageVersion   = armcompute.GalleryImageVersion
	StorageProfile = armcompute.GalleryImageVersionStorageProfile
)

// Version is the resource under one number.
type Version struct {
	client.Resource
	Parent Definition
	Name   string
	// Seen is what Get read last.
	Seen ImageVersion
}

// Version returns a version that can be read, updated and deleted.
func (d Definition) Version(name string) *Version {
	v := &Version{Resource: client.Resource{Client: d.Client, What: "the image version " + d.VersionID(name), Slow: true}, Parent: d, Name: name}
	v.Get = func(ctx context.Context) (*client.State, error) {
		got, err := d.Versions.Get(ctx, d.Group, d.Gallery, d.Name, name, expand(armcompute.ReplicationStatusTypesReplicationStatus))
		v.Seen = got.GalleryImageVersion
		return VersionState(&v.Seen), err
	}
	v.BeginDelete = func(ctx context.Context) (client.Operation, error) {
		return client.Started(d.Versions.BeginDelete(ctx, d.Group, d.Gallery, d.Name, name, nil))
	}
	return v
}

// expand asks for a part of a version that a plain request need not return.
func expand(part armcompute.ReplicationStatusTypes) *armcompute.GalleryImageVersionsClientGetOptions {
	return &armcompute.GalleryImageVersionsClientGetOptions{Expand: &part}
}

// Update reads the version, and saves the tags and the publishing profile if edit reports that it has changed them.
func (v *Version) Update(ctx context.Context, edit func(*ImageVersion) (changed bool, err error)) error {
	var sent bool
	return v.Modify(ctx, "update "+v.What, func(s *client.State) (client.Begin, error) {
		if s == nil {
			return nil, fmt.Errorf("%s has been deleted", v.What)
		}
		changed, err := edit(&v.Seen)
		// An update that has failed shows its values all the same.
		if err != nil || !changed && (!sent || s.Succeeded()) {
			return nil, err
		}
		sent = true
		return func(ctx context.Context) (client.Operation, error) {
			return client.Started(v.Versions.BeginUpdate(ctx, v.Parent.Group, v.Parent.Gallery, v.Parent.Name, v.Name, updateOf(&v.Seen), nil))
		}, nil
	})
}

// updateOf repeats all that an update may replace.
func updateOf(v *ImageVersion) armcompute.GalleryImageVersionUpdate {
	profile := *Publishing(v)
	profile.PublishedDate = nil
	// Azure rejects a date in the past, and keeps one that is left out.
	if time.Now().After(value(profile.EndOfLifeDate)) {
		profile.EndOfLifeDate = nil
	}
	// The storage profile is required, and empty because the source is gone.
	properties := &armcompute.GalleryImageVersionProperties{StorageProfile: &StorageProfile{}, PublishingProfile: &profile}
	if safety := v.Properties.SafetyProfile; safety != nil {
		properties.SafetyProfile = &armcompute.GalleryImageVersionSafetyProfile{
			AllowDeletionOfReplicatedLocations: safety.AllowDeletionOfReplicatedLocations,
			BlockDeletionBeforeEndOfLife:       safety.BlockDeletionBeforeEndOfLife,
		}
	}
	// If the tags are full, publish.StateTag takes the place of the run's, which a finished version does not need.
	tags := maps.Clone(v.Tags)
	if len(tags) > client.MaxTags {
		maps.DeleteFunc(tags, func(key string, _ *string) bool { return strings.EqualFold(key, job.RunTag) })
	}
	return armcompute.GalleryImageVersionUpdate{Tags: tags, Properties: properties}
}

// Publishing returns a version's publishing profile, and gives it one if it has none.
func Publishing(v *ImageVersion) *armcompute.GalleryImageVersionPublishingProfile {
	if v.Properties == nil {
		v.Properties = &armcompute.GalleryImageVersionProperties{}
	}
	if v.Properties.PublishingProfile == nil {
		v.Properties.PublishingProfile = &armcompute.GalleryImageVersionPublishingProfile{}
	}
	return v.Properties.PublishingProfile
}

func VersionState(v *ImageVersion) *client.State {
	s := &client.State{Tags: v.Tags, Provisioning: string(value(value(v.Properties).ProvisioningState))}
	if s.Succeeded() {
		s.InUse = "it is complete, and another run may have returned it"
	}
	return s
}

func ParseVersion(version string) []int {
	n := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2])
	return n
}

// IsOurs reports whether nodebake has published a version.
func IsOurs(v *ImageVersion) bool { return client.Tag(v.Tags, publish.DigestTag) != "" }

// RegionsOf returns a version's regions, its home region first.
func RegionsOf(v *ImageVersion) []string {
	regions := []string{client.RegionName(value(v.Location))}
	for _, target := range Publishing(v).TargetRegions {
		if name := client.RegionName(value(target.Name)); name != regions[0] {
			regions = append(regions, name)
		}
	}
	return regions
}

// ReadyRegions returns where a version starts machines. One that has failed must have been read with its replication status.
func ReadyRegions(v *ImageVersion) (regions []string) {
	switch s := VersionState(v); {
	case s.Creating() || s.Deleting():
		return nil
	case !s.Failed():
		return RegionsOf(v)
	}
	for _, replica := range value(v.Properties.ReplicationStatus).Summary {
		if value(replica.State) == armcompute.ReplicationStateCompleted {
			regions = append(regions, client.RegionName(value(replica.Region)))
		}
	}
	return regions
}

// UnreadyRegions returns where a version should start machines, and does not.
func UnreadyRegions(v *ImageVersion) []string {
	ready := ReadyRegions(v)
	return slices.DeleteFunc(RegionsOf(v), func(region string) bool { return slices.Contains(ready, region) })
}

// HasFailedUpdate reports whether all of a version's replicas work, but the settings that it shows may not be in force.
func HasFailedUpdate(v *ImageVersion) bool {
	return VersionState(v).Failed() && len(UnreadyRegions(v)) == 0
}

// IsIncludedIn reports whether a version's settings let it be the latest in a region. A region's own setting wins.
func IsIncludedIn(v *ImageVersion, region string) bool {
	for _, target := range Publishing(v).TargetRegions {
		if client.RegionName(value(target.Name)) == region && target.ExcludeFromLatest != nil {
			return !*target.ExcludeFromLatest
		}
	}
	return !value(Publishing(v).ExcludeFromLatest)
}

// IsExcluded reports whether a version is excluded from latest in all its regions.
func IsExcluded(v *ImageVersion) bool {
	return !slices.ContainsFunc(RegionsOf(v), func(region string) bool { return IsIncludedIn(v, region) })
}

// SetExcluded includes or excludes a version in all its regions.
func SetExcluded(v *ImageVersion, excluded bool) (changed bool) {
	profile := Publishing(v)
	changed = value(profile.ExcludeFromLatest) != excluded
	profile.ExcludeFromLatest = &excluded
	for _, target := range profile.TargetRegions {
		if target.ExcludeFromLatest != nil && *target.ExcludeFromLatest != excluded {
			target.ExcludeFromLatest, changed = &excluded, true
		}
	}
	return changed
}

// SetState sets publish.StateTag.
func SetState(v *ImageVersion, s publish.State) (changed bool) {
	var keys []string
	v.Tags, keys = MergeTags(v.Tags, map[string]string{publish.StateTag: string(s)})
	return keys != nil
}

// IsWithheld reports whether a version has the tag of a candidate or of a deprecated one.
func IsWithheld(v *ImageVersion) bool {
	s := publish.State(client.Tag(v.Tags, publish.StateTag))
	return s == publish.Candidate || s == publish.Deprecated
}

// StateOf is the state of a version that is ready and is not the latest. The tag counts only while the version is excluded.
func StateOf(v *ImageVersion) publish.State {
	if IsWithheld(v) && IsExcluded(v) {
		return publish.State(client.Tag(v.Tags, publish.StateTag))
	}
	return publish.Available
}

// MergeTags returns have with the values of want, and the keys that this changed.
func MergeTags(have map[string]*string, want map[string]string) (merged map[string]*string, changed []string) {
	merged = maps.Clone(have)
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if old, ok := merged[key]; ok && value(old) == want[key] {
			continue
		}
		maps.DeleteFunc(merged, func(other string, _ *string) bool { return strings.EqualFold(other, key) })
		merged[key] = new(want[key])
		changed = append(changed, key)
	}
	return merged, changed
}

// SizeGiB is 0 until Azure has read the version's source.
func SizeGiB(v *ImageVersion) int {
	return int(value(value(value(value(v.Properties).StorageProfile).OSDiskImage).SizeInGB))
}
