package client

import "strings"

// CloudName is the cloud's name in results.
const CloudName = "azure"

// Account is the public package's, with its defaults filled in.
type Account struct {
	Subscription, ResourceGroup, Location                   string
	Environment, ResourceManagerEndpoint, AuthorityEndpoint string
}

// ID returns the ID of a resource in the resource group, such as ID("Microsoft.Compute/disks", name).
func (a Account) ID(kind, name string) string {
	return "/subscriptions/" + a.Subscription + "/resourceGroups/" + a.ResourceGroup + "/providers/" + kind + "/" + name
}

// RegionName turns a display name, which some responses have, into a name: West Europe is westeurope.
func RegionName(region string) string {
	return strings.ToLower(strings.ReplaceAll(region, " ", ""))
}
