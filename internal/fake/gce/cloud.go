// Package gce is a strict fake of Google's token endpoint, and of the parts of
// Compute Engine, Cloud Storage and Resource Manager that nodebake uses. Operations advance with
// requests and not with time, so that no test depends on speed.
package gce

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/fake/audit"
)

// What the fake's account has from the start.
const (
	Project = "fleet"
	// OtherProject can hold disks and templates, and only list them.
	OtherProject = "shop"
	Bucket       = "fleet-staging"
	Region       = "europe-west4"
	Zone         = Region + "-a"
	// Subnet is in the custom-mode network Network. There is also the auto-mode network "default".
	Network = "vpc"
	Subnet  = "nodes"
	// PodRange is the name of Subnet's secondary range, 10.4.0.0/14. Its primary range is 10.0.0.0/16.
	PodRange = "pods"
	// Address is a reserved external address, in the standard tier.
	Address   = "api"
	AddressIP = "203.0.113.7"
)

// Cloud serves all the APIs at one address.
type Cloud struct {
	// Log names calls as the API's reference does, such as images.insert.
	audit.Log
	// Storage, if set before the first request, is the URL of an emulator from which images are imported.
	Storage string

	t   testing.TB
	dir string
	mux *http.ServeMux

	mu         sync.Mutex
	serial     uint64
	tokens     map[string]bool
	resources  map[string]*entry
	operations []*operation
	ticks      int
	clock      time.Time
	failures   []apiError
	outage     Outage
	bindings   []Binding
	objects    map[string]*object
	sessions   map[string]*session
}

// New returns a cloud with no images and no machines. A request that it does not know fails the test.
func New(t testing.TB) *Cloud {
	c := &Cloud{
		t: t, dir: t.TempDir(), mux: http.NewServeMux(), serial: 7000000000000000000, ticks: operationTicks,
		tokens:    map[string]bool{},
		resources: map[string]*entry{}, objects: map[string]*object{}, sessions: map[string]*session{},
	}
	const global, zonal = "/compute/v1/projects/{project}/global/", "/compute/v1/projects/{project}/zones/{zone}/"
	const aggregated = "/compute/v1/projects/{project}/aggregated/"
	for _, route := range []struct {
		call, pattern string
		handle        handler
	}{
		{"token", "POST /token", c.token},
		{"images.get", "GET " + global + "images/{name}", c.get("images")},
		{"images.getFromFamily", "GET " + global + "images/family/{name}", c.getFromFamily},
		{"images.list", "GET " + global + "images", c.listImages},
		{"images.insert", "POST " + global + "images", c.once(c.insertImage)},
		{"images.patch", "PATCH " + global + "images/{name}", c.once(c.patchImage)},
		{"images.deprecate", "POST " + global + "images/{name}/deprecate", c.once(c.deprecateImage)},
		{"images.getIamPolicy", "GET " + global + "images/{name}/{method}", c.getImagePolicy},
		{"images.setLabels", "POST " + global + "images/{name}/setLabels", c.once(c.setLabels("images"))},
		{"images.delete", "DELETE " + global + "images/{name}", c.once(c.delete("images"))},
		{"globalOperations.get", "GET " + global + "operations/{name}", c.getOperation},
		{"globalOperations.list", "GET " + global + "operations", c.listOperations},
		{"instanceTemplates.list", "GET " + aggregated + "instanceTemplates", c.aggregatedList("instanceTemplates")},
		{"instances.get", "GET " + zonal + "instances/{name}", c.get("instances")},
		{"instances.insert", "POST " + zonal + "instances", c.once(c.insertInstance)},
		{"instances.setLabels", "POST " + zonal + "instances/{name}/setLabels", c.once(c.setLabels("instances"))},
		{"instances.setDiskAutoDelete", "POST " + zonal + "instances/{name}/setDiskAutoDelete", c.once(c.setDiskAutoDelete)},
		{"instances.delete", "DELETE " + zonal + "instances/{name}", c.once(c.delete("instances"))},
		{"disks.get", "GET " + zonal + "disks/{name}", c.get("disks")},
		{"disks.list", "GET " + aggregated + "disks", c.aggregatedList("disks")},
		{"disks.delete", "DELETE " + zonal + "disks/{name}", c.once(c.delete("disks"))},
		{"zoneOperations.get", "GET " + zonal + "operations/{name}", c.getOperation},
		{"addresses.get", "GET /compute/v1/projects/{project}/regions/{region}/addresses/{name}", c.getAddress},
		{"projects.getIamPolicy", "POST /v1/projects/{method}", c.getProjectPolicy},
		{"objects.insert", "POST /upload/storage/v1/b/{bucket}/o", c.startUpload},
		{"upload.chunk", "POST " + sessionPath, c.putChunk},
		{"upload.cancel", "DELETE " + sessionPath, c.cancelUpload},
		{"objects.delete", "DELETE /storage/v1/b/{bucket}/o/{name}", c.deleteObject},
	} {
		c.mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(route.call, route.handle, w, r) })
	}
	c.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the fake of GCE does not know %s %s", r.Method, r.URL)
		http.Error(w, "unknown call", http.StatusNotImplemented)
	})
	return c
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.mux.ServeHTTP(w, r) }

