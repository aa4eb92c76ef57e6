package uki

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// moduleSet is what depmod recorded about a kernel's modules. Names are spelled
// with underscores, as the kernel spells them.
type moduleSet struct {
	modules map[string]*module
	builtIn map[string]bool
	byAlias map[string][]string
}

type module struct {
	path          string
	needs         []string // from modules.dep
	before, after []string // from modules.softdep: names or aliases, which need not exist
	aliases       []string
}

func readModules(root *tree.View, version string) (*moduleSet, error) {
	dir := modulesDir(version)
	s := &moduleSet{modules: map[string]*module{}, builtIn: map[string]bool{}, byAlias: map[string][]string{}}
	for _, file := range []struct {
		name string
		add  func(fields []string)
	}{
		{"modules.dep", func(fields []string) { s.addModule(dir, fields) }},
		{"modules.builtin", func(fields []string) { s.builtIn[moduleName(fields[0])] = true }},
		{"modules.softdep", s.addSoftDependencies},
		{"modules.alias", s.addAlias},
	} {
		content, err := readRequired(root, path.Join(dir, file.name),
			"check that base.kernel is a kernel package and that kmod is installed")
		if err != nil {
			return nil, err
		}
		eachRecord(content, file.add)
	}
	return s, nil
}

// eachRecord passes the fields of each line of one of depmod's files, except blank lines and comments.
func eachRecord(content []byte, visit func(fields []string)) {
	for line := range strings.Lines(string(content)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0][0] != '#' {
			visit(fields)
		}
	}
}

// addModule takes "PATH: PATH...".
func (s *moduleSet) addModule(dir string, fields []string) {
	m := &module{path: strings.TrimSuffix(fields[0], ":")}
	if !path.IsAbs(m.path) {
		m.path = path.Join(dir, m.path)
	}
	for _, p := range slices.Backward(fields[1:]) {
		m.needs = append(m.needs, moduleName(p))
	}
	s.modules[moduleName(m.path)] = m
}

// addSoftDependencies takes "softdep NAME pre: NAME... post: NAME...". Like
// modprobe, it ignores names that follow neither word.
func (s *moduleSet) addSoftDependencies(fields []string) {
	if len(fields) < 2 || s.modules[normalize(fields[1])] == nil {
		return
	}
	m, list := s.modules[normalize(fields[1])], new([]string)
	for _, field := range fields[2:] {
		switch field {
		case "pre:":
			list = &m.before
		case "post:":
			list = &m.after
		default:
			*list = append(*list, normalize(field))
		}
	}
}

// addAlias takes "alias PATTERN NAME".
func (s *moduleSet) addAlias(fields []string) {
	if len(fields) != 3 {
		return
	}
	alias, name := fields[1], normalize(fields[2])
	if m := s.modules[name]; m != nil {
		m.aliases = append(m.aliases, alias)
		s.byAlias[normalize(alias)] = append(s.byAlias[normalize(alias)], name)
	}
}

// resolve returns the modules that a name or alias stands for, if any.
func (s *moduleSet) resolve(name string) []string {
	if s.modules[name] != nil {
		return []string{name}
	}
	return s.byAlias[name]
}

// closure returns what the names stand for and all that it depends on, in the order of loading.
func (s *moduleSet) closure(names ...string) (order []string, err error) {
	seen := map[string]bool{}
	var visit func(names []string)
	visit = func(names []string) {
		for _, given := range names {
			for _, name := range s.resolve(given) {
				if seen[name] {
					continue
				}
				seen[name] = true
				m := s.modules[name]
				for _, need := range m.needs {
					if s.modules[need] == nil {
						err = fmt.Errorf("the module %s needs %s, which is not in modules.dep", name, need)
					}
				}
				visit(m.before)
				visit(m.needs)
				order = append(order, name)
				visit(m.after)
			}
		}
	}
	visit(names)
	return order, err
}

// moduleName turns kernel/drivers/block/xen-blkfront.ko.xz into xen_blkfront.
func moduleName(p string) string {
	name, _, _ := strings.Cut(path.Base(p), ".")
	return normalize(name)
}

func normalize(name string) string { return strings.ReplaceAll(name, "-", "_") }
