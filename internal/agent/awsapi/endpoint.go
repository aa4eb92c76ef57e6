package awsapi

import (
	"cmp"
	"os"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// domains has each partition that is not under amazonaws.com, by the start of its regions' names.
var domains = map[string]string{
	"cn-":      "amazonaws.com.cn",
	"eusc-":    "amazonaws.eu",
	"us-iso-":  "c2s.ic.gov",
	"us-isob-": "sc2s.sgov.gov",
	"eu-isoe-": "cloud.adc-e.uk",
	"us-isof-": "csp.hci.ic.gov",
}

var regionName = lazyregexp.New(`^[a-z]+(-[a-z]+)+-[0-9]+$`)

// IsRegion reports whether text has the form of a region's name, and so is safe in a host name.
func IsRegion(text string) bool { return regionName.MatchString(text) }

// Domain returns the DNS domain of a region's partition.
func Domain(region string) string {
	for prefix, domain := range domains {
		if strings.HasPrefix(region, prefix) {
			return domain
		}
	}
	return "amazonaws.com"
}

// Endpoint returns the URL of a service in a region, without a final slash: https://sts.eu-west-1.amazonaws.com.
// It does not look at the environment.
func Endpoint(service, region string) string {
	return "https://" + service + "." + region + "." + Domain(region)
}

// EndpointFromEnvironment returns what AWS_ENDPOINT_URL_SERVICE or AWS_ENDPOINT_URL says, without a final slash, or "".
func EndpointFromEnvironment(service string) string {
	id := strings.ToUpper(service)
	if service == "secretsmanager" {
		id = "SECRETS_MANAGER"
	}
	return strings.TrimSuffix(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_"+id), os.Getenv("AWS_ENDPOINT_URL")), "/")
}
