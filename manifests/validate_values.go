package manifests

import (
	"bytes"
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
)

// This file has the rules that recipes and node configs share.
// They never quote a value, because any value of a node config may be a secret.

// rejectOtherKind reports whether the document is one of nodebake's other kinds. Its further problems would be noise.
func (v *validator) rejectOtherKind(kind, want string) bool {
	isOther := kind != want && slices.Contains([]string{KindImage, KindNode, KindLock, KindManifest}, kind)
	if isOther {
		v.add("kind", "want a document of kind %s here, not %s", want, kind)
	}
	return isOther
}

func (v *validator) header(apiVersion, kind, wantKind string) {
	v.oneOf("apiVersion", apiVersion, []string{APIVersion})
	v.oneOf("kind", kind, []string{wantKind})
}

// required reports whether the value is present.
func (v *validator) required(field, value string) bool {
	if value == "" {
		v.add(field, "is required")
	}
	return value != ""
}

func (v *validator) oneOf(field, value string, allowed []string) {
	switch {
	case slices.Contains(allowed, value):
	case len(allowed) > 2:
		v.add(field, "want one of %s", strings.Join(allowed, ", "))
	default:
		v.add(field, "want %s", strings.Join(allowed, " or "))
	}
}

// subsetOf validates a list of distinct allowed values.
func (v *validator) subsetOf(field string, values, allowed []string) {
	eachUnique(v, field, values, func(field, value string) string {
		v.oneOf(field, value, allowed)
		return value
	})
}

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// absolutePath validates a path in the image or on the node.
func (v *validator) absolutePath(field, p string) {
	switch {
	case !v.required(field, p):
	case !path.IsAbs(p):
		v.add(field, "want an absolute path, such as /etc/motd")
	case hasControl(p):
		v.add(field, "a path cannot hold a line break or another control character")
	case path.Clean(p) != p:
		v.add(field, `want a clean path, with no "." or ".." part and no doubled or final "/"`)
	case len(p) > 4095 || slices.ContainsFunc(strings.Split(p, "/"), func(name string) bool { return len(name) > 255 }):
		v.add(field, "too long: Linux allows 4095 bytes in a path and 255 in each name")
	}
}

func (v *validator) scriptText(field, text string) {
	if strings.Contains(text, "\x00") {
		v.add(field, "a script cannot hold a NUL character")
	}
}

var featureName = lazyregexp.New(`^[a-z0-9][a-z0-9-]{0,62}$`)

func (v *validator) featureName(field, name string) string {
	if !featureName.MatchString(name) {
		v.add(field, `want a feature's name: up to 63 lower-case letters, digits and "-"`)
	}
	return name
}

func (v *validator) mode(field, mode string) {
	if _, ok := parseMode(mode); !ok && mode != "" {
		v.add(field, `want three or four octal digits, such as "0644"`)
	}
}

// urlCharacters are those of RFC 3986, except for #, ' and brackets, which have a meaning in apt's source lines.
var urlCharacters = lazyregexp.New(`^[a-z]+://(([\w.~:%-]*@)?\[[0-9A-Fa-f:.]+\])?[\w.~:/?@!$&()*+,;=%-]*$`)

// url validates and parses a required URL. It returns nil if the URL is invalid.
func (v *validator) url(field, text string, schemes ...string) *url.URL {
	if !v.required(field, text) {
		return nil
	}
	if !slices.ContainsFunc(schemes, func(s string) bool { return strings.HasPrefix(text, s+"://") }) {
		v.add(field, "want a URL that starts with %s://", strings.Join(schemes, ":// or "))
		return nil
	}
	u, err := url.Parse(text)
	// apt decodes %0A before it passes a URL to its helpers, a line at a time.
	decoded, _ := url.PathUnescape(text)
	switch {
	case safeurl.Ambiguous(text) && err != nil:
		v.add(field, "not a valid URL; %s", safeurl.EscapeHint)
	case !urlCharacters.MatchString(text):
		v.add(field, "a URL cannot hold spaces, quotes, brackets, # or characters outside ASCII; write them as %%XX")
	case err != nil || hasControl(decoded):
		v.add(field, "not a valid URL; check its host, its port and its %% escapes")
	case u.Scheme == "file" && (u.Host != "" || u.Path == ""):
		v.add(field, "want an absolute path after file://")
	case u.Scheme != "file" && u.Hostname() == "":
		v.add(field, "the URL has no host")
	case u.Port() != "" && !isPort(u.Port()):
		v.add(field, "want a port from 1 to 65535")
	default:
		return u
	}
	return nil
}

func isPort(s string) bool {
	n, err := strconv.ParseUint(s, 10, 16)
	return err == nil && n > 0
}

const oldestKubernetesMinor = 29

var kubernetesVersion = lazyregexp.New(`^(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(\.(?:0|[1-9][0-9]{0,3}))?$`)

func (v *validator) kubernetesVersion(field, version string, needPatch bool) {
	m := kubernetesVersion.FindStringSubmatch(version)
	if needPatch && (m == nil || m[3] == "") {
		v.add(field, "want a full version, MAJOR.MINOR.PATCH, such as 1.37.3")
		return
	}
	if m == nil {
		v.add(field, "want a version such as 1.37 or 1.37.3")
		return
	}
	minor, _ := strconv.Atoi(m[2])
	if m[1] != "1" || minor < oldestKubernetesMinor {
		v.add(field, "want Kubernetes 1.%d or a later 1.x", oldestKubernetesMinor)
	}
}

// kubeletConfig validates kubelet.config for a Kubernetes version, which may be empty.
func (v *validator) kubeletConfig(raw json.RawMessage, version string) {
	if len(raw) == 0 {
		return
	}
	var config map[string]any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if decoder.Decode(&config) != nil {
		v.add("kubelet.config", "want a JSON object")
		return
	}
	for _, p := range kubeletconfig.Check(config, "kubelet.config", version) {
		v.add(p.Field, "%s", p.Message)
	}
}
