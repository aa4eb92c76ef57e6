package client

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	NamePattern    = `[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?`
	projectPattern = `(?:[a-z][-a-z0-9.]*:)?[a-z0-9][-a-z0-9]*[a-z0-9]`
	// ScopePattern is what a link may have before "global/" or "regions/". Its group is the project.
	ScopePattern = `(?:https?://[^/]+/compute/\w+/)?(?:projects/(` + projectPattern + `)/)?`
	// ShortDigest is how much of the digest is in a default name.
	ShortDigest = 12
)

var (
	ProjectRule = validate.NewRule(projectPattern, "a project's ID, such as my-project")
	// ImageRule's groups are the project, "family/" and the name.
	ImageRule = validate.NewRule(`(?:`+ScopePattern+`global/images/)?(family/)?(`+NamePattern+`)`,
		"NAME or family/NAME, either of which may follow projects/P/global/images/")

	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// MakeName joins stem and suffix into a valid name, altering only the stem.
func MakeName(stem, suffix string) string { return fitName(stem, 62-len(suffix)) + "-" + suffix }

// MakeFamily returns the family for a recipe's name.
func MakeFamily(recipe string) string { return fitName(recipe, 63) }

func fitName(stem string, length int) string {
	stem = strings.Trim(notInName.ReplaceAllString(strings.ToLower(stem), "-"), "-")
	if stem == "" || stem[0] < 'a' {
		stem = "image-" + stem
	}
	return strings.TrimRight(stem[:min(len(stem), length)], "-")
}

func ImageLink(project, name string) string { return "projects/" + project + "/global/images/" + name }

// ParseImageID takes what ImageRule accepts. project is "" if the ID names none.
func ParseImageID(id string) (project string, isFamily bool, name string) {
	match := ImageRule.FindStringSubmatch(id)
	return match[1], match[2] != "", match[3]
}

// RelativeLink returns a link from "projects/" on.
func RelativeLink(link string) string { return link[max(0, strings.Index(link, "projects/")):] }

func SortedSet(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func Without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}
