package gce

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// operationTicks is the number of Compute Engine requests that an operation lasts by default.
const operationTicks = 2

const linkPrefix = "https://www.googleapis.com/compute/v1/"

type operation struct {
	Name   string          `json:"name"`
	Zone   string          `json:"zone,omitempty"`
	Type   string          `json:"operationType"`
	Target string          `json:"targetLink"`
	Status string          `json:"status"`
	Error  *operationError `json:"error,omitempty"`
	Code   int             `json:"httpErrorStatusCode,omitempty"`

	requestID, request string
	ticks              int
	finish             func() *apiError
}

type operationError struct {
	Errors []map[string]string `json:"errors"`
}

// starter checks a request, and returns what happens when its operation ends.
type starter func(*http.Request) (finish func() *apiError, _ *apiError)

// once answers a request ID that it knows with the first operation, whatever became of that.
func (c *Cloud) once(start starter) handler {
	return func(_ http.ResponseWriter, r *http.Request) (any, *apiError) {
		id, request := r.URL.Query().Get("requestId"), r.Method+" "+r.URL.Path
		if id != "" {
			if parsed, err := uuid.Parse(id); err != nil || parsed == uuid.Nil {
				return nil, invalid("requestId", id, "Must be a valid UUID.")
			}
			if i := slices.IndexFunc(c.operations, func(op *operation) bool { return op.requestID == id }); i >= 0 {
				if c.operations[i].request != request {
					return nil, invalid("requestId", id, "It belongs to another request.")
				}
				return c.operations[i], nil
			}
		}
		finish, p := start(r)
		if p != nil {
			return nil, p
		}
		op := &operation{Name: fmt.Sprint("operation-", len(c.operations)), Status: "RUNNING", requestID: id,
			request: request, ticks: c.ticks, finish: finish}
		op.Type, op.Target = describeRequest(r)
		if r.PathValue("zone") != "" {
			op.Zone = linkPrefix + scope(r)
		}
		c.operations = append(c.operations, op)
		return op, nil
	}
}

// describeRequest returns an operation's type and target. The target of an insert is its collection.
func describeRequest(r *http.Request) (kind, target string) {
	target = linkPrefix + strings.TrimPrefix(r.URL.Path, "/compute/v1/")
	switch {
	case r.PathValue("name") == "":
		return "insert", target + "/"
	case r.Method == http.MethodPost:
		return path.Base(target), strings.TrimSuffix(target, "/"+path.Base(target))
	}
	return strings.ToLower(r.Method), target
}

// SetOperationLength sets for how many requests the next operations run.
func (c *Cloud) SetOperationLength(requests int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ticks = requests
}

func (c *Cloud) tick() {
	for _, op := range c.operations {
		op.ticks--
		if op.ticks != 0 {
			continue
		}
		op.Status = "DONE"
		if p := op.finish(); p != nil {
			op.Code, op.Error = p.status, &operationError{[]map[string]string{{"code": p.reason, "message": p.message}}}
		}
	}
}

func (c *Cloud) getOperation(_ http.ResponseWriter, r *http.Request) (any, *apiError) {
	for _, op := range c.operations {
		if op.Name == r.PathValue("name") && (op.Zone == "") == (r.PathValue("zone") == "") {
			return op, nil
		}
	}
	return nil, notFound(scope(r) + "/operations/" + r.PathValue("name"))
}

// FailInserts makes the operations of the next n inserts end with an error.
func (c *Cloud) FailInserts(n, status int, code, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures = slices.Repeat([]apiError{{status, code, message}}, n)
}

func (c *Cloud) nextFailure() *apiError {
	if len(c.failures) == 0 {
		return nil
	}
	p := &c.failures[0]
	c.failures = c.failures[1:]
	return p
}

// Resource has the fields that images, instances and disks share.
type Resource struct {
	ID                uint64            `json:"id,string,omitempty"`
	Name              string            `json:"name"`
	Status            string            `json:"status"`
	Labels            map[string]string `json:"labels,omitempty"`
	LabelFingerprint  string            `json:"labelFingerprint"`
	SelfLink          string            `json:"selfLink,omitempty"`
	CreationTimestamp string            `json:"creationTimestamp,omitempty"`
}

type entry struct {
	*Resource
	// body is the *Image, *Instance or *Disk that holds Resource.
	body any
	busy bool
	// hidden counts the reads that do not find it yet.
	hidden int
}

