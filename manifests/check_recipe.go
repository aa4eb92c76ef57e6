package manifests

import (
	// The reference parser accepts only the digests whose hashes are linked in.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"

	"github.com/nodebake/nodebake/internal/spec/containerd"
)

type recipeChecker struct {
	checker
	// dir is where local files are looked for. If it is empty they are not.
	dir string
	// locals are the paths on the build host that the recipe names, by field.
	locals map[string]string
}

var (
	fileName       = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	releaseVersion = regexp.MustCompile(`^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?$`)
	// imagePattern is what kubelet matches images with: globs are allowed in the host only.
	imagePattern = regexp.MustCompile(`^[A-Za-z0-9*-]+(\.[A-Za-z0-9*-]+)*(:[0-9]{1,5})?(/[a-z0-9._/-]*)?$`)
	// unitName follows systemd.unit(5), but a leading "-" would make it an option of systemctl.
	unitName = regexp.MustCompile(
		`^[\w:][\w:.\\-]*(@[\w:.\\@-]*)?\.(service|socket|device|mount|automount|swap|target|path|timer|slice|scope)$`)
)

const wantFileName = `want up to 63 letters, digits, ".", "_" and "-", starting with a letter or digit`

func (c *recipeChecker) recipe(r *Recipe) {
	c.header(r.APIVersion, r.Kind, KindImage)
	if c.required("name", r.Name) && !fileName.MatchString(r.Name) {
		c.add("name", wantFileName)
	}
	c.base(r.Base)
	c.release("containerd.version", r.Containerd.Version)
	c.containerdConfig("containerd.config", r.Containerd.Config)
	c.release("runc.version", r.Runc.Version)
	c.release("cni.version", r.CNI.Version)
	c.kubernetes(r.Kubernetes)
	list(&c.checker, "images", r.Images, c.image)
	c.files("files", r.Files)
	list(&c.checker, "run", r.Run, c.script)
	c.units(r.Units)
	c.features(r.Features)
	c.disk(r.Disk)
	c.secureBoot(r.SecureBoot)
	list(&c.checker, "formats", r.Formats, func(field, format string) string {
		c.choice(field, format, Formats())
		return format
	})
}

// shown quotes a value of a recipe, unless it might be a URL with a password or signature in it.
func shown(value string) string {
	if len(value) > 100 || strings.ContainsAny(value, "@?") || strings.Contains(value, "://") {
		return "this"
	}
	return fmt.Sprintf("%q", value)
}

func (c *recipeChecker) release(field, version string) {
	if version != VersionAuto && version != VersionDistro && !releaseVersion.MatchString(version) {
		c.add(field, "want %s, %s or a full upstream version, MAJOR.MINOR.PATCH", VersionAuto, VersionDistro)
	}
}

func (c *recipeChecker) containerdConfig(field, text string) {
	if _, err := containerd.Parse(field, []byte(text)); err != nil {
		c.add(field, "%v", errors.Unwrap(err))
	}
}

func (c *recipeChecker) kubernetes(k Kubernetes) {
	if c.required("kubernetes.version", k.Version) {
		c.kubernetesVersion("kubernetes.version", k.Version, true)
	}
	list(&c.checker, "kubernetes.extraVersions", k.ExtraVersions, func(field, version string) string {
		c.kubernetesVersion(field, version, true)
		if version == k.Version {
			c.add(field, "duplicate of kubernetes.version")
			return ""
		}
		return version
	})
	c.registry("kubernetes.imageRepository", k.ImageRepository)
	list(&c.checker, "kubernetes.credentialProviders", k.CredentialProviders, c.credentialProvider)
}

// registry checks the part of an image reference that comes before the image's own name.
func (c *recipeChecker) registry(field, prefix string) {
	if _, err := reference.ParseNormalizedNamed(prefix + "/image"); err != nil {
		c.add(field, "%s is not a registry; want HOST[:PORT][/PATH], with no scheme, tag or final /", shown(prefix))
	}
}

func (c *recipeChecker) credentialProvider(field string, p CredentialProvider) string {
	if c.required(field+".name", p.Name) && !fileName.MatchString(p.Name) {
		c.add(field+".name", wantFileName)
	}
	if len(p.URLs) == 0 {
		c.add(field+".urls", "is required")
	}
	c.download(field, p.Download)
	if len(p.MatchImages) == 0 {
		c.add(field+".matchImages", "is required")
	}
	list(&c.checker, field+".matchImages", p.MatchImages, func(field, pattern string) string {
		if !imagePattern.MatchString(pattern) {
			c.add(field, `want HOST[:PORT][/PATH] with * only in the host, such as "*.azurecr.io"`)
		}
		return pattern
	})
	list(&c.checker, field+".args", p.Args, func(field, arg string) string {
		if hasControl(arg) {
			c.add(field, "an argument cannot hold a line break or another control character")
		}
		return ""
	})
	if d, err := time.ParseDuration(p.CacheDuration); p.CacheDuration != "" && (err != nil || d < 0) {
		c.add(field+".cacheDuration", "want a duration such as 10m or 12h")
	}
	return p.Name
}

func (c *recipeChecker) image(field string, image Image) string {
	if image.From != "" {
		c.local(field+".from", image.From)
	}
	if c.source == nil || c.source.fields.Given(field+".ref") || image.Ref == "" {
		field += ".ref"
	}
	if !c.required(field, image.Ref) {
		return ""
	}
	named, err := reference.ParseNormalizedNamed(image.Ref)
	switch {
	case err == nil:
		return reference.TagNameOnly(named).String()
	case strings.Contains(err.Error(), "lowercase"):
		c.add(field, "%s is not an image reference: its name must be in lower case", shown(image.Ref))
	default:
		c.add(field, "%s is not an image reference; want [HOST/]NAME[:TAG][@sha256:DIGEST]", shown(image.Ref))
	}
	return ""
}

func scriptLayers() []string {
	return []string{"base", "containerd", "cni", "kubernetes", "mounter", "agent", "files", "run"}
}

func (c *recipeChecker) script(field string, s Script) string {
	if c.required(field+".script", strings.TrimSpace(s.Script)) && strings.Contains(s.Script, "\x00") {
		c.add(field+".script", "a script cannot hold a NUL character")
	}
	list(&c.checker, field+".needs", s.Needs, func(field, layer string) string {
		c.choice(field, layer, scriptLayers())
		return layer
	})
	return ""
}

func (c *recipeChecker) unit(field, name string) string {
	switch {
	case len(name) <= 255 && unitName.MatchString(name):
	case len(name) <= 200 && unitName.MatchString(name+".service"):
		c.add(field, "want a unit's full name, with its type, such as %s.service", name)
	default:
		c.add(field, "%s is not the name of a systemd unit, such as iscsid.service", shown(name))
	}
	return name
}

func (c *recipeChecker) units(u Units) {
	list(&c.checker, "units.enable", u.Enable, c.unit)
	list(&c.checker, "units.mask", u.Mask, func(field, name string) string {
		if i := slices.Index(u.Enable, name); i >= 0 {
			c.add(field, "is also in units.enable[%d]; a unit cannot be both enabled and masked", i)
		}
		return c.unit(field, name)
	})
}
