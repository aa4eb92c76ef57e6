package azure

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

// hasGroup reports whether a resource group, given by its ID, exists. One does if it has a resource.
func (c *Cloud) hasGroup(id string) bool {
	for key := range c.resources {
		if strings.HasPrefix(key, strings.ToLower(id)+"/") {
			return true
		}
	}
	return false
}

func (c *Cloud) listChildren(call *call) *apiError {
	if call.kind == instanceKind {
		var set armcompute.VirtualMachineScaleSet
		text, _ := c.find(path.Dir(call.id)).MarshalJSON()
		c.must(set.UnmarshalJSON(text))
		if value(set.Properties.OrchestrationMode) == armcompute.OrchestrationModeFlexible {
			return invalid("The operation is not allowed on a Virtual Machine Scale Set with the orchestration mode Flexible.")
		}
	}
	c.list(call, func(id string) bool { return strings.EqualFold(path.Dir(id), call.id) })
	return nil
}

// listInSubscription leaves out what the caller may not read, with no error.
func (c *Cloud) listInSubscription(call *call, prefix string) *apiError {
	if call.r.Method != http.MethodGet {
		return c.unknown(call.r)
	}
	if call.kind == permissionKind {
		return c.listPermissions(call)
	}
	allowed := c.Allow(call.kind + "/read")
	c.list(call, func(id string) bool {
		visible := allowed && (!c.groupOnly || strings.HasPrefix(id, strings.ToLower(Prefix)))
		return visible && strings.HasPrefix(id, strings.ToLower(prefix)) && strings.EqualFold(kindOf(id), call.kind)
	})
	return nil
}

type page[T any] struct {
	Value []T    `json:"value"`
	Next  string `json:"nextLink,omitempty"`
}

func (c *Cloud) nextLink(call *call, token string) string {
	query := call.r.URL.Query()
	query.Set("$skiptoken", token)
	return c.URL + call.id + "?" + query.Encode()
}

// list serves a page of the resources whose IDs, in lower case, match. The second page is empty, and is not the last.
func (c *Cloud) list(call *call, match func(id string) bool) {
	const emptyPage = "empty:"
	p := page[*resource]{Value: []*resource{}}
	token := call.r.URL.Query().Get("$skiptoken")
	if after, ok := strings.CutPrefix(token, emptyPage); ok {
		p.Next = c.nextLink(call, after)
		writeJSON(call.w, http.StatusOK, p)
		return
	}
	for _, id := range slices.Sorted(maps.Keys(c.resources)) {
		if !match(id) || id <= token {
			continue
		}
		if len(p.Value) == pageSize {
			next := strings.ToLower(p.Value[pageSize-1].ID)
			if token == "" {
				next = emptyPage + next
			}
			p.Next = c.nextLink(call, next)
			break
		}
		p.Value = append(p.Value, view(c.resources[id], call.r))
	}
	writeJSON(call.w, http.StatusOK, p)
}

// listPermissions serves an unrelated role, and on a second page the one that allows all that Deny has not taken away.
func (c *Cloud) listPermissions(call *call) *apiError {
	if apiErr := c.authorize(permissionKind+"/read", call.id); apiErr != nil {
		return apiErr
	}
	type role struct {
		Actions    []string `json:"actions"`
		NotActions []string `json:"notActions"`
	}
	p := page[role]{Value: []role{}}
	switch {
	case !call.r.URL.Query().Has("$skiptoken"):
		p.Value, p.Next = []role{{Actions: []string{"Microsoft.Authorization/*/read"}, NotActions: []string{"*/virtualMachines/*"}}}, c.nextLink(call, "1")
	case !c.groupOnly:
		p.Value = []role{{Actions: []string{"microsoft.compute/*", "microsoft.network/*"}, NotActions: c.Denied()}}
	}
	writeJSON(call.w, http.StatusOK, p)
	return nil
}
