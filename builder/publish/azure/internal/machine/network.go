package machine

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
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

func networkURL(c *client.Client, id string) string {
	return c.Manager.Endpoint() + id + "?api-version=" + client.NetworkAPI
}

func beginNetwork(ctx context.Context, c *client.Client, method, id string, body any) (client.Operation, error) {
	resp, err := c.Send(ctx, method, networkURL(c, id), body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return client.Started(runtime.NewPoller[struct{}](resp, c.Manager.Pipeline(), nil))
}

// nic is the machine's network interface. One that Azure creates with a machine cannot have a chosen or reserved address.
type nic struct {
	client.Resource
	id string
	// seen is what Get read last.
	seen, want networkInterface
}

// nicOf returns the interface of the machine with a name.
func nicOf(c *client.Client, machineName string) *nic {
	n := &nic{id: c.ID("Microsoft.Network/networkInterfaces", machineName+"-nic")}
	n.Resource = client.Resource{Client: c, What: "the network interface " + n.id}
	n.Get = func(ctx context.Context) (s *client.State, err error) {
		n.seen, err = client.GetJSON[networkInterface](ctx, c, networkURL(c, n.id))
		s = &client.State{Tags: n.seen.Tags, Provisioning: n.seen.Properties.ProvisioningState}
		if machine := n.seen.Properties.VirtualMachine.ID; machine != "" {
			s.InUse = "it is attached to " + machine
		}
		return s, err
	}
	n.BeginPut = func(ctx context.Context, _ bool) (client.Operation, error) {
		return beginNetwork(ctx, c, http.MethodPut, n.id, &n.want)
	}
	n.BeginDelete = func(ctx context.Context) (client.Operation, error) {
		return beginNetwork(ctx, c, http.MethodDelete, n.id, nil)
	}
	return n
}

// newNIC returns the interface that a launch is to create.
func newNIC(c *client.Client, o Spec, machineID, fingerprint string) *nic {
	n := nicOf(c, o.Name)
	ip := ipConfiguration{Name: "primary"}
	ip.Properties.Subnet.ID, ip.Properties.Public.ID, ip.Properties.Allocation = o.Subnet, o.ReservedAddress, "Dynamic"
	if o.InternalAddress != "" {
		ip.Properties.Address, ip.Properties.Allocation = o.InternalAddress, "Static"
	}
	n.want.Location, n.want.Tags = c.Location, c.CreateTags(job.WithTag(c.Tags, job.LaunchTag, fingerprint))
	n.want.Properties.IPConfigurations = []ipConfiguration{ip}
	n.want.Properties.SecurityGroup.ID = o.SecurityGroup
	n.want.Properties.Accelerated, n.want.Properties.IPForwarding = true, o.IPForwarding
	n.Check = func(s *client.State) error {
		machine := n.seen.Properties.VirtualMachine.ID
		if client.Tag(s.Tags, job.LaunchTag) != fingerprint || machine != "" && !strings.EqualFold(machine, machineID) {
			return fmt.Errorf("%s exists, and is not from this launch: delete it, or give the machine another name", n.What)
		}
		return nil
	}
	return n
}

// ensureOrReuse creates the interface, or reuses the one that a killed or parallel run of this launch created.
func (n *nic) ensureOrReuse(ctx context.Context) error {
	existing, err := n.Ensure(ctx)
	if err != nil || existing == nil || existing.InUse != "" || n.Would("reuse %s", n.What) {
		return err
	}
	// The other run still owns it, but the settings may have changed since.
	n.want.Tags[job.RunTag] = new(client.Tag(existing.Tags, job.RunTag))
	return n.update(ctx)
}

func (n *nic) update(ctx context.Context) error {
	return n.Run(ctx, "update "+n.What, func(ctx context.Context) (client.Operation, error) { return n.BeginPut(ctx, true) })
}

// addresses returns those that Azure has assigned. Either may be empty.
func (n *nic) addresses(ctx context.Context) (internal, public string, err error) {
	if _, err := n.Find(ctx); err != nil || len(n.seen.Properties.IPConfigurations) == 0 {
		return "", "", err
	}
	ip := n.seen.Properties.IPConfigurations[0].Properties
	if ip.Public.ID == "" {
		return ip.Address, "", nil
	}
	reserved, err := getAddress(ctx, n.Client, ip.Public.ID)
	return ip.Address, reserved.Properties.Address, err
}

func getAddress(ctx context.Context, c *client.Client, id string) (publicAddress, error) {
	return client.Fetch(ctx, c, "read the reserved address", func() (publicAddress, error) {
		return client.GetJSON[publicAddress](ctx, c, networkURL(c, id))
	})
}
