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
			IPForwarding      bool              `json:"enableIPForwarding"`
			IPConfigurations  []ipConfiguration `json:"ipConfigurations"`
		} `json:"properties"`
	}
	ipConfiguration struct {
		Name       string `json:"name"`
		Properties struct {
			Primary    bool      `json:"primary,omitempty"`
			Subnet     reference `json:"subnet"`
			Allocation string    `json:"privateIPAllocationMethod"`
			Address    string    `json:"privateIPAddress,omitempty"`
			Public     reference `json:"publicIPAddress,omitzero"`
		} `json:"properties"`
	}
	publicAddress struct {
		Properties struct {
			Address      string `json:"ipAddress"`
			DeleteOption string `json:"deleteOption"`
		} `json:"properties"`
	}
)

func (c *client) networkURL(id string) string {
	return c.manager.Endpoint() + id + "?api-version=" + networkAPI
}

func (c *client) beginNetwork(ctx context.Context, method, id string, body any) (operation, error) {
	resp, err := c.send(ctx, method, c.networkURL(id), body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return started(runtime.NewPoller[struct{}](resp, c.manager.Pipeline(), nil))
}

// nic is the machine's network interface. One that Azure creates with a machine cannot have a chosen or reserved address.
type nic struct {
	resource
	id string
	// seen is what get read last.
	seen, want networkInterface
}

// nicOf returns the interface of the machine with a name.
func (c *client) nicOf(machineName string) *nic {
	n := &nic{id: c.id("Microsoft.Network/networkInterfaces", machineName+"-nic")}
	n.resource = resource{client: c, what: "the network interface " + n.id}
	n.get = func(ctx context.Context) (s *state, err error) {
		n.seen, err = getJSON[networkInterface](ctx, c, c.networkURL(n.id))
		s = &state{tags: n.seen.Tags, provisioning: n.seen.Properties.ProvisioningState}
		if machine := n.seen.Properties.VirtualMachine.ID; machine != "" {
			s.inUse = "it is attached to " + machine
		}
		return s, err
	}
	n.beginPut = func(ctx context.Context, _ bool) (operation, error) {
		return c.beginNetwork(ctx, http.MethodPut, n.id, &n.want)
	}
	n.beginDelete = func(ctx context.Context) (operation, error) {
		return c.beginNetwork(ctx, http.MethodDelete, n.id, nil)
	}
	return n
}

// newNIC returns the interface that a launch is to create.
func (c *client) newNIC(o LaunchOptions, machineID, fingerprint string) *nic {
	n := c.nicOf(o.Name)
	ip := ipConfiguration{Name: "primary"}
	ip.Properties.Subnet.ID, ip.Properties.Public.ID, ip.Properties.Allocation = o.Subnet, o.ReservedAddress, "Dynamic"
	if o.InternalAddress != "" {
		ip.Properties.Address, ip.Properties.Allocation = o.InternalAddress, "Static"
	}
	n.want.Location, n.want.Tags = c.Location, c.createTags(job.WithTag(c.Tags, job.LaunchTag, fingerprint))
	n.want.Properties.IPConfigurations = []ipConfiguration{ip}
	n.want.Properties.SecurityGroup.ID = o.SecurityGroup
	n.want.Properties.Accelerated, n.want.Properties.IPForwarding = true, o.IPForwarding
	n.check = func(s *state) error {
		machine := n.seen.Properties.VirtualMachine.ID
		if tag(s.tags, job.LaunchTag) != fingerprint || machine != "" && !strings.EqualFold(machine, machineID) {
			return fmt.Errorf("%s exists, and is not from this launch: delete it, or give the machine another name", n.what)
		}
		return nil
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
	reserved, err := n.getAddress(ctx, ip.Public.ID)
	return ip.Address, reserved.Properties.Address, err
}

func (c *client) getAddress(ctx context.Context, id string) (publicAddress, error) {
	return fetch(ctx, c, "read the reserved address", func() (publicAddress, error) {
		return getJSON[publicAddress](ctx, c, c.networkURL(id))
	})
}
