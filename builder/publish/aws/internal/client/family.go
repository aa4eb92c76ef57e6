package client

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
)

const (
	// RegionsTag lists, with spaces between them, regions that may have a copy of an AMI. Those copies may name more.
	RegionsTag = "nodebake-regions"
	// anyRegion stands for a list that is too long for a tag.
	anyRegion = "any"
)

// FamilyOf returns the family's tag, or else the name without the version or digest that ends a default name.
func FamilyOf(name string, tags []types.Tag) string {
	if family := TagValue(tags, publish.FamilyTag); family != "" {
		return family
	}
	digest := TagValue(tags, publish.DigestTag)
	for _, suffix := range []string{TagValue(tags, publish.VersionTag), digest[:min(12, len(digest))]} {
		if recipe, ok := strings.CutSuffix(name, "-"+suffix); ok && suffix != "" && recipe != "" {
			return recipe
		}
	}
	return name
}

// RegionsOf returns the regions that an AMI names, or nil if its copies could be anywhere.
func RegionsOf(image *types.Image) []string {
	names := strings.Fields(TagValue(image.Tags, RegionsTag))
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !RegionRule.MatchString(name) }) {
		return nil
	}
	return names
}

// JoinRegions returns a value for RegionsTag.
func JoinRegions(names []string) string {
	list := strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " ")
	if len(list) > MaxTagValue {
		return anyRegion
	}
	return list
}
