package azure

import (
	"fmt"
	"net/http"
	"net/netip"
	"path"
	"strings"
)

type reference struct {
	ID string `json:"id"`
}

type nic struct {
	Machine        reference `json:"virtualMachine,omitzero"`
	SecurityGroup  reference `json:"networkSecurityGroup,omitzero"`
	Accelerated    bool      `json:"enableAcceleratedNetworking"`
	Forwarding     bool      `json:"enableIPForwarding"`
	Configurations []struct {
		Name string `json:"name"`
		IP   struct {
			Subnet     reference `json:"subnet"`
			Allocation string    `json:"privateIPAllocationMethod"`
			Address    string    `json:"privateIPAddress"`
			Public     reference `json:"publicIPAddress,omitzero"`
		} `json:"properties"`
	} `json:"ipConfigurations"`
	// reserved is set by a machine's PUT that was refused. Azure then holds the interface for three minutes.
	reserved bool
}

func (c *Cloud) addNetwork() {
	for id, properties := range map[string]map[string]string{
		"Microsoft.Network/virtualNetworks/" + strings.Replace(Subnet, "/", "/subnets/", 1): {},
		"Microsoft.Network/networkSecurityGroups/" + SecurityGroup:                          {},
		"Microsoft.ManagedIdentity/userAssignedIdentities/" + Identity:                      {},
		addressKind + "/" + PublicAddress:                                                   {"ipAddress": PublicIP},
	} {
		c.resources[strings.ToLower(Prefix+id)] = &resource{envelope: envelope{ID: Prefix + id, Name: path.Base(id),
			Location: Location}, body: properties, state: succeeded}
	}
}

// link checks a reference to another resource, and the permission to use it.
func (c *Cloud) link(call *call, e envelope, id, kind, verb string) *apiError {
	if apiErr := c.authorizeLink(call, kind+"/"+verb, id); apiErr != nil {
		return apiErr
	}
	switch r := c.find(id); {
	case r == nil || kindOf(r.ID) != kind || r.Location != e.Location:
		return newError(http.StatusBadRequest, "InvalidResourceReference", "Resource %s referenced by resource %s was not found. "+
			"Please make sure that the referenced resource exists, and that both resources are in the same region.", id, e.ID)
	case r.state != succeeded:
		return newError(http.StatusBadRequest, "ReferencedResourceNotProvisioned",
			"Resource %s, used by resource %s, is in the state %s.", id, e.ID, r.state)
	}
	return nil
}

func (c *Cloud) putInterface(call *call) (*resource, func(), *apiError) {
	n := &nic{}
	e, apiErr := decode(call, n)
	if apiErr != nil {
		return nil, nil, apiErr
	}
	if len(n.Configurations) != 1 || n.Configurations[0].Name == "" {
		return nil, nil, invalid("The network interface must have one IP configuration, with a name.")
	}
	ip := &n.Configurations[0].IP
	apiErr = c.link(call, e, ip.Subnet.ID, "Microsoft.Network/virtualNetworks/subnets", "join/action")
	if id := n.SecurityGroup.ID; apiErr == nil && id != "" {
		apiErr = c.link(call, e, id, "Microsoft.Network/networkSecurityGroups", "join/action")
	}
	if id := ip.Public.ID; apiErr == nil && id != "" {
		apiErr = c.link(call, e, id, addressKind, "join/action")
	}
	if apiErr != nil {
		return nil, nil, apiErr
	}
	taken := map[string]bool{}
	for _, r := range c.resources {
		if other, ok := r.body.(*nic); ok && r != call.existing {
			taken[other.Configurations[0].IP.Address], taken[other.Configurations[0].IP.Public.ID] = true, true
		}
	}
	address, _ := netip.ParseAddr(ip.Address)
	switch {
	case ip.Public.ID != "" && taken[ip.Public.ID]:
		return nil, nil, newError(http.StatusBadRequest, "PublicIPAddressInUse",
			"Resource %s is referencing public IP address %s that is already allocated.", e.ID, ip.Public.ID)
	case ip.Allocation == "Dynamic":
		for host := 254; host >= 4; host-- {
			if free := fmt.Sprint("10.0.0.", host); !taken[free] {
				ip.Address = free
			}
		}
	case ip.Allocation != "Static" || !netip.MustParsePrefix("10.0.0.0/24").Contains(address):
		return nil, nil, newError(http.StatusBadRequest, "PrivateIPAddressNotInSubnet",
			"Private static IP address %s does not belong to the range of subnet prefix 10.0.0.0/24.", ip.Address)
	case taken[ip.Address]:
		return nil, nil, newError(http.StatusBadRequest, "PrivateIPAddressInUse",
			"IP configuration is using the private IP address %s which is already allocated.", ip.Address)
	}
	n.Machine = (reference{})
	if call.existing != nil {
		n.Machine = call.existing.body.(*nic).Machine
	}
	return &resource{envelope: e, body: n}, nil, nil
}

func (n *nic) mayDelete(r *resource) *apiError {
	if n.Machine.ID != "" {
		return newError(http.StatusBadRequest, "NicInUse", "Network Interface %s is used by existing resource %s.", r.ID, n.Machine.ID)
	}
	if n.reserved {
		n.reserved = false
		return newError(http.StatusBadRequest, "NicReservedForAnotherVm", "Nic(s) in request is reserved for another Virtual Machine for 180 seconds.")
	}
	return nil
}
