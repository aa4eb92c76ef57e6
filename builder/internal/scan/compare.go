package scan

import (
	"path"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/osv"
	"github.com/nodebake/nodebake/builder/internal/source"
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
	isHidden := to.hiddenFrom(from)
	for _, f := range before.Findings {
		if !is.has(f) && !isHidden(f) {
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

// hiddenFrom returns a function that reports whether s may have the code of one of other's findings, without showing it.
func (s *subject) hiddenFrom(other *subject) func(Finding) bool {
	shown := map[string][]string{}
	for c, places := range s.components() {
		for _, place := range places {
			shown[c.Name] = append(shown[c.Name], path.Base(place))
		}
	}
	// A lock has no packages from files or scripts. A bundle lacks those too, with their binaries, and the whole system.
	onlyLock, onlyBundle := s.Format == source.Lock && other.Format != source.Lock, s.lacksSystem && !other.lacksSystem
	return func(f Finding) bool {
		if onlyBundle && f.Ecosystem != osv.Go || (onlyLock || onlyBundle) && shown[f.Package] == nil {
			return true
		}
		return slices.ContainsFunc(f.In, func(place string) bool {
			place = path.Base(place)
			hasGap := slices.Contains(s.gaps, gap{place: place}) || slices.Contains(s.gaps, gap{place, f.Package})
			return hasGap && !slices.Contains(shown[f.Package], place)
		})
	}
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
