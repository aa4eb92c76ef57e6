package aws

import (
	"regexp"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	amiNameCharacters   = `A-Za-z0-9 ()\[\]./'@_-`
	parameterCharacters = `A-Za-z0-9_.-`
	idSuffix            = `-[0-9a-f]{8,17}`
)

var (
	regionRule  = validate.NewRule(`[a-z]{2,}(-[a-z]+)+-\d+`, "a name such as eu-west-1")
	amiNameRule = validate.NewRule(`[`+amiNameCharacters+`]{3,128}`, "3 to 128 letters, digits, spaces and ()[]./-'@_")
	amiRule     = validate.NewRule(`ami`+idSuffix, "the ID of an AMI")
	parentRule  = validate.NewRule(`(ami|snap)`+idSuffix, "the ID of a snapshot or an AMI")
	subnetRule  = validate.NewRule(`subnet`+idSuffix, "the ID of a subnet")
	groupRule   = validate.NewRule(`sg`+idSuffix, "the ID of a security group")
	familyRule  = validate.NewRule(`[`+parameterCharacters+`]{1,128}`, "up to 128 letters, digits and _.-")
	shareRule   = validate.NewRule(
		`\d{12}|arn:aws[a-z-]*:organizations::\d{12}:(organization/o-[a-z0-9]+|ou/o-[a-z0-9]+/ou-[a-z0-9]+-[a-z0-9]+)`,
		"an account's ID, which has 12 digits, or the ARN of an organization or an organizational unit")
	parameterRule = validate.NewRule(`[`+parameterCharacters+`]+|(/[`+parameterCharacters+`]+){1,15}`,
		"a name such as /images/worker, of letters, digits and _.- in up to 15 levels")
	// keyRule's group is the key's region.
	keyRule = validate.NewRule(`arn:aws[a-z-]*:kms:([a-z0-9-]+):\d{12}:key/[\w-]+`, "a key's ARN, arn:aws:kms:REGION:ACCOUNT:key/ID")
	// nameTagRule is what a Name tag can hold and a filter can find. Filters treat * and ? as wildcards.
	nameTagRule = validate.NewRule(`[^*?\\[:cntrl:]]{0,255}`, `up to 255 characters, with no control character and none of * ? \`)

	volumeIDPattern     = regexp.MustCompile(`^vol` + idSuffix + `$`)
	allocationIDPattern = regexp.MustCompile(`^eipalloc` + idSuffix + `$`)
	notInAMIName        = regexp.MustCompile(`[^` + amiNameCharacters + `]`)
	notInParameter      = regexp.MustCompile(`[^` + parameterCharacters + `]`)
	reservedParameter   = regexp.MustCompile(`(?i)^/?(aws|ssm)`)
)

// defaultName is the recipe's name with the version, or else with the start of the digest.
func defaultName(recipe, version, digest string) string {
	suffix := "-" + version
	if version == "" {
		suffix += digest[:12]
	}
	recipe = notInAMIName.ReplaceAllString(recipe, "-")
	return recipe[:min(len(recipe), 128-len(suffix))] + suffix
}
