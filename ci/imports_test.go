// Package ci holds the checks that concern the whole repository.
package ci

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/nodebake/nodebake/"

// areas names the parts of the repository. A package belongs to the first area that contains it.
// Each area may import itself and those in mayImport. docs/architecture.md draws the same graph.
var areas = []struct {
	name      string
	dirs      []string
	mayImport []string
}{
	{"tests", []string{"ci", "internal/fake", "internal/testenv"},
		[]string{"builder", "layers", "build", "agent", "initrd", "spec", "shared"}},
	{"agent command", []string{"cmd/nodebake-agent"}, []string{"agent", "initrd", "spec", "shared"}},
	{"commands", []string{"cmd"}, []string{"builder", "build", "agent", "spec", "shared"}},
	{"builder", []string{"builder"}, []string{"layers", "build", "initrd", "spec", "shared"}},
	{"layers", []string{"layers"}, []string{"build", "spec", "shared"}},
	{"build", []string{"internal/build"}, []string{"initrd", "spec", "shared"}},
	{"agent", []string{"internal/agent"}, []string{"spec", "shared"}},
	{"initrd", []string{"internal/initrd"}, []string{"spec", "shared"}},
	{"spec", []string{"manifests", "internal/spec"}, []string{"shared"}},
	{"shared", []string{"internal"}, nil},
}

func within(pkg, dir string) bool { return pkg == dir || strings.HasPrefix(pkg, dir+"/") }

func areaOf(pkg string) (name string, mayImport []string) {
	// A helper package such as imagetest is for tests, wherever it is. boottest is the product's "verify --boot".
	if strings.HasSuffix(pkg, "test") && path.Base(pkg) != "boottest" {
		pkg = "ci"
	}
	for _, area := range areas {
		if slices.ContainsFunc(area.dirs, func(dir string) bool { return within(pkg, dir) }) {
			return area.name, area.mayImport
		}
	}
	return "", nil
}

// importGraph maps each package to the packages of this module that it imports, on any system and outside its tests.
// It parses the files itself, so that "go test" knows which files the result depends on.
func importGraph(t *testing.T) map[string][]string {
	t.Helper()
	graph := map[string][]string{}
	for _, name := range sourceFiles(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		pkg := path.Dir(name)
		imports := graph[pkg]
		for _, spec := range file.Imports {
			full, _ := strconv.Unquote(spec.Path.Value)
			if imported, ours := strings.CutPrefix(full, module); ours && !slices.Contains(imports, imported) {
				imports = append(imports, imported)
			}
		}
		graph[pkg] = imports
	}
	return graph
}

// sourceFiles lists the repository's files with an extension, leaving out test data and what make writes.
func sourceFiles(t *testing.T, extension string) (names []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (slices.Contains([]string{".git", ".tools", "bin", "out"}, name) || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if path.Ext(name) == extension {
			names = append(names, name)
		}
		return nil
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("found %d %s files: %v", len(names), extension, err)
	}
	return names
}

func TestImportsPointOneWay(t *testing.T) {
	for pkg, imports := range importGraph(t) {
		from, mayImport := areaOf(pkg)
		if from == "" {
			t.Errorf("%s belongs to no area", pkg)
		}
		for _, imported := range imports {
			if to, _ := areaOf(imported); to != from && !slices.Contains(mayImport, to) {
				t.Errorf("%s (%s) must not import %s (%s)", pkg, from, imported, to)
			}
		}
	}
}

func TestPublishDoesNotLinkTheBuilder(t *testing.T) {
	graph := importGraph(t)
	var linked []string
	for pkg := range graph {
		if within(pkg, "builder/publish") {
			linked = append(linked, pkg)
		}
	}
	for i := 0; i < len(linked); i++ {
		for _, imported := range graph[linked[i]] {
			if slices.Contains([]string{"builder", "layers", "internal/build/apt", "internal/build/sandbox"}, imported) {
				t.Errorf("builder/publish links %s through %s", imported, linked[i])
			}
			if !slices.Contains(linked, imported) {
				linked = append(linked, imported)
			}
		}
	}
	if !slices.Contains(linked, "builder/internal/format") {
		t.Errorf("the walk found only %v", linked)
	}
}
