package apt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"
)

// needs returns the items of a package's Pre-Depends and Depends, such as "a (>= 1) | b".
func (c Control) needs() (items []string) {
	for item := range strings.SplitSeq(c.PreDepends+","+c.Depends, ",") {
		if trimmed := strings.TrimSpace(item); trimmed != "" {
			items = append(items, trimmed)
		}
	}
	return items
}

// RelatedNames returns the names in a package's Pre-Depends, Depends and Provides. They decide when dpkg configures it.
func (c Control) RelatedNames() [][][]string {
	return [][][]string{relations(c.PreDepends), relations(c.Depends), relations(c.Provides)}
}

// neededNames is needs with each item reduced to the names of its alternatives.
func (c Control) neededNames() [][]string { return relations(c.PreDepends + "," + c.Depends) }

var packageName = regexp.MustCompile(`[a-z0-9][a-z0-9+.-]*`)

// relations splits a field such as Depends into its items, each a list of alternatives' names.
// Unlike alternatives it also accepts the obsolete syntax that dpkg tolerates, such as "a (> 1)".
func relations(field string) [][]string {
	var items [][]string
	for item := range strings.SplitSeq(field, ",") {
		var names []string
		for alternative := range strings.SplitSeq(item, "|") {
			if name := packageName.FindString(alternative); name != "" {
				names = append(names, name)
			}
		}
		if names != nil {
			items = append(items, names)
		}
	}
	return items
}

// alternatives parses a relation. One that does not parse has none, and so is left to apt to judge.
func alternatives(relation string) []dependency.Possibility {
	parsed, err := dependency.Parse(relation)
	if err != nil {
		return nil
	}
	return parsed.GetAllPossibilities()
}

// satisfies reports whether a package is, or provides, one alternative of a relation; see Debian Policy 7.5.
func (c Control) satisfies(want dependency.Possibility) bool {
	if c.Package == want.Name && versionFits(c.Version, want.Version) {
		return true
	}
	return slices.ContainsFunc(alternatives(c.Provides), func(p dependency.Possibility) bool {
		return p.Name == want.Name && (want.Version == nil || p.Version != nil && versionFits(p.Version.Number, want.Version))
	})
}

func versionFits(text string, want *dependency.VersionRelation) bool {
	if want == nil {
		return true
	}
	v, err := version.Parse(text)
	return err == nil && want.SatisfiedBy(v)
}

// accepts reports whether other's version is good enough wherever c needs that package and has no alternative.
func (c Control) accepts(other Control) bool {
	return !slices.ContainsFunc(c.needs(), func(item string) bool {
		wants := alternatives(item)
		return len(wants) == 1 && wants[0].Name == other.Package && !other.satisfies(wants[0])
	})
}

func hasVersion(spec string) bool { return strings.Contains(spec, "=") }

// Names returns the name in each NAME or NAME=VERSION.
func Names(specs []string) (names []string) {
	for _, spec := range specs {
		name, _, _ := strings.Cut(spec, "=")
		names = append(names, name)
	}
	return names
}

// asRelations writes each NAME or NAME=VERSION as Depends does.
func asRelations(specs []string) (items []string) {
	for _, spec := range specs {
		if name, version, pinned := strings.Cut(spec, "="); pinned {
			spec = fmt.Sprintf("%s (= %s)", name, version)
		}
		items = append(items, spec)
	}
	return items
}
