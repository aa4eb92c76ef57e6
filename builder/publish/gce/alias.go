package gce

import (
	"net/netip"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// parseAliasRanges reads LaunchOptions.AliasRanges. As with gcloud, one value may have several, between semicolons.
func parseAliasRanges(values []string) (aliases []*compute.AliasIpRange, err error) {
	var taken []netip.Prefix
	for _, value := range values {
		for text := range strings.SplitSeq(value, ";") {
			alias, fixed, err := parseAliasRange(text)
			if err != nil {
				return nil, err
			}
			for _, other := range taken {
				if other.Overlaps(fixed) {
					return nil, validate.Errorf("AliasRanges", "the alias ranges %s and %s overlap", other, fixed)
				}
			}
			aliases, taken = append(aliases, alias), append(taken, fixed)
		}
	}
	return aliases, nil
}

// parseAliasRange also returns the range's addresses, which are the zero value if GCE chooses them.
func parseAliasRange(text string) (_ *compute.AliasIpRange, fixed netip.Prefix, _ error) {
	name, addresses, named := strings.Cut(text, ":")
	if !named {
		name, addresses = "", text
	}
	cidr, onlySize := addresses, strings.HasPrefix(addresses, "/")
	if onlySize {
		cidr = "0.0.0.0" + addresses
	} else if !strings.Contains(addresses, "/") {
		cidr += "/32"
	}
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil || !prefix.Addr().Is4() || prefix.Bits() == 0 || named && !nameRule.MatchString(name) {
		return nil, fixed, validate.Errorf("AliasRanges", "the alias range %q is not valid: want a size such as /24, an IPv4 range "+
			"such as 10.4.0.0/24 or an address, any of which may follow a secondary range's name and a colon", text)
	}
	if prefix != prefix.Masked() {
		return nil, fixed, validate.Errorf("AliasRanges", "the alias range %q does not start at its first address: did you mean %s?", text, prefix.Masked())
	}
	if !onlySize {
		fixed = prefix
	}
	return &compute.AliasIpRange{SubnetworkRangeName: name, IpCidrRange: addresses}, fixed, nil
}
