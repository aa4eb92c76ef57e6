package gce

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/safeurl"
)

const (
	namePattern    = `[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?`
	projectPattern = `(?:[a-z][-a-z0-9.]*:)?[a-z0-9][-a-z0-9]*[a-z0-9]`
	// linkPattern is what a full URL has before "projects/".
	linkPattern = `(?:https?://[^/]+/compute/\w+/)?`
	// mostLabels is GCE's 64, less nodebake's own.
	mostLabels = 61
)

// rule is the form that GCE demands of a setting.
type rule struct {
	form *regexp.Regexp
	want string
}

func newRule(pattern, want string) rule {
	return rule{regexp.MustCompile(`^(?:` + pattern + `)$`), want}
}

var (
	nameRule       = newRule(namePattern, "up to 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last")
	projectRule    = newRule(projectPattern, "a project's ID, such as my-project")
	bucketRule     = newRule(`[a-z0-9][-_.a-z0-9]{1,220}[a-z0-9]`, "a bucket's name, without gs:// or a path")
	locationRule   = newRule(`[a-z]+\d*(-[a-z]+\d+)?`, "a region or multi-region, such as europe-west4 or eu")
	zoneRule       = newRule(`[a-z]+(-[a-z]+)+\d+-[a-z0-9]+`, "a zone, such as europe-west4-a")
	featureRule    = newRule(`[A-Z][A-Z0-9_]*`, "a name such as SEV_CAPABLE")
	labelKeyRule   = newRule(`[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}`, "up to 63 lower-case letters, digits, hyphens and underscores, with a letter first")
	labelValueRule = newRule(`[\p{Ll}\p{Lo}\p{N}_-]{0,63}`, "up to 63 lower-case letters, digits, hyphens and underscores")
	accountRule    = newRule(`default|[^@\s]+@[^@\s]+`, "an e-mail address, or \"default\"")
	scopeRule      = newRule(`(https://[-a-z.]+/auth/)?[a-z][-_.a-z]*`, "a URL, or what it has after /auth/, such as devstorage.read_only")
	networkRule    = newRule(`(`+linkPattern+`(projects/`+projectPattern+`/)?global/networks/)?`+namePattern, "a name, or projects/P/global/networks/NAME")
	subnetRule     = newRule(`(`+linkPattern+`(projects/`+projectPattern+`/)?regions/[-a-z0-9]+/subnetworks/)?`+namePattern, "a name, or projects/P/regions/R/subnetworks/NAME")
	// imageRule's groups are the project, "family/" and the name.
	imageRule = newRule(`(?:`+linkPattern+`(?:projects/(`+projectPattern+`)/)?global/images/)?(family/)?(`+namePattern+`)`,
		"NAME or family/NAME, either of which may follow projects/P/global/images/")
)

func (r rule) check(what string, values ...string) error {
	for _, value := range values {
		if !r.form.MatchString(value) {
			return job.Usagef("the %s %q does not suit GCE: want %s", what, value, r.want)
		}
	}
	return nil
}

// optional is check for a setting that may be empty.
func (r rule) optional(what, value string) error {
	if value == "" {
		return nil
	}
	return r.check(what, value)
}

func (a Account) check() error {
	for _, endpoint := range []string{cmp.Or(a.ComputeEndpoint, computeHost), cmp.Or(a.StorageEndpoint, storageHost)} {
		if u, err := url.Parse(endpoint); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || safeurl.HasSecret(endpoint) {
			return job.Usagef("the endpoint %q is not a URL such as %s", safeurl.Redact(endpoint), computeHost)
		}
	}
	return projectRule.optional("project", a.Project)
}

func checkLabels(labels map[string]string) error {
	if len(labels) > mostLabels {
		return job.Usagef("there are %d labels, and GCE has room for %d beside nodebake's own", len(labels), mostLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if err := cmp.Or(labelKeyRule.check("label", key), labelValueRule.check("label "+key+"'s value", labels[key])); err != nil {
			return err
		}
	}
	return nil
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// fitName joins stem and suffix into a valid name, altering only the stem.
func fitName(stem, suffix string) string {
	stem = strings.Trim(notInNames.ReplaceAllString(strings.ToLower(stem), "-"), "-")
	if stem == "" || stem[0] < 'a' {
		stem = "image-" + stem
	}
	return strings.TrimRight(stem[:min(len(stem), 62-len(suffix))], "-") + "-" + suffix
}