// handler returns the reply's body, or nil if it has replied itself.
type handler func(http.ResponseWriter, *http.Request) (any, *apiError)

// apiError is an error of a request or an operation.
type apiError struct {
	status          int
	reason, message string
}

func invalid(field string, value any, why string) *apiError {
	return &apiError{http.StatusBadRequest, "invalid", fmt.Sprintf("Invalid value for field '%s': '%v'. %s", field, value, why)}
}

func notFound(link string) *apiError {
	return &apiError{http.StatusNotFound, "notFound", "The resource '" + link + "' was not found"}
}

// Error returns the body of an error reply.
func Error(status int, reason, message string) string {
	return fmt.Sprintf(`{"error": {"code": %d, "message": %q, "errors": [{"domain": "global", "reason": %q, "message": %[2]q}]}}`,
		status, message, reason)
}

func (c *Cloud) serve(call string, handle handler, w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Record(call)
	var body any
	p := c.authorize(call, r)
	if p == nil {
		body, p = handle(w, r)
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	if p != nil {
		w.WriteHeader(p.status)
		fmt.Fprint(w, Error(p.status, p.reason, p.message))
	} else if body != nil {
		_ = json.NewEncoder(w).Encode(body)
	}
}

func (c *Cloud) authorize(call string, r *http.Request) *apiError {
	// A session's URL is its own credential.
	if call == "token" || strings.HasPrefix(call, "upload.") {
		return nil
	}
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); !ok || !c.tokens[token] {
		return &apiError{http.StatusUnauthorized, "authError", "Request had invalid authentication credentials."}
	}
	if call == "projects.getIamPolicy" { // it has its own way to deny
		return nil
	}
	permission := strings.Replace(call, ".insert", ".create", 1)
	if bucket := r.PathValue("bucket"); bucket != "" {
		if bucket != Bucket {
			return &apiError{http.StatusNotFound, "notFound", "The specified bucket does not exist."}
		}
		return c.need("", "storage."+permission)
	}
	if project := r.PathValue("project"); project != Project && (project != OtherProject || !strings.Contains(r.URL.Path, "/aggregated/")) {
		return notFound("projects/" + project)
	}
	if zone := r.PathValue("zone"); zone != "" && zone != Zone {
		return invalid("zone", zone, "Unknown zone.")
	}
	c.tick()
	return c.need(strings.TrimPrefix(r.URL.Path, "/compute/v1/"), "compute."+strings.Replace(permission, ".patch", ".update", 1))
}

func (c *Cloud) need(link string, permissions ...string) *apiError {
	for _, name := range permissions {
		if c.Allow(name) {
			continue
		}
		message := fmt.Sprintf("Required '%s' permission for '%s'", name, link)
		if strings.HasPrefix(name, "storage.") {
			message = fmt.Sprintf("%s does not have %s access to the Google Cloud Storage object. "+
				"Permission '%[2]s' denied on resource (or it may not exist).", email, name)
		}
		return &apiError{http.StatusForbidden, "forbidden", message}
	}
	return nil
}

// decode refuses fields that the fake does not model.
func decode(r *http.Request, into any) *apiError {
	d := json.NewDecoder(r.Body)
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil || !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		return &apiError{http.StatusBadRequest, "parseError", fmt.Sprint("Invalid JSON payload received. ", err)}
	}
	return nil
}

var (
	nameForm  = regexp.MustCompile(`^[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?$`)
	labelForm = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}=[\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)
)

func checkNamed(name string, labels map[string]string) *apiError {
	if !nameForm.MatchString(name) {
		return invalid("resource.name", name, "Must be a match of regex '"+nameForm.String()+"'")
	}
	for key, value := range labels {
		if !labelForm.MatchString(key+"="+value) || len(labels) > 64 {
			return invalid("resource.labels", key, "Label violates format constraints.")
		}
	}
	return nil
}

// Links lists Compute Engine's resources as they are now, whatever operations are running.
func (c *Cloud) Links() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.resources))
}

// Billable lets all operations end, and lists the links of what exists. An open upload costs nothing, but is listed if it holds data.
func (c *Cloud) Billable() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for slices.ContainsFunc(c.operations, func(op *operation) bool { return op.Status != "DONE" }) {
		c.tick()
	}
	all := slices.Collect(maps.Keys(c.resources))
	for name := range c.objects {
		all = append(all, "gs://"+Bucket+"/"+name)
	}
	for _, s := range c.sessions {
		if s.open() && s.size > 0 {
			all = append(all, "an upload to "+s.name)
		}
	}
	slices.Sort(all)
	return all
}
