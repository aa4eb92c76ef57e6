package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/transport"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

const (
	// azureResource is the same in every cloud of Azure's.
	azureResource = "https://storage.azure.com/"
	// azureVersion is the first with which a bad token gets a 401.
	azureVersion = "2019-12-12"
)

var (
	// azureHost matches an account's primary or secondary endpoint, with or without a DNS zone, and captures its domain.
	azureHost = lazyregexp.New(`^[a-z0-9]{3,24}(?:-secondary)?(?:\.z[0-9]{1,2})?\.blob\.([a-z.]+)(?::443)?$`)
	// azureClouds has the metadata service's name for the cloud of each domain.
	azureClouds = map[string]string{
		"core.windows.net":       "AzurePublicCloud",
		"storage.azure.net":      "AzurePublicCloud",
		"core.usgovcloudapi.net": "AzureUSGovernmentCloud",
		"core.chinacloudapi.cn":  "AzureChinaCloud",
	}
)

// azureCloudOf returns "" for a URL that is not a blob's, or that has credentials of its own.
func azureCloudOf(u *url.URL) string {
	match := azureHost.FindStringSubmatch(strings.ToLower(u.Host))
	if match == nil || u.Scheme != "https" || u.User != nil || u.Query().Has("sig") {
		return ""
	}
	return azureClouds[match[1]]
}

// readAzure tries without a token first, since Azure refuses even a public blob to an identity that has no role for it.
func (r *reader) readAzure(ctx context.Context) ([]byte, error) {
	data, err := transport.Download(ctx, r.transport, r.address)
	status, _ := errors.AsType[transport.StatusError](err)
	if status/100 != 4 {
		return data, err
	}
	ownCloud, cloudErr := r.onAzureCloud(ctx)
	if cloudErr != nil {
		return nil, r.noCredentials(cloudErr)
	}
	if !ownCloud {
		return nil, fault.From(err).WithHint("check the URL; a private blob needs a SAS, since this machine is not in the account's Azure cloud")
	}
	token, err := r.platform.AzureToken(ctx, azureResource, r.identity)
	if err != nil {
		return nil, r.noCredentials(fmt.Errorf("%w without a token, and %w", status, err))
	}
	resp, err := r.send(ctx, http.MethodGet, r.address, func(req *http.Request) {
		bearer(token)(req)
		req.Header.Set("X-Ms-Version", azureVersion)
	})
	if err != nil || resp.Status == http.StatusOK {
		return resp.Body, err
	}
	var cause error = transport.StatusError(resp.Status)
	if code := resp.Header.Get("X-Ms-Error-Code"); code != "" {
		cause = fmt.Errorf("%w: %.100s", cause, code)
	}
	return nil, r.refused(resp.Status, cause, false,
		`give the machine's managed identity the role "Storage Blob Data Reader" on the container, and check the account's firewall`)
}

// onAzureCloud reports whether the machine is in the same cloud as the account. Each has another operator, who must not see its token.
func (r *reader) onAzureCloud(ctx context.Context) (bool, error) {
	if r.platform.AzureCloud == nil {
		return false, nil
	}
	cloud, err := r.platform.AzureCloud(ctx)
	return strings.EqualFold(cloud, r.azureCloud), err
}
