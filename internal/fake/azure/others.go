package azure

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

// Put creates a resource as someone else would.
func (c *Cloud) Put(id, body string) {
	c.t.Helper()
	c.asOther(http.MethodPut, id, body, c.put)
	c.Settle()
}

// Begin is Put, except that the operation runs until Settle.
func (c *Cloud) Begin(id, body string) {
	c.t.Helper()
	c.asOther(http.MethodPut, id, body, func(call *call) *apiError { return c.hold(id, c.put(call)) })
}

// BeginDelete starts a deletion, which runs until Settle.
func (c *Cloud) BeginDelete(id string) {
	c.t.Helper()
	c.asOther(http.MethodDelete, id, "", func(call *call) *apiError { return c.hold(id, c.delete(call, c.find(id))) })
}

// Patch updates a machine or an image version as someone else would.
func (c *Cloud) Patch(id, body string) {
	c.t.Helper()
	patch := c.patchVersion
	if kindOf(id) == machineKind {
		patch = c.patchMachine
	}
	c.asOther(http.MethodPatch, id, body, func(call *call) *apiError { return patch(call, c.find(id)) })
	c.Settle()
}

// Settle ends every operation.
func (c *Cloud) Settle() {
	c.configure(func() {
		for _, o := range c.operations {
			o.held = false
		}
		c.advance(operationTicks)
		for _, r := range c.resources {
			r.unseen = false
		}
	})
}

func (c *Cloud) hold(id string, apiErr *apiError) *apiError {
	if apiErr == nil {
		c.find(id).pending.held = true
	}
	return apiErr
}

func (c *Cloud) asOther(method, id, body string, serve func(*call) *apiError) {
	c.t.Helper()
	c.configure(func() {
		request := httptest.NewRequest(method, id, nil)
		if apiErr := serve(&call{w: httptest.NewRecorder(), r: request, body: []byte(body), id: id, kind: kindOf(id)}); apiErr != nil {
			c.t.Fatalf("fakeazure: %s %s: %s: %s", method, id, apiErr.Code, apiErr.Message)
		}
	})
}

// Add stores a resource with no checks, such as a scale set, in any resource group of either subscription. It can be read and deleted.
func (c *Cloud) Add(id, properties string) {
	c.configure(func() {
		c.resources[strings.ToLower(id)] = &resource{
			envelope: envelope{ID: id, Name: path.Base(id), Location: Location}, body: json.RawMessage(properties), state: succeeded,
		}
	})
}

// AddVersion stores a finished image version of 1 GiB that has no data, which is quicker than an upload.
func (c *Cloud) AddVersion(id, body string) {
	c.t.Helper()
	c.asOther(http.MethodPut, id, body, func(call *call) *apiError {
		v := &version{file: os.DevNull}
		e, apiErr := decode(call, &v.GalleryImageVersionProperties)
		if apiErr = cmp.Or(apiErr, v.checkProfile(e.Location)); apiErr != nil {
			return apiErr
		}
		v.StorageProfile = cmp.Or(v.StorageProfile, &armcompute.GalleryImageVersionStorageProfile{})
		v.StorageProfile.OSDiskImage = cmp.Or(v.StorageProfile.OSDiskImage, &armcompute.GalleryOSDiskImage{})
		v.StorageProfile.OSDiskImage.SizeInGB, v.PublishingProfile.PublishedDate = new(int32(1)), new(time.Now())
		v.replicate()
		c.resources[strings.ToLower(id)] = &resource{envelope: e, body: v, state: succeeded}
		return nil
	})
}

// DeleteAddressWithMachine sets the deleteOption of PublicAddress to Delete.
func (c *Cloud) DeleteAddressWithMachine() {
	c.configure(func() {
		_, properties := lookup[map[string]string](c, Prefix+addressKind+"/"+PublicAddress)
		properties["deleteOption"] = "Delete"
	})
}

// AssignRoleOnGroup takes away the caller's access to all but Group.
func (c *Cloud) AssignRoleOnGroup() { c.configure(func() { c.groupOnly = true }) }
