package azure

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// decode reads a request's envelope, and its properties into one of the SDK's models, which Azure generates from its specification.
func decode(call *call, properties any) (e envelope, apiErr *apiError) {
	request := struct {
		*envelope
		Properties any `json:"properties"`
	}{&e, properties}
	decoder := json.NewDecoder(bytes.NewReader(call.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return e, newError(http.StatusBadRequest, "InvalidRequestContent", "The request content was invalid and could not be deserialized: %v.", err)
	}
	if len(e.Tags) > 50 {
		return e, newError(http.StatusBadRequest, "InvalidTag", "Too many tags on the resource. Maximum of 50 tags are allowed.")
	}
	for key, v := range e.Tags {
		if strings.ContainsAny(key, `<>%&\?/`) || len(v) > 256 {
			return e, newError(http.StatusBadRequest, "InvalidTagNameCharacters", "The tag '%s' is not valid.", key)
		}
	}
	e.ID, e.Name = call.id, path.Base(call.id)
	if call.r.Method == http.MethodPut && regions[e.Location] == "" {
		return e, newError(http.StatusBadRequest, "LocationNotAvailableForResourceType",
			"The provided location '%s' is not available for resource type '%s'.", e.Location, call.kind)
	}
	if old := call.existing; old != nil && call.r.Method == http.MethodPut && old.Location != e.Location {
		return e, newError(http.StatusConflict, "InvalidResourceLocation", "The resource '%s' already exists in location '%s'.", e.Name, old.Location)
	}
	return e, nil
}

// putter checks a PUT, and returns the resource and what to do when its operation succeeds.
type putter func(*Cloud, *call) (r *resource, finish func(), apiErr *apiError)

// put creates a resource or, as Azure does, replaces whatever has the name.
func (c *Cloud) put(call *call) *apiError {
	if !kinds[call.kind].name.MatchString(path.Base(call.id)) {
		return invalid("The entity name '%s' is invalid according to its validation rule.", path.Base(call.id))
	}
	call.existing = c.find(call.id)
	if call.existing != nil {
		if call.kind == machineKind && call.r.Header.Get("If-None-Match") == "*" {
			return newError(http.StatusPreconditionFailed, "PreconditionFailed", "The resource '%s' already exists.", call.existing.Name)
		}
		if call.existing.pending != nil {
			return busy(call.existing)
		}
	}
	r, finish, apiErr := map[string]putter{
		diskKind: (*Cloud).putDisk, galleryKind: (*Cloud).putGallery, definitionKind: (*Cloud).putDefinition,
		versionKind: (*Cloud).putVersion, machineKind: (*Cloud).putMachine, nicKind: (*Cloud).putInterface,
		managedImageKind: (*Cloud).putManagedImage,
	}[call.kind](c, call)
	if apiErr != nil {
		return apiErr
	}
	status := map[string]int{diskKind: http.StatusAccepted}[call.kind]
	r.state, r.unseen = "Creating", true
	if call.existing != nil {
		r.state, r.unseen, status = "Updating", false, cmp.Or(status, http.StatusOK)
	}
	c.resources[strings.ToLower(r.ID)] = r
	c.write(call, r, cmp.Or(status, http.StatusCreated), finish)
	return nil
}

// write accepts a change, which succeeds later unless Fail has a code for it.
func (c *Cloud) write(call *call, r *resource, status int, finish func()) {
	c.start(call, r, func(*operation) *apiError {
		kind := path.Base(call.kind)
		if codes := c.failures[kind]; len(codes) > 0 {
			r.state, c.failures[kind] = failed, codes[1:]
			return &apiError{Code: codes[0], Message: fmt.Sprintf("The operation on '%s' failed.", r.Name)}
		}
		r.state = succeeded
		if finish != nil {
			finish()
		}
		return nil
	})
	writeJSON(call.w, status, view(r, call.r))
}

func (c *Cloud) delete(call *call, r *resource) *apiError {
	var apiErr *apiError
	switch body := r.body.(type) {
	case *disk:
		apiErr = body.mayDelete(r)
	case *nic:
		apiErr = body.mayDelete(r)
	case *managedImage, json.RawMessage:
	case *version:
		if apiErr = body.mayDelete(); apiErr == nil && r.state == "Creating" {
			r.preempt()
		}
	case *machine:
		r.preempt()
	default:
		return c.unknown(call.r)
	}
	if apiErr == nil && r.pending != nil {
		apiErr = busy(r)
	}
	if apiErr != nil {
		return apiErr
	}
	r.state = "Deleting"
	c.start(call, r, func(*operation) *apiError {
		c.remove(r)
		return nil
	})
	call.w.WriteHeader(http.StatusAccepted)
	return nil
}

func (r *resource) preempt() {
	if r.pending != nil && r.state != "Deleting" {
		r.pending.end(&apiError{Code: "OperationPreempted", Message: "Operation execution has been preempted by a more recent operation."})
	}
}

func (c *Cloud) remove(r *resource) {
	delete(c.resources, strings.ToLower(r.ID))
	switch body := r.body.(type) {
	case *disk:
		if body.blob != "" {
			c.storage.delete(body.blob)
		}
	case *machine:
		c.releaseMachine(body)
	case *version:
		c.softDelete(r)
	}
}
