package gce

import (
	"fmt"
	"net/http"
	"strings"
)

// Binding is one of an IAM policy's.
type Binding struct {
	Role    string   `json:"role"`
	Members []string `json:"members"`
	// Conditional gives it a condition.
	Conditional bool `json:"-"`
}

// Grant adds a binding to the project's policy.
func (c *Cloud) Grant(b Binding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bindings = append(c.bindings, b)
}

// policy renames the roles that have a condition, as IAM does for a client that does not ask for version 3.
func policy(bindings []Binding, version string) any {
	var shown []Binding
	for _, b := range bindings {
		if b.Conditional && version != "3" {
			b.Role += "_withcond_58e135cabb940ad9346c"
		}
		shown = append(shown, b)
	}
	return struct {
		Etag     string    `json:"etag"`
		Bindings []Binding `json:"bindings,omitempty"`
	}{"ACAB", shown}
}

// getImagePolicy gets every GET two levels below images, since its pattern overlaps with that of a family.
func (c *Cloud) getImagePolicy(_ http.ResponseWriter, r *http.Request) (any, *apiError) {
	if r.PathValue("method") != "getIamPolicy" {
		return nil, notFound(r.URL.Path)
	}
	_, t, p := c.lookUp(r, "images")
	if p != nil {
		return nil, p
	}
	return policy(t.body.(*Image).Bindings, r.FormValue("optionsRequestedPolicyVersion")), nil
}

// getProjectPolicy is Resource Manager's, which gives the same reply for a project that is absent and one that is forbidden.
func (c *Cloud) getProjectPolicy(_ http.ResponseWriter, r *http.Request) (any, *apiError) {
	var request struct {
		Options struct{ RequestedPolicyVersion int }
	}
	if p := decode(r, &request); p != nil {
		return nil, p
	}
	project, ok := strings.CutSuffix(r.PathValue("method"), ":getIamPolicy")
	if !ok || project != Project || !c.Allow("resourcemanager.projects.getIamPolicy") {
		return nil, &apiError{http.StatusForbidden, "forbidden", "The caller does not have permission"}
	}
	return policy(c.bindings, fmt.Sprint(request.Options.RequestedPolicyVersion)), nil
}
