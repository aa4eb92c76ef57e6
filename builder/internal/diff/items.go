package diff

import (
	"maps"
	"slices"
)

// item is one entry of a section. Several items may have the same name.
type item struct {
	name, version, digest string
	scheme                versionScheme
	// fields are compared if both sides have them.
	fields map[string]string
}

// compareItems compares one section.
func compareItems(section string, from, to []item) []Change {
	byName := map[string][2][]item{}
	for side, items := range [][]item{from, to} {
		for _, it := range items {
			both := byName[it.name]
			both[side] = append(both[side], it)
			byName[it.name] = both
		}
	}
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, c := range compareNamed(byName[name][0], byName[name][1]) {
			c.Section, c.Name = section, name
			changes = append(changes, c)
		}
	}
	return changes
}

// matchers pair up items of the same name, from the closest match to the loosest.
var matchers = []func(a, b item) bool{
	func(a, b item) bool { return a.version == b.version && a.digest == b.digest },
	func(a, b item) bool { return a.version == b.version },
	func(a, b item) bool {
		return dottedNumbers.FindString(a.version) == dottedNumbers.FindString(b.version)
	},
	func(item, item) bool { return true },
}

// compareNamed compares the items of one name, such as two kubelets. What cannot be paired was added or removed.
func compareNamed(from, to []item) []Change {
	var changes []Change
	for _, matches := range matchers {
		var unpaired []item
		for _, a := range from {
			i := slices.IndexFunc(to, func(b item) bool { return matches(a, b) })
			if i < 0 {
				unpaired = append(unpaired, a)
				continue
			}
			changes = append(changes, comparePair(a, to[i])...)
			to = slices.Delete(to, i, i+1)
		}
		from = unpaired
	}
	for _, a := range from {
		changes = append(changes, Change{Kind: Removed, From: a.version, FromDigest: a.digest})
	}
	for _, b := range to {
		changes = append(changes, Change{Kind: Added, To: b.version, ToDigest: b.digest})
	}
	return changes
}

func comparePair(a, b item) []Change {
	var changes []Change
	if kind := kindOfChange(a, b); kind != "" {
		changes = append(changes, Change{Kind: kind, From: a.version, To: b.version, FromDigest: a.digest, ToDigest: b.digest})
	}
	for _, field := range slices.Sorted(maps.Keys(a.fields)) {
		if value, ok := b.fields[field]; ok && value != a.fields[field] {
			changes = append(changes, Change{Kind: Changed, Field: field, From: a.fields[field], To: value})
		}
	}
	return changes
}

// kindOfChange compares two items' versions and digests. It returns "" if they are not known to differ.
func kindOfChange(a, b item) Kind {
	order := compareVersions(max(a.scheme, b.scheme), a.version, b.version)
	switch {
	case order < 0:
		return Upgraded
	case order > 0:
		return Downgraded
	case a.version != b.version:
		return Changed
	case a.digest == b.digest || a.digest == "" || b.digest == "":
		return ""
	case a.version == "":
		return Changed
	}
	return Rebuilt
}
