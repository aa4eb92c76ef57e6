package aws

import (
	"strings"
	"unicode/utf8"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// maxTags leaves room for the tags that nodebake cannot do without: Name, and those of the digest, the version and the run.
	maxTags = client.TagLimit - 4
	// maxCandidateTags leaves room for the family, the regions and the state. Promotion uses the state's room to rename the others.
	maxCandidateTags = maxTags - 3
)

// validateTags applies the length limits of the EBS direct APIs, which are one below EC2's.
func validateTags(tags map[string]string) error {
	if len(tags) > maxTags {
		return validate.Errorf("Tags", "there are %d tags, and AWS has room for %d beside nodebake's own", len(tags), maxTags)
	}
	for key, v := range tags {
		switch {
		case key == "" || utf8.RuneCountInString(key) >= client.MaxTagKey || utf8.RuneCountInString(v) >= client.MaxTagValue:
			return validate.Errorf("Tags", "the tag %q needs a key of 1 to 127 characters and a value of at most 255", key)
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			return validate.Errorf("Tags", `the tag %s starts with "aws:", which AWS reserves`, key)
		}
	}
	return nil
}

func validateCandidateTags(tags map[string]string) error {
	if len(tags) > maxCandidateTags {
		return validate.Errorf("Tags", "there are %d tags, and a candidate has room for %d", len(tags), maxCandidateTags)
	}
	for key := range tags {
		if most := client.MaxTagKey - len(client.HeldPrefix); utf8.RuneCountInString(key) > most {
			return validate.Errorf("Tags", "the tag %q needs a key of at most %d characters on a candidate", key, most)
		}
	}
	return nil
}

// validateTagRoom requires room for the tags that a setting depends on.
func (o Options) validateTagRoom() error {
	switch {
	case o.Candidate:
		return validateCandidateTags(o.Tags)
	case o.Family != "" && len(o.Tags) >= maxTags:
		return validate.Errorf("Tags", "there are %d tags, and with a family AWS has room for %d", len(o.Tags), maxTags-1)
	}
	return nil
}
