package mtree

import (
	"fmt"
	"path"
	"strings"
)

// Patterns are absolute paths with the wildcards of path.Match. Each also stands for all below what it matches.
type Patterns []string

// Add checks a pattern, and adds it.
func (p *Patterns) Add(pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil || !path.IsAbs(pattern) {
		return fmt.Errorf("%q is not an absolute path, with or without the wildcards *, ? and [...]", pattern)
	}
	*p = append(*p, path.Clean(pattern))
	return nil
}

// AddLines adds a pattern for each line that is not empty or a comment.
func (p *Patterns) AddLines(text string) error {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			if err := p.Add(line); err != nil {
				return err
			}
		}
	}
	return nil
}

// Match reports whether a pattern stands for name.
func (p Patterns) Match(name string) bool {
	for _, pattern := range p {
		if matched, _ := path.Match(pattern, firstNames(name, strings.Count(pattern, "/"))); matched || pattern == "/" {
			return true
		}
	}
	return false
}

// firstNames cuts an absolute path after n names.
func firstNames(p string, n int) string {
	for i := 1; i < len(p); i++ {
		if p[i] != '/' {
			continue
		}
		if n--; n == 0 {
			return p[:i]
		}
	}
	return p
}
