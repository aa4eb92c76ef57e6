package azure

import (
	"encoding/json"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

const (
	diskKind         = "Microsoft.Compute/disks"
	managedImageKind = "Microsoft.Compute/images"
	galleryKind      = "Microsoft.Compute/galleries"
	definitionKind   = galleryKind + "/images"
	versionKind      = definitionKind + "/versions"
	softDeletedKind  = galleryKind + "/softdeletedartifacttypes/artifacts/versions"
	machineKind      = "Microsoft.Compute/virtualMachines"
	scaleSetKind     = "Microsoft.Compute/virtualMachineScaleSets"
	instanceKind     = scaleSetKind + "/virtualMachines"
	permissionKind   = "Microsoft.Authorization/permissions"
	nicKind          = "Microsoft.Network/networkInterfaces"
	addressKind      = "Microsoft.Network/publicIPAddresses"

	succeeded, failed = "Succeeded", "Failed"
	pageSize          = 2
)

// kinds has, for what may be asked for, the version of the API that the fake follows,
// the collection in which its operations are polled, and the rule for names.
var kinds = map[string]struct {
	api, operations string
	name            *regexp.Regexp
}{
	diskKind:         {"2024-03-02", "diskOperations", regexp.MustCompile(`^[[:alnum:]][\w.-]{0,79}$`)},
	managedImageKind: {"2024-07-01", "operations", regexp.MustCompile(`^[[:alnum:]]([\w.-]{0,78}\w)?$`)},
	galleryKind:      {"2024-03-03", "capsOperations", regexp.MustCompile(`^[[:alnum:]]([\w.]{0,78}[[:alnum:]])?$`)},
	definitionKind:   {"2024-03-03", "capsOperations", regexp.MustCompile(`^[[:alnum:]]([\w.-]{0,78}[[:alnum:]])?$`)},
	versionKind:      {"2024-03-03", "capsOperations", regexp.MustCompile(`^\d{1,10}\.\d{1,10}\.\d{1,10}$`)},
	machineKind:      {"2024-07-01", "operations", regexp.MustCompile(`^[[:alnum:]]([\w.-]{0,62}\w)?$`)},
	nicKind:          {"2024-05-01", "operations", regexp.MustCompile(`^[[:alnum:]]([\w.-]{0,78}\w)?$`)},
	softDeletedKind:  {api: "2024-03-03"},
	scaleSetKind:     {api: "2024-07-01"},
	instanceKind:     {api: "2024-07-01"},
	permissionKind:   {api: "2022-04-01"},
	addressKind:      {"2024-05-01", "operations", regexp.MustCompile(`^$`)},
}

// regions maps names to the display names that galleries answer with.
var regions = map[string]string{"westeurope": "West Europe", "northeurope": "North Europe", "eastus": "East US", "westus": regionWithoutZones}

// envelope is what every resource has beside its properties.
type envelope struct {
	ID        string                             `json:"id"`
	Name      string                             `json:"name"`
	Location  string                             `json:"location"`
	Tags      map[string]string                  `json:"tags,omitempty"`
	Zones     []string                           `json:"zones,omitempty"`
	ManagedBy string                             `json:"managedBy,omitempty"`
	Etag      string                             `json:"etag,omitempty"`
	SKU       *armcompute.DiskSKU                `json:"sku,omitempty"`
	Identity  *armcompute.VirtualMachineIdentity `json:"identity,omitempty"`
}

type resource struct {
	envelope
	// body marshals as the properties.
	body    any
	state   string
	pending *operation
	// unseen says that the resource is too new for a child to find it.
	unseen bool
}

func (r *resource) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(r.body)
	if err != nil {
		return nil, err
	}
	properties := map[string]json.RawMessage{}
	if err := json.Unmarshal(text, &properties); err != nil {
		return nil, err
	}
	properties["provisioningState"] = json.RawMessage(strconv.Quote(r.state))
	return json.Marshal(struct {
		envelope
		Properties map[string]json.RawMessage `json:"properties"`
	}{r.envelope, properties})
}

func (c *Cloud) find(id string) *resource { return c.resources[strings.ToLower(id)] }

// lookup is find for one kind of resource.
func lookup[T any](c *Cloud, id string) (r *resource, body T) {
	r = c.find(id)
	if r != nil {
		if body, ok := r.body.(T); ok {
			return r, body
		}
	}
	return nil, body
}

// call is a request to Resource Manager.
type call struct {
	w        http.ResponseWriter
	r        *http.Request
	body     []byte
	id, kind string
	// existing is what a PUT replaces.
	existing *resource
}