func scope(r *http.Request) string {
	if zone := r.PathValue("zone"); zone != "" {
		return "projects/" + Project + "/zones/" + zone
	}
	return "projects/" + Project + "/global"
}

func (c *Cloud) next() uint64 {
	c.serial++
	return c.serial
}

// now never repeats itself. Like the real timestamps, it has milliseconds and is not in UTC.
func (c *Cloud) now() string {
	c.clock = slices.MaxFunc([]time.Time{time.Now(), c.clock.Add(time.Millisecond)}, time.Time.Compare)
	return c.clock.In(time.FixedZone("PST", -8*60*60)).Format("2006-01-02T15:04:05.000-07:00")
}

func (c *Cloud) add(link string, r *Resource, body any, status string) *entry {
	r.ID, r.Status, r.LabelFingerprint = c.next(), status, fmt.Sprintf("%016x", c.next())
	r.SelfLink, r.CreationTimestamp = linkPrefix+link, cmp.Or(r.CreationTimestamp, c.now())
	c.resources[link] = &entry{Resource: r, body: body}
	return c.resources[link]
}

func (c *Cloud) checkNameFree(link string) *apiError {
	if c.resources[link] != nil {
		return &apiError{http.StatusConflict, "alreadyExists", "The resource '" + link + "' already exists"}
	}
	return nil
}

// lookUp finds what a request names, by name or by ID.
func (c *Cloud) lookUp(r *http.Request, collection string) (string, *entry, *apiError) {
	prefix, name := scope(r)+"/"+collection+"/", r.PathValue("name")
	for link, t := range c.resources {
		if link == prefix+t.Name && (t.Name == name || strconv.FormatUint(t.ID, 10) == name) {
			if t.busy && r.Method != http.MethodGet {
				return "", nil, notReady(link)
			}
			return link, t, nil
		}
	}
	return "", nil, notFound(prefix + name)
}

func notReady(link string) *apiError {
	return &apiError{http.StatusBadRequest, "resourceNotReady", "The resource '" + link + "' is not ready"}
}

func (c *Cloud) get(collection string) handler {
	return func(_ http.ResponseWriter, r *http.Request) (any, *apiError) {
		link, t, p := c.lookUp(r, collection)
		if p != nil {
			return nil, p
		}
		if t.hidden > 0 {
			t.hidden--
			return nil, notFound(link)
		}
		return t.body, nil
	}
}

func (c *Cloud) setLabels(collection string) starter {
	return func(r *http.Request) (func() *apiError, *apiError) {
		var request struct {
			Labels           map[string]string
			LabelFingerprint string
		}
		_, t, p := c.lookUp(r, collection)
		p = cmp.Or(p, decode(r, &request))
		if p != nil {
			return nil, p
		}
		if request.LabelFingerprint != t.LabelFingerprint {
			return nil, &apiError{http.StatusPreconditionFailed, "conditionNotMet", "Labels fingerprint either invalid or resource labels have changed"}
		}
		if p := checkNamed(t.Name, request.Labels); p != nil {
			return nil, p
		}
		t.Labels, t.LabelFingerprint = request.Labels, fmt.Sprintf("%016x", c.next())
		return func() *apiError { return nil }, nil
	}
}

func (c *Cloud) delete(collection string) starter {
	return func(r *http.Request) (func() *apiError, *apiError) {
		link, t, p := c.lookUp(r, collection)
		if p != nil {
			return nil, p
		}
		if disk, ok := t.body.(*Disk); ok && len(disk.Users) > 0 {
			return nil, inUse(link, disk)
		}
		if instance, ok := t.body.(*Instance); ok && instance.DeletionProtection {
			return nil, &apiError{http.StatusBadRequest, "invalidResourceUsage", "Resource cannot be deleted if it's protected against deletion."}
		}
		t.busy, t.Status = true, cmp.Or(map[string]string{"instances": "STOPPING"}[collection], "DELETING")
		return func() *apiError {
			if instance, ok := t.body.(*Instance); ok {
				c.detach(instance)
			}
			delete(c.resources, link)
			return nil
		}, nil
	}
}

// Change lets a test read or alter an *Image, *Instance or *Disk. It fails the test if there is none.
func Change[T any](c *Cloud, link string, change func(*T)) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resources[link] == nil {
		c.t.Fatalf("%s does not exist", link)
	}
	change(c.resources[link].body.(*T))
}

// Get returns a shallow copy of an Image, Instance or Disk.
func Get[T any](c *Cloud, link string) (found T) {
	c.t.Helper()
	Change(c, link, func(t *T) { found = *t })
	return found
}
