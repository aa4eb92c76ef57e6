package apt

import (
	"maps"
	"slices"
	"strings"
)

// graph maps a name to the packages that are or provide it.
type graph map[string][]*Deb

func newGraph(debs []*Deb) graph {
	g := graph{}
	for _, d := range debs {
		g[d.Package] = append(g[d.Package], d)
	}
	for _, d := range debs {
		for _, provided := range relations(d.Provides) {
			g[provided[0]] = append(g[provided[0]], d)
		}
	}
	return g
}

// candidates returns the packages that can meet one item of a relation, the preferred one first.
func (g graph) candidates(alternatives []string) (debs []*Deb) {
	for _, name := range alternatives {
		debs = append(debs, g[name]...)
	}
	return debs
}

// Needed returns the sorted names of the installed packages that specs name or depend on, directly or not.
// Each spec is NAME or NAME=VERSION. Where several packages could meet a dependency, all count.
func Needed(installed []Control, specs []string) []string {
	g, needed := graphOf(installed), map[string]bool{}
	for queue := slices.Clone(specs); len(queue) > 0; queue = queue[1:] {
		name, _, _ := strings.Cut(queue[0], "=")
		for _, d := range g[name] {
			if !needed[d.Package] {
				needed[d.Package] = true
				queue = append(queue, slices.Concat(d.neededNames()...)...)
			}
		}
	}
	return slices.Sorted(maps.Keys(needed))
}

func graphOf(controls []Control) graph {
	debs := make([]*Deb, len(controls))
	for i := range controls {
		debs[i] = &Deb{Control: controls[i]}
	}
	return newGraph(debs)
}

// satisfying returns the packages that meet one item of a relation, versions included.
func (g graph) satisfying(item string) (debs []*Deb) {
	for _, want := range alternatives(item) {
		debs = append(debs, only(g[want.Name], func(d *Deb) bool { return d.satisfies(want) })...)
	}
	return debs
}

// meets reports whether any package meets one item of a relation.
func (g graph) meets(item string) bool { return len(g.satisfying(item)) > 0 }

func only(debs []*Deb, keep func(*Deb) bool) []*Deb {
	return slices.DeleteFunc(slices.Clone(debs), func(d *Deb) bool { return !keep(d) })
}
