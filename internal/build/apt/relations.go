package apt

import (
	"slices"
	"strings"

	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"
)

// needs returns the items of a package's Pre-Depends and Depends, such as "a (>= 1) | b".
func (c Control) needs() []string { return splitItems(c.PreDepends + "," + c.Depends) }

func splitItems(field string) (items []string) {
	for item := range strings.SplitSeq(field, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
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

// satisfying returns the packages that meet one item of a relation, versions included.
func (g graph) satisfying(item string) (debs []*Deb) {
	for _, want := range alternatives(item) {
		debs = append(debs, only(g[want.Name], func(d *Deb) bool { return d.satisfies(want) })...)
	}
	return debs
}

func graphOf(controls []Control) graph {
	debs := make([]*Deb, len(controls))
	for i := range controls {
		debs[i] = &Deb{Control: controls[i]}
	}
	return newGraph(debs)
}
