package manifests

import (
	// The reference parser accepts only the digests whose hashes are linked in.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// recipeValidator has the rules for a recipe.
type recipeValidator struct {
	*validator
	// dir is where to look for local files. If it is empty, they are not looked for.
	dir string
	// localPaths, unless nil, collects the paths on the build host that the recipe names, by field.
	localPaths map[string]string
}

// The allowed values of a recipe's fields.
var (
	formats      = []string{"raw", "raw.zst", "qcow2", "vhd", "vmdk", "ova", "gce", "containerdisk", "bundle"} // the first is the default
	diskModes    = []string{DiskWritable, DiskSealed}
	scriptLayers = []string{"base", "containerd", "cni", "kubernetes", "mounter", "agent", "files", "run"}
)

// Formats returns the allowed values of Recipe.Formats.
func Formats() []string { return slices.Clone(formats) }

var (
	fileName       = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	releaseVersion = lazyregexp.New(`^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?$`)
	// imagePattern is what kubelet matches images with: globs are allowed in the host only.
	imagePattern = lazyregexp.New(`^[A-Za-z0-9*-]+(\.[A-Za-z0-9*-]+)*(:[0-9]{1,5})?(/[a-z0-9._/-]*)?$`)
	// unitName follows systemd.unit(5), except that it rejects a leading "-", which systemctl would read as an option.
	unitName = lazyregexp.New(
		`^[\w:][\w:.\\-]*(@[\w:.\\@-]*)?\.(service|socket|device|mount|automount|swap|target|path|timer|slice|scope)$`)
	moduleName = lazyregexp.New(`^\w[\w-]*$`)
	pciVendor  = lazyregexp.New(`^[0-9a-f]{4}$`)
	// mountPath excludes the characters that have a meaning in mount options.
	mountPath = lazyregexp.New(`^(/[A-Za-z0-9._-]+)+$`)
)

const wantFileName = `want up to 63 letters, digits, ".", "_" and "-", starting with a letter or digit`

func (v recipeValidator) recipe(r *Recipe) {
	v.header(r.APIVersion, r.Kind, KindImage)
	if v.required("name", r.Name) && !fileName.MatchString(r.Name) {
		v.add("name", wantFileName)
	}
	v.base(r.Base)
	v.release("containerd.version", r.Containerd.Version)
	v.containerdConfig("containerd.config", r.Containerd.Config)
	v.release("runc.version", r.Runc.Version)
	v.release("cni.version", r.CNI.Version)
	v.kubernetes(r.Kubernetes)
	eachUnique(v.validator, "images", r.Images, v.image)
	v.settings(r)
	v.files("files", r.Files)
	each("run", r.Run, v.script)
	v.units(r.Units)
	for _, name := range slices.Sorted(maps.Keys(r.Features)) {
		v.feature(yamldoc.Key("features", name), name, r.Features[name])
	}
	v.disk(r.Disk)
	v.secureBoot(r.SecureBoot)
	v.subsetOf("formats", r.Formats, formats)
	if i := slices.Index(r.Formats, "ova"); i >= 0 && r.Base.Arch == "arm64" {
		v.add(fmt.Sprintf("formats[%d]", i), "an OVA describes an amd64 machine, and base.arch is arm64; use vmdk for the disk alone")
	}
}

// quote quotes a value of a recipe for a message, unless it might be a URL with a password or signature in it.
func quote(value string) string {
	if len(value) > 100 || strings.ContainsAny(value, "@?") || strings.Contains(value, "://") {
		return "this"
	}
	return fmt.Sprintf("%q", value)
}

func (v recipeValidator) release(field, version string) {
	if version != VersionAuto && version != VersionDistro && !releaseVersion.MatchString(version) {
		v.add(field, "want %s, %s or a full upstream version, MAJOR.MINOR.PATCH", VersionAuto, VersionDistro)
	}
}

func (v recipeValidator) containerdConfig(field, text string) {
	if _, err := containerd.Parse(field, []byte(text)); err != nil {
		v.add(field, "%v", errors.Unwrap(err))
	}
}

func (v recipeValidator) kubernetes(k Kubernetes) {
	if v.required("kubernetes.version", k.Version) {
		v.kubernetesVersion("kubernetes.version", k.Version, true)
	}
	eachUnique(v.validator, "kubernetes.extraVersions", k.ExtraVersions, func(field, version string) string {
		v.kubernetesVersion(field, version, true)
		if version == k.Version {
			v.add(field, "duplicate of kubernetes.version")
			return ""
		}
		return version
	})
	v.registry("kubernetes.imageRepository", k.ImageRepository)
	eachUnique(v.validator, "kubernetes.credentialProviders", k.CredentialProviders, v.credentialProvider)
}

// registry validates the part of an image reference that comes before the image's own name.
func (v recipeValidator) registry(field, prefix string) {
	if _, err := reference.ParseNormalizedNamed(prefix + "/image"); err != nil {
		v.add(field, "%s is not a registry; want HOST[:PORT][/PATH], with no scheme, tag or final /", quote(prefix))
	}
}

func (v recipeValidator) credentialProvider(field string, p CredentialProvider) string {
	if v.required(field+".name", p.Name) && !fileName.MatchString(p.Name) {
		v.add(field+".name", wantFileName)
	}
	if len(p.URLs) == 0 {
		v.add(field+".urls", "is required")
	}
	v.download(field, p.Download)
	if len(p.MatchImages) == 0 {
		v.add(field+".matchImages", "is required")
	}
	eachUnique(v.validator, field+".matchImages", p.MatchImages, func(field, pattern string) string {
		if !imagePattern.MatchString(pattern) {
			v.add(field, `want HOST[:PORT][/PATH] with * only in the host, such as "*.azurecr.io"`)
		}
		return pattern
	})
	each(field+".args", p.Args, func(field, arg string) {
		if hasControl(arg) {
			v.add(field, "an argument cannot hold a line break or another control character")
		}
	})
	if d, err := time.ParseDuration(p.CacheDuration); p.CacheDuration != "" && (err != nil || d < 0) {
		v.add(field+".cacheDuration", "want a duration such as 10m or 12h")
	}
	return p.Name
}

func (v recipeValidator) image(field string, image Image) string {
	if image.From != "" {
		v.local(field+".from", image.From)
	}
	isShorthand := v.source != nil && !v.given(field+".ref") && image.Ref != ""
	if !isShorthand {
		field += ".ref"
	}
	if !v.required(field, image.Ref) {
		return ""
	}
	return v.imageRef(field, image.Ref)
}

// imageRef returns a valid reference in its full form.
func (v recipeValidator) imageRef(field, ref string) string {
	named, err := reference.ParseNormalizedNamed(ref)
	switch {
	case err == nil:
		return reference.TagNameOnly(named).String()
	case strings.Contains(err.Error(), "lowercase"):
		v.add(field, "%s is not an image reference: its name must be in lower case", quote(ref))
	default:
		v.add(field, "%s is not an image reference; want [HOST/]NAME[:TAG][@sha256:DIGEST]", quote(ref))
	}
	return ""
}

func (v recipeValidator) script(field string, s Script) {
	v.required(field+".script", strings.TrimSpace(s.Script))
	v.scriptText(field+".script", s.Script)
	v.subsetOf(field+".needs", s.Needs, scriptLayers)
}

func (v recipeValidator) unit(field, name string) string {
	switch {
	case len(name) <= 255 && unitName.MatchString(name):
	case len(name) <= 200 && unitName.MatchString(name+".service"):
		v.add(field, "want a unit's full name, with its type, such as %s.service", name)
	default:
		v.add(field, "%s is not the name of a systemd unit, such as iscsid.service", quote(name))
	}
	return name
}

func (v recipeValidator) units(u Units) {
	eachUnique(v.validator, "units.enable", u.Enable, v.unit)
	eachUnique(v.validator, "units.mask", u.Mask, func(field, name string) string {
		if i := slices.Index(u.Enable, name); i >= 0 {
			v.add(field, "is also in units.enable[%d]; a unit cannot be both enabled and masked", i)
		}
		return v.unit(field, name)
	})
}

func (v recipeValidator) feature(field, name string, f Feature) {
	v.featureName(field, name)
	if f.When.PCIVendor != "" && !pciVendor.MatchString(f.When.PCIVendor) {
		v.add(field+".when.pciVendor", `want four hexadecimal digits as "lspci -n" prints them, such as 10de`)
	}
	eachUnique(v.validator, field+".packages", f.Packages, func(field, spec string) string {
		return v.namedPackage(field, spec, "NAME or NAME=VERSION")
	})
	v.files(field+".files", f.Files)
	eachUnique(v.validator, field+".images", f.Images, v.image)
	eachUnique(v.validator, field+".modules", f.Modules, v.module)
	eachUnique(v.validator, field+".units", f.Units, v.unit)
	v.containerdConfig(field+".containerd", f.Containerd)
}

func (v recipeValidator) disk(d Disk) {
	if _, ok := parseSize(d.Size); !ok && d.Size != sizeAuto {
		v.add("disk.size", "want auto or a size such as 8GiB: a whole number of MiB up to 16TiB, in MiB, GiB or TiB")
	}
	v.oneOf("disk.mode", d.Mode, diskModes)
	if d.Mode == DiskWritable && len(d.Writable) > 0 {
		v.add("disk.writable", "applies only to disk.mode: %s; this root is writable already", DiskSealed)
	}
	readOnly, writable := sealed.Reserved()
	each("disk.writable", d.Writable, func(field, dir string) {
		if !mountPath.MatchString(dir) || path.Clean(dir) != dir {
			v.add(field, `want a directory such as /opt/data, in letters, digits, ".", "_" and "-", with no final "/"`)
			return
		}
		if other := sealed.Overlap(dir, readOnly); other != "" {
			v.add(field, "%s must stay verified", other)
			return
		}
		if other := sealed.Overlap(dir, writable); other != "" {
			v.add(field, "%s is writable already; writable directories cannot be nested", other)
			return
		}
		writable = slices.Concat(writable, []string{dir})
	})
}

func (v recipeValidator) secureBoot(s *SecureBoot) {
	if s != nil {
		v.keyFile("secureBoot.key", s.Key)
		v.keyFile("secureBoot.cert", s.Cert)
	}
}

// keyFile does not look for the file, because someone who only locks or validates the recipe may not have the key.
// It does not quote the value, which may be the key itself.
func (v recipeValidator) keyFile(field, name string) {
	if v.required(field, name) && (hasControl(name) || len(name) > 1000) {
		v.add(field, "want the path of a file, not its content")
		return
	}
	v.recordLocalPath(field, name)
}
