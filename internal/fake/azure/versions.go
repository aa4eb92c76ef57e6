package azure

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

const (
	maxReplicas = 100
	// regionWithoutZones has no zone-redundant storage.
	regionWithoutZones = "West US"
)

func (v *version) targets() []*armcompute.TargetRegion {
	return value(v.PublishingProfile).TargetRegions
}

// targetIn returns a profile's settings for a region, or nil.
func targetIn(profile *armcompute.GalleryImageVersionPublishingProfile, region string) *armcompute.TargetRegion {
	for _, target := range value(profile).TargetRegions {
		if *target.Name == regions[region] {
			return target
		}
	}
	return nil
}

func (v *version) isIn(region string) bool { return targetIn(v.PublishingProfile, region) != nil }

// checkProfile checks the publishing profile of a request, and fills in its defaults.
func (v *version) checkProfile(home string) *apiError {
	profile := cmp.Or(v.PublishingProfile, &armcompute.GalleryImageVersionPublishingProfile{})
	profile.ExcludeFromLatest = cmp.Or(profile.ExcludeFromLatest, new(false))
	profile.ReplicaCount = cmp.Or(profile.ReplicaCount, new(int32(1)))
	profile.StorageAccountType = cmp.Or(profile.StorageAccountType, new(armcompute.StorageAccountTypeStandardLRS))
	if profile.EndOfLifeDate != nil && !profile.EndOfLifeDate.After(time.Now()) {
		return invalid("EndOfLifeDate must be set to a future date.")
	}
	seen, replicas := map[string]bool{}, int32(0)
	for _, target := range v.targets() {
		name := regions[strings.ToLower(strings.ReplaceAll(value(target.Name), " ", ""))]
		if name == "" || seen[name] {
			return invalid("The target region '%s' is not valid, or is given twice.", value(target.Name))
		}
		target.Name, seen[name] = &name, true
		target.RegionalReplicaCount = cmp.Or(target.RegionalReplicaCount, profile.ReplicaCount)
		target.StorageAccountType = cmp.Or(target.StorageAccountType, profile.StorageAccountType)
		replicas += *target.RegionalReplicaCount
		if *target.RegionalReplicaCount < 1 || replicas > maxReplicas {
			return invalid("The replica count is not valid: an image version has from 1 to %d replicas.", maxReplicas)
		}
		if storage := *target.StorageAccountType; !slices.Contains(armcompute.PossibleStorageAccountTypeValues(), storage) ||
			storage == armcompute.StorageAccountTypeStandardZRS && name == regionWithoutZones {
			return invalid("The storage account type %s is not supported in %s.", storage, name)
		}
	}
	if !v.isIn(home) {
		return invalid("Gallery image version publishing profile regions must contain the location of image version '%s'.", home)
	}
	return nil
}

func (v *version) replicate() {
	v.served, v.ReplicationStatus = v.PublishingProfile, &armcompute.ReplicationStatus{}
	for _, target := range v.targets() {
		v.ReplicationStatus.Summary = append(v.ReplicationStatus.Summary,
			&armcompute.RegionalReplicationStatus{Region: target.Name, State: new(armcompute.ReplicationStateCompleted)})
	}
}

