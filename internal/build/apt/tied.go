package apt

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// tiedVersions returns, as NAME=VERSION, the older versions of other packages that go with the versions in specs:
// curl needs just its own libcurl, and systemd-resolved just its own systemd. apt tries only the newest.
func (c *Client) tiedVersions(ctx context.Context, specs []string, pins pinSet) ([]string, error) {
	if !slices.ContainsFunc(specs, hasVersion) {
		return nil, nil
	}
	t := ties{pins: pins, versions: map[string][]Control{}, chosen: map[string]Control{}}
	if err := t.load(ctx, c, slices.AppendSeq(Names(specs), maps.Keys(pins))); err != nil {
		return nil, err
	}
	for _, spec := range specs {
		name, version, _ := strings.Cut(spec, "=")
		if i := slices.IndexFunc(t.versions[name], func(c Control) bool { return c.Version == version }); i >= 0 {
			t.chosen[name] = t.versions[name][i]
		}
	}
	var tied []string
	for {
		if err := t.load(ctx, c, t.needed()); err != nil {
			return nil, err
		}
		next, found := t.next()
		if !found {
			return tied, nil
		}
		t.chosen[next.Package] = next
		tied = append(tied, next.Package+"="+next.Version)
	}
}

// ties is the state of the search for such versions.
type ties struct {
	pins pinSet
	// versions has what the repositories list under a name, the newest first.
	versions map[string][]Control
	chosen   map[string]Control
}

func (t ties) load(ctx context.Context, c *Client, names []string) error {
	var unknown []string
	for _, name := range names {
		if _, known := t.versions[name]; !known {
			t.versions[name] = nil
			unknown = append(unknown, name)
		}
	}
	controls, err := c.show(ctx, "--all-versions", unknown)
	for _, control := range controls {
		t.versions[control.Package] = append(t.versions[control.Package], control)
	}
	return err
}

// needed returns the names that the chosen versions cannot do without.
func (t ties) needed() (names []string) {
	for _, control := range t.chosen {
		for _, item := range control.neededNames() {
			if len(item) == 1 {
				names = append(names, item[0])
			}
		}
	}
	return names
}

// next finds a package of which neither the pin nor the newest version goes with the chosen ones, and an older version does.
func (t ties) next() (Control, bool) {
	for _, name := range slices.Sorted(maps.Keys(t.versions)) {
		_, isChosen := t.chosen[name]
		p, isPinned := t.pins[name]
		if isChosen || isPinned && t.fits(p.control) {
			continue
		}
		if i := slices.IndexFunc(t.versions[name], t.fits); i > 0 {
			return t.versions[name][i], true
		}
	}
	return Control{}, false
}

func (t ties) fits(control Control) bool {
	for _, other := range t.chosen {
		if !control.accepts(other) || !other.accepts(control) {
			return false
		}
	}
	return true
}
