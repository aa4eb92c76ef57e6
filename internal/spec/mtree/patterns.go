package mtree

import (
	"fmt"
	"path"
	"strings"
)

// Patterns are absolute paths with the wildcards of path.Match. Each also matches everything below what it matches.
type Patterns []string

// Add validates a pattern, and adds it.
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
		pattern := strings.TrimSpace(line)
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		if err := p.Add(pattern); err != nil {
			return err
		}
	}
	return nil
}

// Match reports whether a pattern matches name or one of its parents.
func (p Patterns) Match(name string) bool {
	for _, pattern := range p {
		if matched, _ := path.Match(pattern, firstElements(name, strings.Count(pattern, "/"))); matched || pattern == "/" {
			return true
		}
	}
	return false
}

// firstElements cuts an absolute path after n elements.
func firstElements(p string, n int) string {
	for i := 1; i < len(p); i++ {
		if p[i] != '/' {
			continue
		}
		n--
		if n == 0 {
			return p[:i]
		}
	}
	return p
}