// kindOf turns the path of a resource or of a list into PROVIDER/TYPE[/TYPE...].
func kindOf(id string) string {
	_, rest, _ := strings.Cut(id, "/providers/")
	parts := strings.Split(rest, "/")
	kind := parts[0]
	for i := 1; i < len(parts); i += 2 {
		kind += "/" + parts[i]
	}
	return kind
}

func parentOf(id string) string { return path.Dir(path.Dir(id)) }

func (c *Cloud) serveManager(call *call) *apiError {
	r := call.r
	if !c.signedIn(r, c.URL) {
		return newError(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
	}
	c.advance(1)
	parts := strings.Split(r.URL.Path, "/")
	switch {
	case len(parts) < 6:
		return c.unknown(r)
	case !strings.EqualFold(parts[2], Subscription) && !strings.EqualFold(parts[2], OtherSubscription):
		return newError(http.StatusNotFound, "SubscriptionNotFound", "The subscription '%s' could not be found.", parts[2])
	case parts[3] == "providers" && len(parts) > 6:
		return c.serveOperation(call, parts[len(parts)-1])
	case parts[3] != "providers" && !c.hasGroup(strings.Join(parts[:5], "/")):
		return newError(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", parts[4])
	}
	call.id = r.URL.Path
	verb := map[string]string{http.MethodGet: "read", http.MethodPut: "write", http.MethodPatch: "write", http.MethodDelete: "delete"}[r.Method]
	if r.Method == http.MethodPost {
		call.id, verb = path.Dir(call.id), path.Base(call.id)+"/action"
	}
	call.kind = kindOf(call.id)
	kind, known := kinds[call.kind]
	if !known {
		return c.unknown(r)
	}
	if api := r.URL.Query().Get("api-version"); api != kind.api {
		return newError(http.StatusBadRequest, "NoRegisteredProviderFound",
			"No registered resource provider found for API version '%s' for type '%s'.", api, call.kind)
	}
	if r.Method != http.MethodGet {
		c.changes++
	}
	if parts[3] == "providers" {
		return c.listInSubscription(call, "/subscriptions/"+parts[2]+"/")
	}
	if apiErr := c.authorize(call.kind+"/"+verb, call.id); apiErr != nil {
		return apiErr
	}

	isList := r.Method == http.MethodGet && len(parts)%2 == 0
	parent := parentOf(call.id)
	if isList {
		parent = path.Dir(call.id)
	}
	if call.kind == definitionKind || call.kind == versionKind || call.kind == instanceKind {
		p := c.find(parent)
		if p == nil || r.Method == http.MethodPut && (p.unseen || p.state != succeeded) {
			if p != nil {
				p.unseen = false
			}
			return newError(http.StatusNotFound, "ParentResourceNotFound",
				"Failed to perform '%s' on resource(s) of type '%s', because the parent resource '%s' could not be found.", verb, call.kind, parent)
		}
	}
	existing := c.find(call.id)
	switch {
	case isList:
		return c.listChildren(call)
	case r.Method == http.MethodPut:
		return c.put(call)
	case existing == nil && r.Method == http.MethodDelete:
		call.w.WriteHeader(http.StatusNoContent)
	case existing == nil:
		return newError(http.StatusNotFound, "ResourceNotFound", "The Resource '%s' under resource group '%s' was not found.",
			strings.TrimPrefix(call.id, Prefix), Group)
	case r.Method == http.MethodGet:
		writeJSON(call.w, http.StatusOK, view(existing, r))
	case r.Method == http.MethodDelete:
		return c.delete(call, existing)
	case existing.pending != nil:
		return busy(existing)
	case r.Method == http.MethodPatch && call.kind == versionKind:
		return c.patchVersion(call, existing)
	case r.Method == http.MethodPatch && call.kind == machineKind:
		return c.patchMachine(call, existing)
	case call.kind == diskKind && verb == "beginGetAccess/action":
		return c.grant(call, existing)
	case call.kind == diskKind && verb == "endGetAccess/action":
		return c.revoke(call, existing)
	default:
		return c.unknown(r)
	}
	return nil
}

func (c *Cloud) unknown(r *http.Request) *apiError {
	c.t.Errorf("fakeazure: unknown call %s %s", r.Method, r.URL.Path)
	return newError(http.StatusBadRequest, "InvalidResourceType", "The resource type could not be found.")
}

func busy(r *resource) *apiError {
	return newError(http.StatusConflict, "Conflict", "The request failed due to conflict with a concurrent request on '%s'.", r.Name)
}
