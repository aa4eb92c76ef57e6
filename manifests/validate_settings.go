package manifests

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/pemcerts"
	"github.com/nodebake/nodebake/internal/spec/sysctl"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

var (
	zoneName = lazyregexp.New(`^[A-Za-z][\w+-]*(/[A-Za-z][\w+-]*)*$`)
	// sysctlName allows the globs of sysctl.d(5), and the characters of an interface's name.
	sysctlName = lazyregexp.New(`^[a-z][a-z0-9_]*([./][\w*?@:+-]+)+$`)
)

// kubeletSysctls are set by kubelet as it starts. Under protectKernelDefaults it exits on another value instead.
var kubeletSysctls = map[string]string{
	"vm.overcommit_memory": "1", "vm.panic_on_oom": "0", "kernel.panic": "10", "kernel.panic_on_oops": "1",
	"kernel.keys.root_maxkeys": "1000000", "kernel.keys.root_maxbytes": "25000000",
}

// settings validates the keys that configure the operating system and kubelet.
func (v recipeValidator) settings(r *Recipe) {
	v.kubeletConfig(r.Kubelet.Config, newestMinor(append([]string{r.Kubernetes.Version}, r.Kubernetes.ExtraVersions...)))
	v.users(r.Users)
	if r.Timezone != "" && !zoneName.MatchString(r.Timezone) {
		v.add("timezone", "%s is not the name of a time zone, such as Europe/Berlin or UTC", quote(r.Timezone))
	}
	v.sysctls(r.Sysctls)
	eachUnique(v.validator, "modules", r.Modules, v.module)
	each("trustedCAs", r.TrustedCAs, v.trustedCA)
}

// newestMinor returns 1.MINOR of the newest among some Kubernetes versions.
func newestMinor(versions []string) string {
	var newest int
	for _, version := range versions {
		if m := kubernetesVersion.FindStringSubmatch(version); m != nil {
			minor, _ := strconv.Atoi(m[2])
			newest = max(newest, minor)
		}
	}
	return "1." + strconv.Itoa(newest)
}

// What YAML or a shell would read otherwise than the kernel does.
var (
	yamlBoolean = lazyregexp.New(`^(?i:true|false|yes|no|on|off)$`)
	yamlNumber  = lazyregexp.New(`^-?(\d+(_\d+)+|\d+(\.\d+)?[eE]\+?\d+)$`)
	quotedValue = lazyregexp.New(`^(".*"|'.*')$`)
)

func (v recipeValidator) sysctls(settings map[string]string) {
	spellings := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		field, name, value := yamldoc.Key("sysctls", key), sysctl.Dotted(key), strings.TrimSpace(settings[key])
		switch fixed := kubeletSysctls[name]; {
		case !sysctlName.MatchString(key):
			v.add(field, "want a kernel parameter as sysctl names it, such as vm.max_map_count")
		case spellings[name] != "":
			v.add(field, "duplicate of %s", spellings[name])
		case value == "" && v.source != nil && !v.given(field):
			v.add(field, `has no value; write "" for an empty one`)
		case hasControl(strings.ReplaceAll(value, "\t", " ")):
			v.add(field, "a value cannot hold a line break or another control character")
		case yamlBoolean.MatchString(value):
			v.add(field, "the kernel takes 1 or 0, not %s", value)
		case yamlNumber.MatchString(value):
			v.add(field, "the kernel takes a number only as plain digits")
		case quotedValue.MatchString(value):
			v.add(field, "the kernel would get these quotes as part of the value; remove the inner ones")
		case fixed != "" && value != fixed:
			v.add(field, "kubelet sets this to %s as it starts, or exits under protectKernelDefaults; remove it", fixed)
		}
		spellings[name] = field
	}
}

func (v recipeValidator) module(field, name string) string {
	if !moduleName.MatchString(name) {
		v.add(field, "%s is not the name of a kernel module; put its options in a file under /etc/modprobe.d", quote(name))
	}
	return name
}

func (v recipeValidator) trustedCA(field, item string) {
	switch {
	case !v.required(field, item):
	case !pemcerts.IsPEM(item) && len(item) > 400:
		v.add(field, "want the path of a file or a PEM certificate, not base64")
	case pemcerts.IsPEM(item) || v.localFile(field, item):
		if _, err := pemcerts.Load(v.dir, item); err != nil {
			v.add(field, "%v", err)
		}
	}
}
