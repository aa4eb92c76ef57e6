package gce

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// maxLabels leaves room, among GCE's 64, for nodebake's own.
	maxLabels = 61
	// maxCandidateLabels leaves room for a candidate's two more.
	maxCandidateLabels = maxLabels - 2
)

var (
	nameRule     = validate.NewRule(client.NamePattern, "up to 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last")
	bucketRule   = validate.NewRule(`[a-z0-9][-_.a-z0-9]{1,220}[a-z0-9]`, "a bucket's name, without gs:// or a path")
	locationRule = validate.NewRule(`[a-z]+\d*(-[a-z]+\d+)?`, "a region or multi-region, such as europe-west4 or eu")
	zoneRule     = validate.NewRule(`[a-z]+(-[a-z]+)+\d+-[a-z0-9]+`, "a zone, such as europe-west4-a")
	featureRule  = validate.NewRule(`[A-Z][A-Z0-9_]*`, "a name such as SEV_CAPABLE")
	platformRule = validate.NewRule(`[A-Za-z][A-Za-z0-9]*( [A-Za-z0-9]+)*`, `a name such as "Intel Ice Lake" or "AMD Milan"`)
	accountRule  = validate.NewRule(`default|[^@\s]+@[^@\s]+`, `an e-mail address, or "default"`)

	labelKeyRule = validate.NewRule(`[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}`,
		"up to 63 lower-case letters, digits, hyphens and underscores, with a letter first")
	labelValueRule = validate.NewRule(`[\p{Ll}\p{Lo}\p{N}_-]{0,63}`,
		"up to 63 lower-case letters, digits, hyphens and underscores")
	scopeRule = validate.NewRule(`(https://[-a-z.]+/auth/)?[a-z][-_.a-z]*`,
		"a URL, or its part after /auth/, such as devstorage.read_only")
	networkRule = validate.NewRule(`(`+client.ScopePattern+`global/networks/)?`+client.NamePattern,
		"a name, or projects/P/global/networks/NAME")
	subnetRule = validate.NewRule(`(`+client.ScopePattern+`regions/[-a-z0-9]+/subnetworks/)?`+client.NamePattern,
		"a name, or projects/P/regions/R/subnetworks/NAME")
)

func validateLabels(labels map[string]string, limit int) error {
	if len(labels) > limit {
		return validate.Errorf("Tags", "there are %d labels, and GCE has room for %d beside nodebake's own", len(labels), limit)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		err := cmp.Or(labelKeyRule.Required("Tags", "label", key), labelValueRule.Required("Tags", "label "+key+"'s value", labels[key]))
		if err != nil {
			return err
		}
	}
	return nil
}
