package image

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// MaxReplicas applies to a version, in all its regions together.
const MaxReplicas = 100

// replication is where and how a run wants a version to be stored. It says nothing about the version's other regions.
type replication struct {
	regions []string
	// replicas is 0 for the default.
	replicas      int32
	zoneRedundant bool
}

// targets returns the settings of regions that are new to a version.
func (r replication) targets(regions []string) (targets []*armcompute.TargetRegion) {
	for _, name := range regions {
		target := &armcompute.TargetRegion{Name: &name}
		if r.replicas > 0 {
			target.RegionalReplicaCount = &r.replicas
		}
		if r.zoneRedundant {
			target.StorageAccountType = new(armcompute.StorageAccountTypeStandardZRS)
		}
		targets = append(targets, target)
	}
	return targets
}

// applyTo edits an existing version, and describes each change.
func (r replication) applyTo(v *gallery.ImageVersion) (changes []string, err error) {
	profile, have := gallery.Publishing(v), gallery.RegionsOf(v)
	replicasIn := func(target *armcompute.TargetRegion) int32 {
		return cmp.Or(value(target.RegionalReplicaCount), value(profile.ReplicaCount), 1)
	}
	for _, target := range profile.TargetRegions {
		region := client.RegionName(value(target.Name))
		if !slices.Contains(r.regions, region) {
			continue
		}
		storage := cmp.Or(value(target.StorageAccountType), value(profile.StorageAccountType))
		if r.zoneRedundant && storage != armcompute.StorageAccountTypeStandardZRS {
			return nil, validate.Errorf("ZoneRedundant",
				"the version %s is not zone-redundant in %s, and Azure cannot change that: give a new version", value(v.Name), region)
		}
		if old := replicasIn(target); r.replicas > 0 && r.replicas != old {
			target.RegionalReplicaCount = &r.replicas
			changes = append(changes, fmt.Sprintf("a replica count of %d instead of %d in %s", r.replicas, old, region))
		}
	}
	added := slices.DeleteFunc(slices.Clone(r.regions), func(region string) bool { return slices.Contains(have, region) })
	profile.TargetRegions = append(profile.TargetRegions, r.targets(added)...)
	for _, region := range added {
		changes = append(changes, "the region "+region)
	}
	var total int32
	for _, target := range profile.TargetRegions {
		total += replicasIn(target)
	}
	if r.replicas > 0 && total > MaxReplicas {
		return nil, validate.Errorf("Replicas", "the version %s would have %d replicas in all its regions, and Azure allows %d",
			value(v.Name), total, MaxReplicas)
	}
	return changes, nil
}
