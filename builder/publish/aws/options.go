package aws

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Options are the settings of Publish.
type Options struct {
	publish.Options
	Account
	// Encrypt asks for encrypted snapshots, by default with each region's default key.
	Encrypt bool
	// KMSKeys are the ARNs of keys: none, or one in each region that gets the image. They imply Encrypt.
	KMSKeys []string
	// CopyTo lists further regions that get the image.
	CopyTo []string
	// ShareWith lists the accounts that may launch the image and read its snapshot, in every region.
	ShareWith []string
	// Parent is the ID of an earlier snapshot or AMI. Only the blocks that differ from it are uploaded.
	Parent string
	// ParentImage is the file from which Parent was published. It saves asking AWS about each block.
	ParentImage string
}

const nameCharacters = `A-Za-z0-9 ()\[\]./'@_-`

var (
	nameForm    = regexp.MustCompile(`^[` + nameCharacters + `]{3,128}$`)
	notInName   = regexp.MustCompile(`[^` + nameCharacters + `]`)
	accountForm = regexp.MustCompile(`^\d{12}$`)
	keyForm     = regexp.MustCompile(`^arn:aws[a-z-]*:kms:([a-z0-9-]+):\d{12}:key/[\w-]+$`)
	idForm      = regexp.MustCompile(`^([a-z]+)-[0-9a-f]{8,17}$`)
)

// isID reports whether id is that of a thing of some kind, such as "ami".
func isID(kind, id string) bool {
	parts := idForm.FindStringSubmatch(id)
	return parts != nil && parts[1] == kind
}

func (o Options) check() error {
	switch {
	case o.Name != "" && !nameForm.MatchString(o.Name):
		return job.Usagef("the name %q is not 3 to 128 letters, digits, spaces and ()[]./-'@_", o.Name)
	case o.Parent != "" && !isID("snap", o.Parent) && !isID("ami", o.Parent):
		return job.Usagef("the parent %q is not the ID of a snapshot or an AMI", o.Parent)
	case o.ParentImage != "" && o.Parent == "":
		return job.Usagef("a parent's image file needs the parent's ID too")
	case o.Encrypt && len(o.KMSKeys) == 0 && len(o.ShareWith) > 0:
		return job.Usagef("sharing an encrypted image needs a KMS key of your own: AWS's default key cannot be shared")
	}
	for _, account := range o.ShareWith {
		if !accountForm.MatchString(account) {
			return job.Usagef("%q is not the ID of an account, which has 12 digits", account)
		}
	}
	for _, name := range o.CopyTo {
		if err := checkRegion(name); err != nil {
			return err
		}
	}
	return cmp.Or(checkTags(o.Tags), job.CheckRootSize(o.RootSizeGiB, maxVolumeGiB), job.CheckOptions(o.Options))
}

// targets returns each region once, home first, with its key.
func (o Options) targets(s *session) ([]*target, error) {
	names := []string{s.config.Region}
	for _, name := range o.CopyTo {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	keys := map[string]string{}
	for _, key := range o.KMSKeys {
		parts := keyForm.FindStringSubmatch(key)
		switch {
		case parts == nil:
			return nil, job.Usagef("the KMS key %q is not a key's ARN, arn:aws:kms:REGION:ACCOUNT:key/ID", key)
		case !slices.Contains(names, parts[1]):
			return nil, job.Usagef("the KMS key %s is in %s, which does not get the image", key, parts[1])
		case keys[parts[1]] != "":
			return nil, job.Usagef("there are two KMS keys for %s", parts[1])
		}
		keys[parts[1]] = key
	}
	var targets []*target
	for _, name := range names {
		if len(keys) > 0 && keys[name] == "" {
			return nil, job.Usagef("there is no KMS key for %s, and a key works only in its own region", name)
		}
		targets = append(targets, &target{region: s.in(name), encrypt: o.Encrypt || len(keys) > 0, key: keys[name]})
	}
	return targets, nil
}

func defaultName(recipe, version, digest string) string {
	suffix := "-" + version
	if version == "" {
		suffix += digest[:12]
	}
	recipe = notInName.ReplaceAllString(recipe, "-")
	return recipe[:min(len(recipe), 128-len(suffix))] + suffix
}
