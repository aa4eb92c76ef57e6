// Package azure publishes images as versions in an Azure Compute Gallery, and launches machines from them.
package azure

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// Account says where things are made. Credentials come from the SDK's DefaultAzureCredential.
type Account struct {
	// Subscription is an ID. It defaults to $AZURE_SUBSCRIPTION_ID.
	Subscription string
	// ResourceGroup is required, and must exist.
	ResourceGroup string
	// Location is required. It is a region, such as westeurope.
	Location string
	// Environment is public (the default), usgovernment or china. It chooses the endpoints.
	Environment string
	// ResourceManagerEndpoint replaces the environment's, and is then also the audience of its tokens.
	ResourceManagerEndpoint string
	// AuthorityEndpoint is Microsoft Entra ID's. It defaults to $AZURE_AUTHORITY_HOST, then to the environment's.
	AuthorityEndpoint string
}

// environment is one of Azure's separate clouds.
type environment struct{ resourceManager, authority, blobDomain string }

func (a *Account) environment() (environment, bool) {
	switch a.Environment {
	case "", "public":
		return environment{"https://management.azure.com", "https://login.microsoftonline.com/", "blob.core.windows.net"}, true
	case "usgovernment":
		return environment{"https://management.usgovcloudapi.net", "https://login.microsoftonline.us/", "blob.core.usgovcloudapi.net"}, true
	case "china":
		return environment{"https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn/", "blob.core.chinacloudapi.cn"}, true
	}
	return environment{}, false
}

// complete fills in the defaults and checks the result.
func (a *Account) complete() error {
	env, ok := a.environment()
	if !ok {
		return job.Usagef("the environment %q is not public, usgovernment or china", a.Environment)
	}
	a.Subscription = cmp.Or(a.Subscription, os.Getenv("AZURE_SUBSCRIPTION_ID"))
	a.Location = regionName(a.Location)
	a.ResourceManagerEndpoint = strings.TrimSuffix(cmp.Or(a.ResourceManagerEndpoint, env.resourceManager), "/")
	a.AuthorityEndpoint = cmp.Or(a.AuthorityEndpoint, os.Getenv("AZURE_AUTHORITY_HOST"), env.authority)
	return cmp.Or(
		subscriptionRule.check(a.Subscription),
		groupRule.check(a.ResourceGroup),
		regionRule.check(a.Location),
		checkEndpoint("Resource Manager", a.ResourceManagerEndpoint),
		checkEndpoint("authority", a.AuthorityEndpoint),
	)
}

// id returns the ID of something in the resource group, such as id("Microsoft.Compute/disks", name).
func (a *Account) id(kind, name string) string {
	return "/subscriptions/" + a.Subscription + "/resourceGroups/" + a.ResourceGroup + "/providers/" + kind + "/" + name
}

// checkEndpoint does not quote the value, into which someone may have pasted a SAS.
func checkEndpoint(of, endpoint string) error {
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "https" || u.Host == "" || safeurl.HasSecret(endpoint) {
		return job.Usagef("the %s endpoint must have the form https://HOST[:PORT][/PATH], since it is sent credentials", of)
	}
	return nil
}

// regionName turns a display name, which some replies have, into a name: West Europe is westeurope.
func regionName(region string) string {
	return strings.ToLower(strings.ReplaceAll(region, " ", ""))
}
