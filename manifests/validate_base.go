package manifests

import (
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/arch"
	"github.com/nodebake/nodebake/internal/spec/distro"
)

var (
	// packageName and packageVersion follow Debian Policy 5.6.1 and 5.6.12, but reject
	// a final "-", which tells apt to remove the package.
	packageName    = lazyregexp.New(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+.]$`)
	packageVersion = lazyregexp.New(`^[0-9]([A-Za-z0-9.+:~-]*[A-Za-z0-9.+~])?$`)
	aptComponent   = lazyregexp.New(`^\w[\w.+-]*(/\w[\w.+-]*)*$`)
	aptSuite       = lazyregexp.New(`^[\w./][\w.+~:/-]*$`)
	// kernelArg is one word to the kernel, which takes spaces only inside double quotes.
	kernelArg = lazyregexp.New(`^([!#-~]|"[ !#-~]*")+$`)
)

func (v recipeValidator) base(b Base) {
	v.supported("base.distro", b.Distro, distro.Distros())
	if r, ok := distro.Find("", b.Release); ok && b.Release != "" && b.Distro != r.Distro && slices.Contains(distro.Distros(), b.Distro) {
		v.add("base.release", "%s is a release of %s, and base.distro is %s; change that too", r.Name, r.Distro, b.Distro)
	} else {
		v.supported("base.release", b.Release, distro.Names(b.Distro))
	}
	v.supported("base.arch", b.Arch, arch.Names())
	v.loadedArch(b.Arch)
	if b.From != "" {
		v.ownBase(b)
	}
	if b.Mirror != "" {
		v.aptURL("base.mirror", b.Mirror)
	}
	// The default kernel contains the architecture, so an invalid one would be reported twice.
	if b.Kernel != "" && slices.Contains(arch.Names(), b.Arch) {
		v.namedPackage("base.kernel", b.Kernel, "NAME or NAME=VERSION")
		v.kernelArch(b)
	}
	eachUnique(v.validator, "base.components", b.Components, v.component)
	eachUnique(v.validator, "base.packages", b.Packages, v.anyPackage)
	eachUnique(v.validator, "base.repositories", b.Repositories, v.repository)
	eachUnique(v.validator, "base.kernelArgs", b.KernelArgs, v.kernelArg)
}

// kernelArch rejects a kernel whose name ends in another architecture, as Debian's do in their own.
func (v recipeValidator) kernelArch(b Base) {
	name, _, _ := strings.Cut(b.Kernel, "=")
	for _, other := range arch.Names() {
		if other != b.Arch && strings.HasSuffix(name, "-"+other) {
			v.add("base.kernel", "%s is for %s, and the image for %s; remove it, or move it to perArch.%[2]s", name, other, b.Arch)
		}
	}
}

// ownBase validates base.from, and rejects the keys that it takes the place of.
func (v recipeValidator) ownBase(b Base) {
	switch {
	case strings.Contains(b.From, "://"):
		v.add("base.from", "want a path, or an image reference with no scheme, such as registry.example.com/golden:13")
	case b.FromRegistry():
		v.imageRef("base.from", b.From)
	default:
		v.local("base.from", b.From)
	}
	const reason = "base.from brings its own apt sources; change those, or add to them with base.repositories"
	if len(b.Components) > 0 {
		v.add("base.components", reason)
	}
	if b.Security != nil {
		v.add("base.security", reason)
	}
}

func (v *validator) supported(field, value string, allowed []string) {
	if value != "" && !slices.Contains(allowed, value) {
		v.add(field, "this release of nodebake does not support %s; use %s", quote(value), strings.Join(allowed, " or "))
	}
}

// anyPackage validates an item of base.packages.
func (v recipeValidator) anyPackage(field, spec string) string {
	switch {
	case strings.Contains(spec, "://"):
		if u := v.url(field, spec, "https", "http"); u != nil && !strings.HasSuffix(u.Path, ".deb") {
			v.add(field, "want the URL of a file whose name ends in .deb")
		}
		return spec
	case strings.HasSuffix(spec, ".deb"):
		v.localFile(field, spec)
		return path.Clean(spec)
	}
	return v.namedPackage(field, spec, "NAME, NAME=VERSION, or the path or URL of a .deb file")
}

// namedPackage validates NAME or NAME=VERSION, and returns the name. want describes the forms that the field accepts.
func (v recipeValidator) namedPackage(field, spec, want string) string {
	name, version, pinned := strings.Cut(spec, "=")
	switch {
	case !packageName.MatchString(name) || strings.HasSuffix(name, ".deb"):
		v.add(field, "%s is not a package; want one %s", quote(spec), want)
	case pinned && !packageVersion.MatchString(version):
		v.add(field, "%s is not a Debian version, such as 1:2.3-4", quote(version))
	}
	return name
}

func (v recipeValidator) aptURL(field, text string) {
	if v.url(field, text, "https", "http", "file") != nil && strings.ContainsAny(text, "?$") {
		v.add(field, "a repository's URL cannot hold ? or $")
	}
}

func (v recipeValidator) component(field, name string) string {
	if !aptComponent.MatchString(name) {
		v.add(field, "%s is not one component, such as main or contrib", quote(name))
	}
	return name
}

func (v recipeValidator) repository(field string, r Repository) string {
	v.aptURL(field+".url", r.URL)
	flat := strings.HasSuffix(r.Suite, "/")
	switch {
	case !v.required(field+".suite", r.Suite):
	case !aptSuite.MatchString(r.Suite) || slices.Contains(strings.Split(r.Suite, "/"), ".."):
		v.add(field+".suite", "%s is not a suite, such as trixie, or / for a flat repository", quote(r.Suite))
	case flat && len(r.Components) > 0:
		v.add(field+".components", "a flat repository, whose suite ends in /, has no components")
	case !flat && len(r.Components) == 0:
		v.add(field+".components", "is required, such as [main], unless the suite ends in /")
	}
	eachUnique(v.validator, field+".components", r.Components, v.component)
	v.signingKey(field+".key", r.Key)
	if r.URL == "" {
		return ""
	}
	return strings.TrimSuffix(r.URL, "/") + " " + r.Suite
}

func (v recipeValidator) signingKey(field, key string) {
	const begin, end = "-----BEGIN PGP PUBLIC KEY BLOCK-----", "-----END PGP PUBLIC KEY BLOCK-----"
	text := strings.TrimSpace(key)
	switch {
	case !v.required(field, text):
	case !strings.Contains(text, "-----") && !strings.Contains(text, "\n"):
		v.localFile(field, key)
	case !strings.HasPrefix(text, begin+"\n") || !strings.HasSuffix(text, "\n"+end):
		v.add(field, "want the path of a key file, or a whole PGP PUBLIC KEY BLOCK with its line breaks (write it after |)")
	}
}

func (v recipeValidator) kernelArg(field, arg string) string {
	// The kernel drops the quotes before it reads the name.
	name, _, _ := strings.Cut(strings.ReplaceAll(arg, `"`, ""), "=")
	switch {
	case !kernelArg.MatchString(arg):
		v.add(field, "want one argument in printable ASCII, with no line break, and spaces only inside paired double quotes")
	case name == "root":
		v.add(field, "nodebake sets root= itself; remove it")
	case name == "--":
		v.add(field, "-- would hide the arguments after it from the kernel; remove it")
	}
	return arg
}
