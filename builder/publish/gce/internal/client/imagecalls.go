package client

import (
	"context"
	"strconv"

	"google.golang.org/api/compute/v1"
)

// The requests here name an image by its ID, since another image may have its name by the time that they arrive.

func IDOf(i *compute.Image) string { return strconv.FormatUint(i.Id, 10) }

// ListImages returns the project's images that pass a filter, which may be "".
func (c *Client) ListImages(ctx context.Context, action, filter string) (images []*compute.Image, err error) {
	list := c.Compute.Images.List(c.Project)
	if filter != "" {
		list.Filter(filter)
	}
	err = c.EachPage(ctx, action, func(ctx context.Context, token string) (string, error) {
		page, err := list.PageToken(token).Context(ctx).Do()
		if err != nil {
			return "", err
		}
		images = append(images, page.Items...)
		return page.NextPageToken, nil
	})
	return images, err
}

func (c *Client) SetFamily(i *compute.Image, family string) Sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return c.Compute.Images.Patch(c.Project, IDOf(i), &compute.Image{Family: family}).RequestId(requestID).Context(ctx).Do()
	}
}

// SetImageLabels takes no request ID. A repeat of one that took effect fails on the fingerprint, as if a parallel run had come first.
func (c *Client) SetImageLabels(nameOrID string, labels map[string]string, fingerprint string) Sender {
	return func(ctx context.Context, _ string) (*compute.Operation, error) {
		request := &compute.GlobalSetLabelsRequest{Labels: labels, LabelFingerprint: fingerprint}
		return c.Compute.Images.SetLabels(c.Project, nameOrID, request).Context(ctx).Do()
	}
}

func (c *Client) DeleteImage(id string) Sender {
	return func(ctx context.Context, requestID string) (*compute.Operation, error) {
		return c.Compute.Images.Delete(c.Project, id).RequestId(requestID).Context(ctx).Do()
	}
}
