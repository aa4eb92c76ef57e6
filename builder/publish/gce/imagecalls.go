package gce

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
)

// The requests here name an image by its ID, since another image may have its name by the time that they arrive.

func idOf(i *compute.Image) string { return strconv.FormatUint(i.Id, 10) }

// findImage returns nil if the image does not exist.
func (c *client) findImage(ctx context.Context, i *compute.Image) (*compute.Image, error) {
	return find(ctx, c, "look for the image "+i.Name, func(ctx context.Context) (*compute.Image, error) {
		return c.compute.Images.Get(c.project, idOf(i)).Context(ctx).Do()
	})
}

// listImages returns the project's images that pass a filter, which may be "".
func (c *client) listImages(ctx context.Context, action, filter string) (images []*compute.Image, err error) {
	list := c.compute.Images.List(c.project)
	if filter != "" {
		list.Filter(filter)
	}
	err = c.eachPage(ctx, action, func(ctx context.Context, token string) (string, error) {
		page, err := list.PageToken(token).Context(ctx).Do()
		if err != nil {
			return "", err
		}
		images = append(images, page.Items...)
		return page.NextPageToken, nil
	})
	return images, err
}

func (c *client) setFamily(i *compute.Image, family string) sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return c.compute.Images.Patch(c.project, idOf(i), &compute.Image{Family: family}).RequestId(requestID).Context(ctx).Do()
	}
}

func (c *client) setDeprecation(i *compute.Image, status *compute.DeprecationStatus) sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return c.compute.Images.Deprecate(c.project, idOf(i), status).RequestId(requestID).Context(ctx).Do()
	}
}

// deprecate leaves the image usable by its name. replacement may be nil.
func (c *client) deprecate(i, replacement *compute.Image) sender {
	status := &compute.DeprecationStatus{State: "DEPRECATED"}
	if replacement != nil {
		status.Replacement = replacement.SelfLink
	}
	return c.setDeprecation(i, status)
}

// setImageLabels takes no request ID. A repeat of one that took effect fails on the fingerprint, as if a parallel run had come first.
func (c *client) setImageLabels(nameOrID string, labels map[string]string, fingerprint string) sender {
	return func(ctx context.Context, _ string) (*compute.Operation, error) {
		request := &compute.GlobalSetLabelsRequest{Labels: labels, LabelFingerprint: fingerprint}
		return c.compute.Images.SetLabels(c.project, nameOrID, request).Context(ctx).Do()
	}
}

func (c *client) deleteImage(id string) sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return c.compute.Images.Delete(c.project, id).RequestId(requestID).Context(ctx).Do()
	}
}

// awaitImageChanges waits for the running operations that change or delete one of the project's images. A killed
// run may have left one, which would take effect after this run has read the images. Imports are not waited for.
func (c *client) awaitImageChanges(ctx context.Context) error {
	var running []*compute.Operation
	list := c.compute.GlobalOperations.List(c.project).Filter(`status != "DONE"`)
	err := c.eachPage(ctx, "list the running operations", func(ctx context.Context, token string) (string, error) {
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
		if err := c.resume(ctx, &change{action: action, op: op}); err != nil {
			return err
		}
	}
	return nil
}
