package gce

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	namePattern    = `[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?`
	projectPattern = `(?:[a-z][-a-z0-9.]*:)?[a-z0-9][-a-z0-9]*[a-z0-9]`
	// scopePattern is what a link may have before "global/" or "regions/". Its group is the project.
	scopePattern = `(?:https?://[^/]+/compute/\w+/)?(?:projects/(` + projectPattern + `)/)?`
	// maxLabels leaves room, among GCE's 64, for nodebake's own.
	maxLabels = 61
	// maxCandidateLabels leaves room for a candidate's two more.
	maxCandidateLabels = maxLabels - 2
	// shortDigest is how much of the digest is in a default name.
	shortDigest = 12
)

var (
	nameRule     = validate.NewRule(namePattern, "up to 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last")
	projectRule  = validate.NewRule(projectPattern, "a project's ID, such as my-project")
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
	networkRule = validate.NewRule(`(`+scopePattern+`global/networks/)?`+namePattern,
		"a name, or projects/P/global/networks/NAME")
	subnetRule = validate.NewRule(`(`+scopePattern+`regions/[-a-z0-9]+/subnetworks/)?`+namePattern,
		"a name, or projects/P/regions/R/subnetworks/NAME")
	// imageRule's groups are the project, "family/" and the name.
	imageRule = validate.NewRule(`(?:`+scopePattern+`global/images/)?(family/)?(`+namePattern+`)`,
		"NAME or family/NAME, either of which may follow projects/P/global/images/")

	notInName = regexp.MustCompile(`[^a-z0-9]+`)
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

// makeName joins stem and suffix into a valid name, altering only the stem.
func makeName(stem, suffix string) string { return fitName(stem, 62-len(suffix)) + "-" + suffix }

// makeFamily returns the family for a recipe's name.
func makeFamily(recipe string) string { return fitName(recipe, 63) }

func fitName(stem string, length int) string {
	stem = strings.Trim(notInName.ReplaceAllString(strings.ToLower(stem), "-"), "-")
	if stem == "" || stem[0] < 'a' {
		stem = "image-" + stem
	}
	return strings.TrimRight(stem[:min(len(stem), length)], "-")
}

func imageLink(project, name string) string { return "projects/" + project + "/global/images/" + name }

// parseImageID takes what imageRule accepts. project is "" if the ID names none.
func parseImageID(id string) (project string, isFamily bool, name string) {
	match := imageRule.FindStringSubmatch(id)
	return match[1], match[2] != "", match[3]
}

// relativeLink returns a link from "projects/" on.
func relativeLink(link string) string { return link[max(0, strings.Index(link, "projects/")):] }

// qualify puts prefix before a bare name, and leaves a link alone.
func qualify(prefix, name string) string {
	if name == "" || strings.Contains(name, "/") {
		return name
	}
	return prefix + name
}

func sortedSet(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}
