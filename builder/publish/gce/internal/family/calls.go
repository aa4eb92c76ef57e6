package family

import (
	"context"
	"path"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
)

// findImage returns nil if the image does not exist.
func findImage(ctx context.Context, c *client.Client, i *compute.Image) (*compute.Image, error) {
	return client.Find(ctx, c, "look for the image "+i.Name, func(ctx context.Context) (*compute.Image, error) {
		return c.Compute.Images.Get(c.Project, client.IDOf(i)).Context(ctx).Do()
	})
}

func setDeprecation(c *client.Client, i *compute.Image, status *compute.DeprecationStatus) client.Sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return c.Compute.Images.Deprecate(c.Project, client.IDOf(i), status).RequestId(requestID).Context(ctx).Do()
	}
}

// deprecate leaves the image usable by its name. replacement may be nil.
func deprecate(c *client.Client, i, replacement *compute.Image) client.Sender {
	status := &compute.DeprecationStatus{State: "DEPRECATED"}
	if replacement != nil {
		status.Replacement = replacement.SelfLink
	}
	return setDeprecation(c, i, status)
}

// awaitImageChanges waits for the running operations that change or delete one of the project's images. A killed
// run may have left one, which would take effect after this run has read the images. Imports are not waited for.
func awaitImageChanges(ctx context.Context, c *client.Client) error {
	var running []*compute.Operation
	list := c.Compute.GlobalOperations.List(c.Project).Filter(`status != "DONE"`)
	err := c.EachPage(ctx, "list the running operations", func(ctx context.Context, token string) (string, error) {
		page, err := list.PageToken(token).Context(ctx).Do()
		if err != nil {
			return "", err
		}
		running = append(running, page.Items...)
		return page.NextPageToken, nil
	})
	if err != nil {
		return err
	}
	running = slices.DeleteFunc(running, func(op *compute.Operation) bool {
		return op.OperationType == "insert" || !strings.Contains(op.TargetLink, "/global/images/")
	})
	for _, op := range running {
		action := "finish changing the image " + path.Base(op.TargetLink)
		c.Log.Info("waiting for GCE to " + action)
		if err := c.Await(ctx, action, op); err != nil {
			return err
		}
	}
	return nil
}
