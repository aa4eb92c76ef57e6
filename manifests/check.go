package manifests

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// source is what a document was decoded from.
type source struct {
	// origins are indexed by a position's layer. Only a recipe may have several.
	origins []origin
	start   yamldoc.Position
	fields  *yamldoc.Result
}

// origin is a file, a stock recipe or a setting.
type origin struct {
	name string
	// dir is where its relative paths start from, or empty if that is unknown.
	dir       string
	isSetting bool
}

func (s *source) problem(p yamldoc.Problem) Problem {
	from := s.origins[p.Layer]
	if from.isSetting {
		p.Position = yamldoc.Position{}
	}
	return problemIn(from.name, p)
}

// checker collects a document's problems, and holds the checks that recipes and node
// configs share. Those quote no value, since any value of a node config may be a secret.
type checker struct {
	source   *source // nil for a document that was built in Go
	problems []Problem
}

func (c *checker) add(field, format string, args ...any) {
	if c.failed(field) {
		return
	}
	p := Problem{Field: field, Message: safeurl.Sprintf(format, args...)}
	if c.source != nil {
		at, ok := c.source.fields.Locate(field)
		if !ok {
			at = c.source.start
		}
		p = c.source.problem(yamldoc.Problem{Position: at, Field: field, Message: p.Message})
	}
	c.problems = append(c.problems, p)
}

// failed reports whether decoding has already complained about one of the fields.
func (c *checker) failed(fields ...string) bool {
	return c.source != nil && slices.ContainsFunc(fields, c.source.fields.Failed)
}

func (c *checker) decodingProblems() {
	for _, p := range c.source.fields.Problems {
		c.problems = append(c.problems, c.source.problem(p))
	}
}

func problemIn(file string, p yamldoc.Problem) Problem {
	return Problem{File: file, Line: p.Line, Column: p.Column, Field: p.Field, Message: safeurl.Text(p.Message)}
}

func (c *checker) err() error {
	if len(c.problems) == 0 {
		return nil
	}
	rank := func(p Problem) int {
		if c.source == nil {
			return 0
		}
		return slices.IndexFunc(c.source.origins, func(o origin) bool { return o.name == p.File })
	}
	slices.SortStableFunc(c.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return &ValidationError{Problems: slices.Compact(c.problems)}
}

// isOtherKind reports another of nodebake's documents, whose further problems would be noise.
func (c *checker) isOtherKind(kind, want string) bool {
	other := kind != want && slices.Contains([]string{KindImage, KindNode, KindLock, KindManifest}, kind)
	if other {
		c.add("kind", "want a document of kind %s here, not %s", want, kind)
	}
	return other
}

func (c *checker) header(apiVersion, kind, wantKind string) {
	c.choice("apiVersion", apiVersion, []string{APIVersion})
	c.choice("kind", kind, []string{wantKind})
}

func (c *checker) required(field, value string) bool {
	if value == "" {
		c.add(field, "is required")
	}
	return value != ""
}

// list calls check on each item, and reports the items for which it returns the
// same identity as for an earlier one. An empty identity is never a duplicate.
func list[T any](c *checker, field string, items []T, check func(field string, item T) (identity string)) {
	first := map[string]string{}
	for i, item := range items {
		at := yamldoc.Index(field, i)
		identity := check(at, item)
		if earlier, seen := first[identity]; seen {
			c.add(at, "duplicate of %s", earlier)
		} else if identity != "" {
			first[identity] = at
		}
	}
}

// choice checks a field that takes one of a few words.
func (c *checker) choice(field, value string, words []string) {
	switch {
	case slices.Contains(words, value):
	case len(words) > 2:
		c.add(field, "want one of %s", strings.Join(words, ", "))
	default:
		c.add(field, "want %s", strings.Join(words, " or "))
	}
}

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// absolutePath checks a path in the image or on the node.
func (c *checker) absolutePath(field, p string) {
	switch {
	case !c.required(field, p):
	case !path.IsAbs(p):
		c.add(field, "want an absolute path, such as /etc/motd")
	case hasControl(p):
		c.add(field, "a path cannot hold a line break or another control character")
	case path.Clean(p) != p:
		c.add(field, `want a clean path, with no "." or ".." part and no doubled or final "/"`)
	case len(p) > 4095 || slices.ContainsFunc(strings.Split(p, "/"), func(name string) bool { return len(name) > 255 }):
		c.add(field, "too long: Linux allows 4095 bytes in a path and 255 in each name")
	}
}

func (c *checker) mode(field, mode string) {
	if _, ok := parseMode(mode); !ok && mode != "" {
		c.add(field, `want three or four octal digits, such as "0644"`)
	}
}

// urlCharacters are those of RFC 3986 less #, ' and brackets, which apt's source lines give a meaning.
var urlCharacters = regexp.MustCompile(`^[a-z]+://(([\w.~:%-]*@)?\[[0-9A-Fa-f:.]+\])?[\w.~:/?@!$&()*+,;=%-]*$`)

// url returns nil for a bad URL.
func (c *checker) url(field, text string, schemes ...string) *url.URL {
	if !c.required(field, text) {
		return nil
	}
	if !slices.ContainsFunc(schemes, func(s string) bool { return strings.HasPrefix(text, s+"://") }) {
		c.add(field, "want a URL that starts with %s://", strings.Join(schemes, ":// or "))
		return nil
	}
	u, err := url.Parse(text)
	// apt decodes %0A before it passes a URL to its helpers, a line at a time.
	decoded, _ := url.PathUnescape(text)
	switch {
	case safeurl.Ambiguous(text) && err != nil:
		c.add(field, "not a valid URL; %s", safeurl.EscapeHint)
	case !urlCharacters.MatchString(text):
		c.add(field, "a URL cannot hold spaces, quotes, brackets, # or characters outside ASCII; write them as %%XX")
	case err != nil || hasControl(decoded):
		c.add(field, "not a valid URL; check its host, its port and its %% escapes")
	case u.Scheme == "file" && (u.Host != "" || u.Path == ""):
		c.add(field, "want an absolute path after file://")
	case u.Scheme != "file" && u.Hostname() == "":
		c.add(field, "the URL has no host")
	case u.Port() != "" && !isPort(u.Port()):
		c.add(field, "want a port from 1 to 65535")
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

var kubernetesVersion = regexp.MustCompile(`^(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(\.(?:0|[1-9][0-9]{0,3}))?$`)

func (c *checker) kubernetesVersion(field, version string, needPatch bool) {
	m := kubernetesVersion.FindStringSubmatch(version)
	switch {
	case needPatch && (m == nil || m[3] == ""):
		c.add(field, "want a full version, MAJOR.MINOR.PATCH, such as 1.34.3")
	case m == nil:
		c.add(field, "want a version such as 1.34 or 1.34.3")
	default:
		if minor, _ := strconv.Atoi(m[2]); m[1] != "1" || minor < oldestKubernetesMinor {
			c.add(field, "want Kubernetes 1.%d or a later 1.x", oldestKubernetesMinor)
		}
	}
}
