package apt

import (
	"maps"
	"slices"
)

// Stages splits the packages that apt has chosen in the order in which a server gets them: a stage for each of roots, with the
// packages that it selects and all that they need. A package to avoid comes before its own stage only if nothing else will do.
func Stages(debs []*Deb, avoid func(*Deb) bool, roots ...func(*Deb) bool) (stages [][]*Deb) {
	g, done := newGraph(debs), map[*Deb]bool{}
	for _, isRoot := range roots {
		before := maps.Clone(done)
		g.addNeeds(done, only(debs, isRoot), avoid)
		stages = append(stages, only(debs, func(d *Deb) bool { return done[d] && !before[d] }))
	}
	return stages
}

// Waves orders one stage into groups that dpkg can each unpack and then configure. Every Pre-Depends is met by an
// earlier group or stage, and every Depends by the same group at the latest. Within a group the given order is kept.
func Waves(debs, installed []*Deb) (waves [][]*Deb) {
	g, done := newGraph(slices.Concat(installed, debs)), map[*Deb]bool{}
	for _, d := range installed {
		done[d] = true
	}
	for len(done) < len(installed)+len(debs) {
		left := only(debs, func(d *Deb) bool { return !done[d] })
		wave := g.ready(left, done)
		if len(wave) == 0 {
			wave = left // a loop of Pre-Depends; dpkg will name it
		}
		for _, d := range wave {
			done[d] = true
		}
		waves = append(waves, wave)
	}
	return waves
}

// addNeeds adds some packages to set, and one package for each of their needs that set does not meet.
func (g graph) addNeeds(set map[*Deb]bool, queue []*Deb, avoid func(*Deb) bool) {
	for _, d := range queue {
		set[d] = true
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, item := range queue[0].needs() {
			c := g.satisfying(item)
			if len(c) == 0 || slices.ContainsFunc(c, func(d *Deb) bool { return set[d] }) {
				continue
			}
			choice := c[max(0, slices.IndexFunc(c, func(d *Deb) bool { return !avoid(d) }))]
			set[choice] = true
			queue = append(queue, choice)
		}
	}
}

// ready returns the largest part of left that can follow done.
func (g graph) ready(left []*Deb, done map[*Deb]bool) []*Deb {
	wave := only(left, func(d *Deb) bool { return g.met(d.PreDepends, func(d *Deb) bool { return done[d] }) })
	for {
		present := func(d *Deb) bool { return done[d] || slices.Contains(wave, d) }
		smaller := only(wave, func(d *Deb) bool { return g.met(d.Depends, present) })
		if len(smaller) == len(wave) {
			return wave
		}
		wave = smaller
	}
}

// met reports whether a relation holds. An item with no candidate is met by something installed beforehand.
func (g graph) met(field string, present func(*Deb) bool) bool {
	for _, item := range relations(field) {
		if c := g.candidates(item); len(c) > 0 && !slices.ContainsFunc(c, present) {
			return false
		}
	}
	return true
}