// patchVersion replaces the tags, the safety profile and the publishing profile, whose dates cannot be removed.
func (c *Cloud) patchVersion(call *call, r *resource) *apiError {
	v, change := r.body.(*version), &version{}
	e, apiErr := decode(call, &change.GalleryImageVersionProperties)
	if apiErr = cmp.Or(apiErr, change.checkProfile(r.Location)); apiErr != nil {
		return apiErr
	}
	if change.StorageProfile == nil || change.StorageProfile.OSDiskImage != nil || change.StorageProfile.Source != nil || v.file == "" {
		return invalid("The storage profile is required, and its source was not found.")
	}
	if change.SecurityProfile != nil {
		return newError(http.StatusConflict, "PropertyChangeNotAllowed", "Changing property 'securityProfile' is not allowed.")
	}
	for name := range regions {
		switch old, updated := targetIn(v.PublishingProfile, name), targetIn(change.PublishingProfile, name); {
		case old == nil:
		case updated == nil:
			return newError(http.StatusConflict, "OperationNotAllowed", "Removing the replica in %s needs allowDeletionOfReplicatedLocations.", name)
		case *old.StorageAccountType != *updated.StorageAccountType:
			return newError(http.StatusConflict, "PropertyChangeNotAllowed", "Changing property 'storageAccountType' is not allowed.")
		}
	}
	profile := change.PublishingProfile
	profile.PublishedDate, profile.EndOfLifeDate = v.PublishingProfile.PublishedDate, cmp.Or(profile.EndOfLifeDate, v.PublishingProfile.EndOfLifeDate)
	r.Tags, r.state, v.PublishingProfile, v.SafetyProfile = e.Tags, "Updating", profile, change.SafetyProfile
	c.write(call, r, http.StatusOK, v.replicate)
	return nil
}

func (v *version) mayDelete() *apiError {
	if value(value(v.SafetyProfile).BlockDeletionBeforeEndOfLife) && time.Now().Before(value(v.PublishingProfile.EndOfLifeDate)) {
		return newError(http.StatusConflict, "DeleteGalleryImageVersionBlockedBeforeEndOfLife", "The end of life of the image version is still to come.")
	}
	return nil
}

// softDeleted is a version that its gallery keeps. A PUT with its number recovers it.
type softDeleted struct {
	ID      string `json:"resourceArmId"`
	version *resource
}

func softDeletedID(versionID string) string {
	definitionID := parentOf(versionID)
	return parentOf(definitionID) + "/softdeletedartifacttypes/Images/artifacts/" + path.Base(definitionID) + "/versions/" + path.Base(versionID)
}

// softDelete keeps a deleted version if its gallery says so.
func (c *Cloud) softDelete(r *resource) {
	_, gallery := lookup[*armcompute.GalleryProperties](c, parentOf(parentOf(r.ID)))
	if id := softDeletedID(r.ID); value(value(gallery.SoftDeletePolicy).IsSoftDeleteEnabled) {
		c.resources[strings.ToLower(id)] = &resource{envelope: envelope{ID: id, Name: r.Name, Location: r.Location}, body: softDeleted{r.ID, r}}
	}
}

// latest returns the name of the highest version that is in a region and is not excluded there, or "".
func (c *Cloud) latest(definitionID, region string) (name string) {
	var highest []int
	for _, r := range c.resources {
		v, ok := r.body.(*version)
		if !ok || !strings.EqualFold(parentOf(r.ID), definitionID) || r.state == "Deleting" {
			continue
		}
		target := targetIn(v.served, region)
		if target == nil || *cmp.Or(target.ExcludeFromLatest, v.served.ExcludeFromLatest) {
			continue
		}
		number := make([]int, 3)
		_, err := fmt.Sscanf(r.Name, "%d.%d.%d", &number[0], &number[1], &number[2])
		c.must(err)
		if slices.Compare(number, highest) > 0 {
			highest, name = number, r.Name
		}
	}
	return name
}

// view leaves out what a request has not asked to expand, and what is not known yet.
func view(r *resource, request *http.Request) *resource {
	short, expand := *r, request.URL.Query().Get("$expand")
	switch full := r.body.(type) {
	case *armcompute.GalleryProperties:
		if full.SharingProfile != nil && expand != "SharingProfile/Groups" {
			body, sharing := *full, *full.SharingProfile
			short.body, body.SharingProfile, sharing.Groups = &body, &sharing, nil
		}
	case *version:
		body := *full
		short.body = &body
		if expand != "ReplicationStatus" {
			body.ReplicationStatus = nil
		}
		if expand != "UefiSettings" {
			body.SecurityProfile = nil
		}
		if r.state == "Creating" { // the source has yet to be read
			storage, boot := *full.StorageProfile, *full.StorageProfile.OSDiskImage
			body.StorageProfile, storage.OSDiskImage, boot.SizeInGB = &storage, &boot, nil
		}
	}
	return &short
}
