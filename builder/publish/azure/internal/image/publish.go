// Package image publishes a disk as a gallery image version: it stages the upload, and creates the gallery, the definition and the version.
package image

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Spec is the version to publish, in the client's resource group. Its settings have been validated.
type Spec struct {
	Gallery, Definition string
	// Version is empty if the number is to be chosen.
	Version   string
	Candidate bool
	// Regions starts with the client's. Replicas is 0 for the default.
	Regions       []string
	Replicas      int
	ZoneRedundant bool
	// StorageAccount, an ID, and ContainerURL say where to stage a page blob. Without a storage account, a managed disk is used.
	StorageAccount, ContainerURL string
}

// Publish creates or completes the version. padded is the image's disk, enlarged to its root size.
func Publish(ctx context.Context, c *client.Client, image *job.Image, padded format.Disk, o Spec) (*publish.Result, error) {
	d := gallery.Definition{Client: c, Group: c.ResourceGroup, Gallery: o.Gallery, Name: o.Definition}

	// The first request comes before the digest, so that wrong credentials fail at once.
	versions, err := d.ListVersions(ctx)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if image.Digest, err = c.Digest(ctx, image.Disk); err != nil {
		return nil, err
	}
	versionName := o.Version
	if versionName == "" {
		if versionName, err = chooseVersion(versions, image); err != nil {
			return nil, err
		}
	}
	softDelete, err := ensureGallery(ctx, d)
	if err != nil {
		return nil, err
	}
	acceptsDisks, err := ensureDefinition(ctx, d, image)
	if err != nil {
		return nil, err
	}
	stager, err := newStager(c, image, padded, o, acceptsDisks)
	if err != nil {
		return nil, err
	}
	stager.removeStale(ctx)
	want := versionSpec{
		Definition: d, image: image, tags: c.ImageTags(image.Digest, o.Version),
		fixedName: o.Version != "", candidate: o.Candidate, softDelete: softDelete,
		replication: replication{regions: o.Regions, replicas: int32(o.Replicas), zoneRedundant: o.ZoneRedundant},
	}
	v, err := want.ensure(ctx, versionName, stager)
	if err != nil {
		return nil, err
	}

	result := c.NewResult(client.CloudName, d.Name, image)
	result.ID, result.Existed, result.Uploaded = v.id, v.existed, stager.uploaded
	result.Candidate = v.candidate
	result.RootSizeGiB = cmp.Or(v.sizeGiB, result.RootSizeGiB)
	for _, region := range v.regions {
		result.Regions = append(result.Regions, publish.Region{Name: region, ID: v.id})
	}
	return result, nil
}
