package azure

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
	"github.com/nodebake/nodebake/internal/usage"
)

// These follow Azure's "Naming rules and restrictions".
var (
	subscriptionRule = validate.NewRule(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`, "the subscription's ID, a UUID")
	regionRule       = validate.NewRule(`[a-z][a-z0-9]+`, "a name such as westeurope")
	storageRule      = validate.NewRule(`[a-z0-9]{3,24}`, "3 to 24 lower-case letters and digits")
	sizeRule         = validate.NewRule(`(?i)(standard|basic)_[\w-]+`, "a size such as Standard_D2s_v5")
	versionRule      = validate.NewRule(`\d+\.\d+\.\d+`, "three numbers, such as 1.0.0")
	zoneRule         = validate.NewRule(`[1-9]`, "a zone's number, such as 1")

	groupRule = validate.NewRule(`[\pL\pN_().-]{0,89}[\pL\pN_()-]`,
		"up to 90 letters, digits and _().- with no dot at the end")
	galleryRule = validate.NewRule(`[[:alnum:]]([\w.]{0,78}[[:alnum:]])?`,
		"up to 80 letters and digits, with only dots and underscores between them (no hyphens)")
	definitionRule = validate.NewRule(`[[:alnum:]]([\w.-]{0,78}[[:alnum:]])?`,
		"up to 80 letters and digits, with only dots, hyphens and underscores between them")
	containerRule = validate.NewRule(`[a-z0-9][a-z0-9-]{1,61}[a-z0-9]`,
		"3 to 63 lower-case letters and digits, with only single hyphens between them")
	machineRule = validate.NewRule(`[[:alnum:]]([[:alnum:].-]{0,62}[[:alnum:]])?`,
		"up to 64 letters and digits, with only dots and hyphens between them")
	diskRule = validate.NewRule(`[[:alnum:]]([\w.-]{0,78}\w)?`,
		"up to 80 letters, digits and _.- with a letter or digit first, and no dot or hyphen at the end")
	userRule = validate.NewRule(`[a-z_][a-z0-9_-]{0,31}`,
		"up to 32 lower-case letters, digits, hyphens and underscores, with no digit or hyphen first")

	reservedUsers = []string{"root", "admin", "administrator", "user", "test", "guest"}
)

// maxTags leaves room for nodebake's own.
const maxTags = client.MaxTags - 3

func validateTags(tags map[string]string) error {
	if len(tags) > maxTags {
		return validate.Errorf("Tags", "there are %d tags, and Azure has room for %d beside nodebake's own", len(tags), maxTags)
	}
	seen := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		other, duplicate := seen[strings.ToLower(key)]
		switch {
		case duplicate:
			return validate.Errorf("Tags", "the tags %s and %s are the same to Azure, which ignores case", other, key)
		case key == "" || utf8.RuneCountInString(key) > 512 || strings.ContainsAny(key, `<>%&\?/`):
			return validate.Errorf("Tags", `the tag %q is not valid: want 1 to 512 characters, and none of <>%%&\?/`, key)
		case utf8.RuneCountInString(tags[key]) > 256:
			return validate.Errorf("Tags", "the value of the tag %s is longer than Azure's 256 characters", key)
		}
		seen[strings.ToLower(key)] = key
	}
	return nil
}

// resolve takes a resource's ID, or its name in the resource group. For a nested kind such
// as Microsoft.Network/virtualNetworks/subnets the name has a part for each level: NETWORK/SUBNET.
func (a *Account) resolve(option usage.Option, what, kind, nameOrID string) (*arm.ResourceID, error) {
	provider, path, _ := strings.Cut(kind, "/")
	levels := strings.Split(path, "/")
	id := nameOrID
	if names := strings.Split(nameOrID, "/"); len(names) == len(levels) {
		for i := range names {
			names[i] = levels[i] + "/" + names[i]
		}
		id = client.Account(*a).ID(provider, strings.Join(names, "/"))
	}
	parsed, err := arm.ParseResourceID(id)
	if err != nil || parsed.Name == "" || parsed.ResourceGroupName == "" ||
		!strings.EqualFold(parsed.ResourceType.String(), kind) || strings.ContainsAny(id, "?#% ") {
		form := "a name"
		if len(levels) > 1 {
			form = "the names of its " + strings.Join(levels, "/")
		}
		return nil, validate.Errorf(option, "the %s %q is neither the ID of a %s nor %s", what, nameOrID, kind, form)
	}
	return parsed, nil
}

// resolveInPlace replaces a name, unless it is empty, with the ID.
func (a *Account) resolveInPlace(option usage.Option, what, kind string, nameOrID *string) error {
	if *nameOrID == "" {
		return nil
	}
	id, err := a.resolve(option, what, kind, *nameOrID)
	if err != nil {
		return err
	}
	*nameOrID = id.String()
	return nil
}
