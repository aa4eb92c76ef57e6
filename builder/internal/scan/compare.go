package scan

import (
	"path"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/osv"
)

// compare scans two subjects. An advisory is fixed only once no version of its package that it affects is left.
func compare(from, to *subject, db *osv.Database) (*Changes, error) {
	before, err := from.scan(db)
	if err != nil {
		return nil, err
	}
	after, err := to.scan(db)
	if err != nil {
		return nil, err
	}
	c := &Changes{Data: after.Data, Fixed: []Finding{}, New: []Finding{}, Open: []Finding{}, NotScanned: before.NotScanned}
	for _, phrase := range after.NotScanned {
		if !slices.Contains(c.NotScanned, phrase) {
			c.NotScanned = append(c.NotScanned, phrase)
		}
	}
	was, is := indexOf(before.Findings), indexOf(after.Findings)
	for _, f := range before.Findings {
		if !is.has(f) && !to.hides(f) {
			c.Fixed = append(c.Fixed, f)
		}
	}
	for _, f := range after.Findings {
		if was.has(f) {
			c.Open = append(c.Open, f)
		} else {
			c.New = append(c.New, f)
		}
	}
	return c, nil
}

// hides reports whether a finding was in a package or binary that this subject has, but cannot scan.
func (s *subject) hides(f Finding) bool {
	return slices.ContainsFunc(f.In, func(name string) bool { return slices.Contains(s.unknown, path.Base(name)) })
}

// index knows findings by package and name. It leaves out the release, so that an upgrade to the next one can be compared.
type index struct{ ids, names map[[2]string]bool }

func indexOf(findings []Finding) index {
	x := index{map[[2]string]bool{}, map[[2]string]bool{}}
	for _, f := range findings {
		x.ids[[2]string{f.Package, f.ID}] = true
		for _, name := range f.names() {
			x.names[[2]string{f.Package, name}] = true
		}
	}
	return x
}

// has does not go by a shared alias: two CVEs that one announcement gathers are still two.
func (x index) has(f Finding) bool {
	return x.names[[2]string{f.Package, f.ID}] ||
		slices.ContainsFunc(f.Aliases, func(alias string) bool { return x.ids[[2]string{f.Package, alias}] })
}
