package gce

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Deprecation has the state ACTIVE, DEPRECATED, OBSOLETE or DELETED.
type Deprecation struct {
	State       string `json:"state"`
	Replacement string `json:"replacement,omitempty"`
}

func (i *Image) isActive() bool { return i.Deprecated == nil || i.Deprecated.State == "ACTIVE" }

// changeImage is an operation that takes effect at its end, and until then keeps others off the image.
func changeImage(t *entry, change func(*Image)) func() *apiError {
	t.busy = true
	return func() *apiError {
		t.busy = false
		change(t.body.(*Image))
		return nil
	}
}

func (c *Cloud) patchImage(r *http.Request) (func() *apiError, *apiError) {
	var request struct{ Family string }
	_, t, p := c.lookUp(r, "images")
	p = cmp.Or(p, decode(r, &request), checkNamed(request.Family, nil))
	if p != nil {
		return nil, p
	}
	return changeImage(t, func(i *Image) { i.Family = request.Family }), nil
}

func (c *Cloud) deprecateImage(r *http.Request) (func() *apiError, *apiError) {
	status := &Deprecation{}
	link, t, p := c.lookUp(r, "images")
	if p = cmp.Or(p, decode(r, status)); p != nil {
		return nil, p
	}
	replacement := strings.TrimPrefix(status.Replacement, linkPrefix)
	switch {
	case t.Status != "READY":
		return nil, notReady(link)
	case *status == Deprecation{}:
		status = nil
	case !slices.Contains([]string{"ACTIVE", "DEPRECATED", "OBSOLETE", "DELETED"}, status.State):
		return nil, invalid("resource.state", status.State, "")
	case replacement != "" && (!strings.HasPrefix(replacement, Images) || c.resources[replacement] == nil || replacement == link):
		return nil, invalid("resource.replacement", status.Replacement, "Must be the URL of another image.")
	}
	return changeImage(t, func(i *Image) { i.Deprecated = status }), nil
}

// latest returns a family's newest image that is not deprecated, or nil.
func (c *Cloud) latest(family string) (newest *Image) {
	created := func(i *Image) time.Time {
		at, err := time.Parse(time.RFC3339, i.CreationTimestamp)
		if err != nil {
			c.t.Error(err)
		}
		return at
	}
	for _, link := range slices.Sorted(slices.Values(c.links(Project, "images"))) {
		i := c.resources[link].body.(*Image)
		if i.Family == family && i.Status == "READY" && i.isActive() && (newest == nil || !created(i).Before(created(newest))) {
			newest = i
		}
	}
	return newest
}

// Latest returns the name of the image that a family resolves to, or "".
func (c *Cloud) Latest(family string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if image := c.latest(family); image != nil {
		return image.Name
	}
	return ""
}

func (c *Cloud) getFromFamily(_ http.ResponseWriter, r *http.Request) (any, *apiError) {
	if image := c.latest(r.PathValue("name")); image != nil {
		return image, nil
	}
	return nil, notFound(Images + "family/" + r.PathValue("name"))
}
