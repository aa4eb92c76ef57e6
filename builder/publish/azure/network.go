package azure

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// These types hold the few fields of Microsoft.Network that are needed, to avoid linking its very large SDK.
type (
	reference struct {
		ID string `json:"id"`
	}
	networkInterface struct {
		Location   string             `json:"location"`
		Tags       map[string]*string `json:"tags"`
		Properties struct {
			ProvisioningState string            `json:"provisioningState,omitempty"`
			VirtualMachine    reference         `json:"virtualMachine,omitzero"`
			SecurityGroup     reference         `json:"networkSecurityGroup,omitzero"`
			Accelerated       bool              `json:"enableAcceleratedNetworking"`
			IPConfigurations  []ipConfiguration `json:"ipConfigurations"`
		} `json:"properties"`
	}
	ipConfiguration struct {
		Name       string `json:"name"`
		Properties struct {
			Subnet     reference `json:"subnet"`
			Allocation string    `json:"privateIPAllocationMethod"`
			Address    string    `json:"privateIPAddress,omitempty"`
			Public     reference `json:"publicIPAddress,omitzero"`
		} `json:"properties"`
	}
	publicAddress struct {
		Properties struct {
			Address string `json:"ipAddress"`
		} `json:"properties"`
	}
)

// sendNetwork makes one request to Microsoft.Network.
func (c *client) sendNetwork(ctx context.Context, method, id string, body *networkInterface) (*http.Response, error) {
	req, err := runtime.NewRequest(ctx, method, c.network.Endpoint()+id+"?api-version="+networkAPI)
	if err != nil {
		return nil, err
	}
	if body != nil {
		if err := runtime.MarshalAsJSON(req, body); err != nil {
			return nil, err
		}
	}
	resp, err := c.network.Pipeline().Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, runtime.NewResponseError(resp)
	}
	return resp, nil
}

func getNetwork[T any](ctx context.Context, c *client, id string) (result T, err error) {
	resp, err := c.sendNetwork(ctx, http.MethodGet, id, nil)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	err = runtime.UnmarshalAsJSON(resp, &result)
	return result, err
}

func (c *client) beginNetwork(ctx context.Context, method, id string, body *networkInterface) (operation, error) {
	resp, err := c.sendNetwork(ctx, method, id, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return started(runtime.NewPoller[struct{}](resp, c.network.Pipeline(), nil))
}

// nic is the machine's network interface. One that Azure creates with a machine cannot have a chosen or reserved address.
type nic struct {
	resource
	id string
	// seen is what get read last.
	seen, want networkInterface
}

func (c *client) newNIC(o LaunchOptions, machineID, fingerprint string) *nic {
	n := &nic{id: c.id("Microsoft.Network/networkInterfaces", o.Name+"-nic")}
	n.resource = resource{client: c, what: "the network interface " + n.id}

	ip := ipConfiguration{Name: "primary"}
	ip.Properties.Subnet.ID, ip.Properties.Public.ID, ip.Properties.Allocation = o.Subnet, o.ReservedAddress, "Dynamic"
	if o.InternalAddress != "" {
		ip.Properties.Address, ip.Properties.Allocation = o.InternalAddress, "Static"
	}
	n.want.Location, n.want.Tags = c.Location, c.createTags(job.WithTag(c.Tags, job.LaunchTag, fingerprint))
	n.want.Properties.IPConfigurations = []ipConfiguration{ip}
	n.want.Properties.SecurityGroup.ID = o.SecurityGroup
	n.want.Properties.Accelerated = true

	n.get = func(ctx context.Context) (s *state, err error) {
		n.seen, err = getNetwork[networkInterface](ctx, c, n.id)
		s = &state{tags: n.seen.Tags, provisioning: n.seen.Properties.ProvisioningState}
		if machine := n.seen.Properties.VirtualMachine.ID; machine != "" {
			s.inUse = "it is attached to " + machine
		}
		return s, err
	}
	n.check = func(s *state) error {
		machine := n.seen.Properties.VirtualMachine.ID
		if tag(s.tags, job.LaunchTag) != fingerprint || machine != "" && !strings.EqualFold(machine, machineID) {
			return fmt.Errorf("%s exists, and is not from this launch: delete it, or give the machine another name", n.what)
		}
		return nil
	}
	n.beginPut = func(ctx context.Context, _ bool) (operation, error) {
		return c.beginNetwork(ctx, http.MethodPut, n.id, &n.want)
	}
	n.beginDelete = func(ctx context.Context) (operation, error) {
		return c.beginNetwork(ctx, http.MethodDelete, n.id, nil)
	}
	return n
}

// ensureOrReuse creates the interface, or reuses the one that a killed or parallel run of this launch created.
func (n *nic) ensureOrReuse(ctx context.Context) error {
	existing, err := n.ensure(ctx)
	if err != nil || existing == nil || existing.inUse != "" || n.Would("reuse %s", n.what) {
		return err
	}
	// The other run still owns it, but the settings may have changed since.
	n.want.Tags[job.RunTag] = new(tag(existing.tags, job.RunTag))
	return n.update(ctx)
}

func (n *nic) update(ctx context.Context) error {
	return n.run(ctx, "update "+n.what, func(ctx context.Context) (operation, error) { return n.beginPut(ctx, true) })
}

// addresses returns those that Azure has assigned. Either may be empty.
func (n *nic) addresses(ctx context.Context) (internal, public string, err error) {
	if _, err := n.find(ctx); err != nil || len(n.seen.Properties.IPConfigurations) == 0 {
		return "", "", err
	}
	ip := n.seen.Properties.IPConfigurations[0].Properties
	if ip.Public.ID == "" {
		return ip.Address, "", nil
	}
	reserved, err := fetch(ctx, n.client, "read the reserved address", func() (publicAddress, error) {
		return getNetwork[publicAddress](ctx, n.client, ip.Public.ID)
	})
	return ip.Address, reserved.Properties.Address, err
}
