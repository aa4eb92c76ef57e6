package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// The features of an image definition.
const (
	controllersFeature = "DiskControllerTypes"
	acceleratedFeature = "IsAcceleratedNetworkSupported"
	securityFeature    = "SecurityType"
)

// ensureGallery creates the gallery unless it exists. It stays if the run fails: it costs nothing,
// and another run may be using it. softDelete says whether it keeps deleted versions.
func ensureGallery(ctx context.Context, d gallery.Definition) (softDelete bool, err error) {
	var seen armcompute.GalleryProperties
	_, err = ensureHealthy(ctx, &client.Resource{
		Client: d.Client, What: "the gallery " + d.GalleryID(),
		Get: func(ctx context.Context) (*client.State, error) {
			got, err := d.Galleries.Get(ctx, d.ResourceGroup, d.Gallery, nil)
			seen = value(got.Properties)
			return &client.State{Tags: got.Tags, Provisioning: string(value(seen.ProvisioningState))}, err
		},
		BeginPut: func(ctx context.Context, _ bool) (client.Operation, error) {
			body := armcompute.Gallery{Location: &d.Location, Tags: d.CreateTags(d.Tags)}
			return client.Started(d.Galleries.BeginCreateOrUpdate(ctx, d.ResourceGroup, d.Gallery, body, nil))
		},
	})
	return value(value(seen.SoftDeletePolicy).IsSoftDeleteEnabled), err
}

// ensureDefinition does the same for the definition. acceptsDisks says whether a version's source may be a managed disk.
func ensureDefinition(ctx context.Context, d gallery.Definition, image *job.Image) (acceptsDisks bool, err error) {
	want := properties(d, image)
	var seen armcompute.GalleryImageProperties
	r := &client.Resource{Client: d.Client, What: "the image definition " + d.DefinitionID()}
	r.Get = func(ctx context.Context) (*client.State, error) {
		got, err := d.Definitions.Get(ctx, d.ResourceGroup, d.Gallery, d.Name, nil)
		seen = value(got.Properties)
		return &client.State{Tags: got.Tags, Provisioning: string(value(seen.ProvisioningState))}, err
	}
	r.Check = func(*client.State) error {
		if reasons := incompatibilities(seen, image); reasons != nil {
			return fmt.Errorf("%s does not fit this image: %s; choose another name", r.What, strings.Join(reasons, ", "))
		}
		return nil
	}
	r.BeginPut = func(ctx context.Context, _ bool) (client.Operation, error) {
		body := armcompute.GalleryImage{Location: &d.Location, Tags: d.CreateTags(d.Tags), Properties: &want}
		return client.Started(d.Definitions.BeginCreateOrUpdate(ctx, d.ResourceGroup, d.Gallery, d.Name, body, nil))
	}
	existed, err := ensureHealthy(ctx, r)
	if err != nil {
		return false, err
	}
	if !existed {
		return acceptsManagedDisks(want), nil
	}
	if !strings.Contains(feature(seen, controllersFeature), "nvme") {
		d.Log.Warn("the image definition does not allow NVMe, which newer machine types need", "definition", d.Name)
	}
	if feature(seen, acceleratedFeature) != "true" {
		d.Log.Warn("the image definition does not declare accelerated networking", "definition", d.Name)
	}
	return acceptsManagedDisks(seen), nil
}

func ensureHealthy(ctx context.Context, r *client.Resource) (existed bool, err error) {
	existing, err := r.Ensure(ctx)
	if existing != nil && existing.Failed() {
		return true, fmt.Errorf("%s is in the state %s: repair or delete it", r.What, existing.Provisioning)
	}
	return existing != nil, err
}

// properties are those of a new definition.
func properties(d gallery.Definition, image *job.Image) armcompute.GalleryImageProperties {
	// No two definitions in a gallery may have the same identifier, and an offer is shorter than a name.
	offer := d.Name
	if len(offer) > 64 {
		offer = fmt.Sprintf("%x", sha256.Sum256([]byte(offer)))
	}
	features := []*armcompute.GalleryImageFeature{
		{Name: new(controllersFeature), Value: new("SCSI,NVMe")},
		{Name: new(acceleratedFeature), Value: new("True")},
	}
	if image.Certificate != nil {
		features = append(features, &armcompute.GalleryImageFeature{Name: new(securityFeature), Value: new(trustedLaunchSupported)})
	}
	return armcompute.GalleryImageProperties{
		Identifier:       &armcompute.GalleryImageIdentifier{Publisher: new("nodebake"), Offer: &offer, SKU: &image.Arch.Name},
		OSType:           new(armcompute.OperatingSystemTypesLinux),
		OSState:          new(armcompute.OperatingSystemStateTypesGeneralized),
		HyperVGeneration: new(armcompute.HyperVGenerationV2),
		Architecture:     new(armcompute.Architecture(image.Arch.Azure)),
		Features:         features,
	}
}

// incompatibilities lists why machines would not boot an image under a definition.
func incompatibilities(d armcompute.GalleryImageProperties, image *job.Image) (reasons []string) {
	compare := func(what, got, want string) {
		if !strings.EqualFold(got, want) {
			reasons = append(reasons, fmt.Sprintf("its %s is %s and not %s", what, got, want))
		}
	}
	compare("OS", string(value(d.OSType)), "Linux")
	compare("OS state", string(value(d.OSState)), "Generalized")
	compare("generation", string(cmp.Or(value(d.HyperVGeneration), armcompute.HyperVGenerationV1)), "V2")
	compare("architecture", string(cmp.Or(value(d.Architecture), armcompute.ArchitectureX64)), image.Arch.Azure)
	security := feature(d, securityFeature)
	acceptsKeys := strings.EqualFold(security, trustedLaunchSupported) || strings.EqualFold(security, bothSupported)
	switch {
	case image.Certificate != nil && !acceptsKeys:
		reasons = append(reasons, fmt.Sprintf("its security type is %s, and only %s can take a signed image's certificate",
			cmp.Or(security, "not set"), trustedLaunchSupported))
	case security == "trustedlaunch" || security == "confidentialvm":
		reasons = append(reasons, "it requires the security type "+security)
	}
	return reasons
}

// acceptsManagedDisks reports whether a definition's security type allows a managed disk as a version's source.
func acceptsManagedDisks(d armcompute.GalleryImageProperties) bool {
	return !strings.HasSuffix(feature(d, securityFeature), "supported")
}

// feature returns the value of a definition's feature in lower case.
func feature(d armcompute.GalleryImageProperties, name string) string {
	for _, f := range d.Features {
		if strings.EqualFold(value(f.Name), name) {
			return strings.ToLower(value(f.Value))
		}
	}
	return ""
}
