package ci

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub drops these characters from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	link        = regexp.MustCompile(`\]\(([^():\s]+)\)`)
	// pageName matches a page that a message or a comment refers to.
	pageName = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// linkTargets returns every "PAGE#ANCHOR" of the docs.
func linkTargets(t *testing.T) map[string]bool {
	targets := map[string]bool{}
	for _, page := range sourceFiles(t, ".md") {
		seen := map[string]int{}
		for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(read(t, page), ""), -1) {
			anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			repeats := seen[anchor]
			seen[anchor]++
			if repeats > 0 {
				anchor += fmt.Sprint("-", repeats)
			}
			targets[page+"#"+anchor] = true
		}
	}
	return targets
}

func TestLinksResolve(t *testing.T) {
	targets := linkTargets(t)
	check := func(from, file, anchor string) {
		if _, err := os.Stat("../" + file); err != nil || anchor != "" && !targets[file+"#"+anchor] {
			t.Errorf("%s refers to %s#%s, which does not exist", from, file, anchor)
		}
	}
	for _, page := range sourceFiles(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(fencedCode.ReplaceAllString(read(t, page), ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			if file == "" {
				file = path.Base(page)
			}
			check(page, path.Join(path.Dir(page), file), anchor)
		}
	}
	for _, extension := range []string{".go", ".yaml", ".hcl"} {
		for _, source := range sourceFiles(t, extension) {
			if strings.HasSuffix(source, "_test.go") {
				continue
			}
			for _, name := range pageName.FindAllString(read(t, source), -1) {
				file, anchor, _ := strings.Cut(name, "#")
				check(source, file, anchor)
			}
		}
	}
}

// sourcePath matches a path in the repository that a page sets as code. One with a placeholder, such as NAME, does not match.
var sourcePath = regexp.MustCompile("`((?:builder|ci|cmd|internal|layers|manifests)/[a-z0-9_./*-]+)`")

func TestContributorPagesNameRealFiles(t *testing.T) {
	for _, page := range []string{"docs/architecture.md", "docs/design-notes.md", "docs/testing.md"} {
		for _, match := range sourcePath.FindAllStringSubmatch(read(t, page), -1) {
			if found, _ := filepath.Glob("../" + match[1]); len(found) == 0 {
				t.Errorf("%s names %s, which does not exist", page, match[1])
			}
		}
	}
}
