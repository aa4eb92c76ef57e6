package family

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
)

// unknownVersion stands for the version of a machine that was started from latest, and does not say what that was.
const unknownVersion = "?"

// imagePattern splits an image's ID into the definition's and, unless it is latest, the version.
var imagePattern = regexp.MustCompile(`(?i)^(.*galleries/[^/]+/images/[^/]+)(?:/versions/(?:latest|([^/]+)))?/?$`)

// references maps the referenceKey of DEFINITION/versions/VERSION to what needs that version. DEFINITION is
// any of its IDs, and VERSION may be gallery.LatestVersion or unknownVersion.
type references map[string][]string

// referenceKey is the same for all spellings of an ID. A version is three numbers, so 2026.01.05 is 2026.1.5.
func referenceKey(id string) string {
	definition, version := path.Split(strings.ToLower(id))
	if strings.Contains(version, ".") {
		version = fmt.Sprint(gallery.ParseVersion(version))
	}
	return definition + version
}

func (u references) add(id, user string) {
	key := referenceKey(id)
	u[key] = append(u[key], user)
}

// addVersion records a version's own protection, and its need for the version that it is made from.
func (u references) addVersion(d gallery.Definition, v *gallery.ImageVersion) {
	name, profile := value(v.Name), gallery.Publishing(v)
	if end := value(profile.EndOfLifeDate); value(value(v.Properties.SafetyProfile).BlockDeletionBeforeEndOfLife) && time.Now().Before(end) {
		u.add(d.VersionID(name), "its block on deletion before "+end.UTC().Format(time.DateOnly))
	}
	if gallery.VersionState(v).Creating() || value(profile.ReplicationMode) == armcompute.ReplicationModeShallow {
		u.add(value(value(value(v.Properties.StorageProfile).Source).ID), "the version "+d.Name+"/"+name)
	}
}

// addReference records the use of an image. floating is the version that counts if the reference is to a definition.
func (u references) addReference(image *armcompute.ImageReference, floating, user string) {
	r := value(image)
	for _, id := range []*string{r.ID, r.SharedGalleryImageID, r.CommunityGalleryImageID} {
		parts := imagePattern.FindStringSubmatch(value(id))
		if parts == nil {
			continue
		}
		definition, named := parts[1], parts[2]
		u.add(definition+"/versions/"+cmp.Or(named, value(r.ExactVersion), floating), user)
	}
}

// of returns what needs an image, given all the IDs of its gallery.
func (u references) of(image publish.Image, galleryIDs []string) (users []string) {
	versions := []string{image.Version, unknownVersion}
	if image.State == publish.Promoted {
		versions = append(versions, gallery.LatestVersion)
	}
	for _, gallery := range galleryIDs {
		for _, version := range versions {
			users = append(users, u[referenceKey(gallery+"/images/"+image.Family+"/versions/"+version)]...)
		}
	}
	slices.Sort(users)
	return slices.Compact(users)
}

// addUsage fills in UsedBy and SharedWith. uses has what the gallery's versions need of each other.
func (s *store) addUsage(ctx context.Context, images []publish.Image, uses references) error {
	galleryIDs, sharedWith, err := s.readSharing(ctx)
	if err != nil {
		return err
	}
	searched := map[string]bool{}
	for _, subscription := range append([]string{s.Subscription}, s.usedIn...) {
		if searched[strings.ToLower(subscription)] {
			continue
		}
		searched[strings.ToLower(subscription)] = true
		if err := search(ctx, s.Client, subscription, uses); err != nil {
			return err
		}
	}
	for i, image := range images {
		images[i].UsedBy, images[i].SharedWith = uses.of(image, galleryIDs), sharedWith
	}
	return nil
}

// search records the images of a subscription's machines and scale sets.
func search(ctx context.Context, c *client.Client, subscription string, uses references) error {
	err := requireAccess(ctx, c, subscription, "Microsoft.Compute/virtualMachines/read",
		"Microsoft.Compute/virtualMachineScaleSets/read", "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read")
	if err != nil {
		return err
	}
	if err := searchScaleSets(ctx, c, subscription, uses); err != nil {
		return err
	}
	machines, err := armcompute.NewVirtualMachinesClient(subscription, c.Credential, c.ARMOptions(client.MachineAPI))
	if err != nil {
		return err
	}
	pages, err := client.List(ctx, c, "list the machines in "+subscription, func() *runtime.Pager[armcompute.VirtualMachinesClientListAllResponse] {
		return machines.NewListAllPager(nil)
	})
	for _, page := range pages {
		for _, m := range page.Value {
			uses.addReference(value(value(m.Properties).StorageProfile).ImageReference, unknownVersion, "the machine "+shortName(c, value(m.ID)))
		}
	}
	return err
}

func searchScaleSets(ctx context.Context, c *client.Client, subscription string, uses references) error {
	sets, setsErr := armcompute.NewVirtualMachineScaleSetsClient(subscription, c.Credential, c.ARMOptions(client.MachineAPI))
	instances, instancesErr := armcompute.NewVirtualMachineScaleSetVMsClient(subscription, c.Credential, c.ARMOptions(client.MachineAPI))
	if err := errors.Join(setsErr, instancesErr); err != nil {
		return err
	}
	type page = armcompute.VirtualMachineScaleSetsClientListAllResponse
	pages, err := client.List(ctx, c, "list the scale sets in "+subscription, func() *runtime.Pager[page] { return sets.NewListAllPager(nil) })
	if err != nil {
		return err
	}
	for _, page := range pages {
		for _, set := range page.Value {
			properties, user := value(set.Properties), "the scale set "+shortName(c, value(set.ID))
			uses.addReference(value(value(properties.VirtualMachineProfile).StorageProfile).ImageReference, gallery.LatestVersion, user)
			// The instances of a flexible set are ordinary machines.
			if value(properties.OrchestrationMode) == armcompute.OrchestrationModeFlexible {
				continue
			}
			if err := searchInstances(ctx, c, instances, value(set.ID), uses); err != nil {
				return err
			}
		}
	}
	return nil
}

func searchInstances(
	ctx context.Context, c *client.Client, instances *armcompute.VirtualMachineScaleSetVMsClient, setID string, uses references,
) error {
	set, err := arm.ParseResourceID(setID)
	if err != nil {
		return err
	}
	type page = armcompute.VirtualMachineScaleSetVMsClientListResponse
	pages, err := client.List(ctx, c, "list the instances of "+setID, func() *runtime.Pager[page] {
		return instances.NewListPager(set.ResourceGroupName, set.Name, nil)
	})
	user := "instances of the scale set " + shortName(c, setID)
	for _, page := range pages {
		for _, instance := range page.Value {
			uses.addReference(value(value(instance.Properties).StorageProfile).ImageReference, unknownVersion, user)
		}
	}
	// The set may have been deleted since it was listed.
	return client.IgnoreNotFound(err)
}

// shortName is GROUP/NAME, with the subscription in front if that is not the account's.
func shortName(c *client.Client, id string) string {
	parsed, err := arm.ParseResourceID(id)
	if err != nil {
		return id
	}
	name := strings.ToLower(parsed.ResourceGroupName) + "/" + parsed.Name
	if !strings.EqualFold(parsed.SubscriptionID, c.Subscription) {
		name = parsed.SubscriptionID + "/" + name
	}
	return name
}
