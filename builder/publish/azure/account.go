package azure

import (
	"cmp"
	"os"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Account says where resources are created. Credentials come from the SDK's DefaultAzureCredential.
type Account struct {
	// Subscription is an ID. It defaults to $AZURE_SUBSCRIPTION_ID.
	Subscription string
	// ResourceGroup is required, and must exist.
	ResourceGroup string
	// Location is a region, such as westeurope. Publish and Launch require it.
	Location string
	// Environment is public (the default), usgovernment or china. It chooses the endpoints.
	Environment string
	// ResourceManagerEndpoint replaces the environment's, and is then also the audience of its tokens.
	ResourceManagerEndpoint string
	// AuthorityEndpoint is Microsoft Entra ID's. It defaults to $AZURE_AUTHORITY_HOST, then to the environment's.
	AuthorityEndpoint string
}

// environments are Azure's separate clouds.
var environments = map[string]struct{ resourceManager, authority, blobDomain string }{
	"public":       {"https://management.azure.com", "https://login.microsoftonline.com/", "blob.core.windows.net"},
	"usgovernment": {"https://management.usgovcloudapi.net", "https://login.microsoftonline.us/", "blob.core.usgovcloudapi.net"},
	"china":        {"https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn/", "blob.core.chinacloudapi.cn"},
}

// complete fills in the defaults and validates the result.
func (a *Account) complete() error {
	if err := a.completeInAnyRegion(); err != nil {
		return err
	}
	return regionRule.Required("Location", "region", a.Location)
}

// completeInAnyRegion is complete for work on resources that exist, which are found without their region.
func (a *Account) completeInAnyRegion() error {
	a.Environment = cmp.Or(a.Environment, "public")
	env, ok := environments[a.Environment]
	if !ok {
		return validate.Errorf("Environment", "the environment %q is not public, usgovernment or china", a.Environment)
	}
	a.Subscription = cmp.Or(a.Subscription, os.Getenv("AZURE_SUBSCRIPTION_ID"))
	a.Location = client.RegionName(a.Location)
	a.ResourceManagerEndpoint = strings.TrimSuffix(cmp.Or(a.ResourceManagerEndpoint, env.resourceManager), "/")
	a.AuthorityEndpoint = cmp.Or(a.AuthorityEndpoint, os.Getenv("AZURE_AUTHORITY_HOST"), env.authority)
	return cmp.Or(
		subscriptionRule.Required("Subscription", "subscription", a.Subscription),
		groupRule.Required("ResourceGroup", "resource group", a.ResourceGroup),
		regionRule.Optional("Location", "region", a.Location),
		// Every endpoint is sent credentials, so none may be plain HTTP.
		validate.Endpoint("ResourceManagerEndpoint", "Resource Manager", a.ResourceManagerEndpoint, "https"),
		validate.Endpoint("AuthorityEndpoint", "authority", a.AuthorityEndpoint, "https"),
	)
}

// connect takes a complete account, and makes no request. The gallery may be in another subscription.
func (a Account) connect(j *job.Job, gallerySubscription string) (*client.Client, error) {
	return client.Connect(j, client.Account(a), gallerySubscription)
}
