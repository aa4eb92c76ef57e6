// Package ignore matches paths against patterns that mean what they do in a .gitignore file.
package ignore

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const anyDepth = "**"

// negatedClass rewrites git's [!a] as [^a], the only form that path.Match knows. The first pair leaves an escaped bracket alone.
var negatedClass = strings.NewReplacer(`\[`, `\[`, "[!", "[^")

type pattern struct {
	// names has a pattern of path.Match, or anyDepth, for each element of a path.
	names            []string
	negated, dirOnly bool
}

// Patterns are in the order given. The last that matches a path decides.
type Patterns []pattern

// Parse reads patterns. Unlike in git, a leading "./" is a leading "/", and a pattern that can match nothing is an error.
func Parse(texts ...string) (Patterns, error) {
	var all Patterns
	for _, text := range texts {
		p, err := parse(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a pattern such as *.log, /build or docs/**/*.png: %w", text, err)
		}
		all = append(all, p)
	}
	return all, nil
}

func parse(text string) (p pattern, err error) {
	text, p.negated = strings.CutPrefix(text, "!")
	text, p.dirOnly = strings.CutSuffix(text, "/")
	if !strings.Contains(text, "/") {
		p.names = []string{anyDepth}
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(strings.TrimPrefix(text, "./"), "/"), "/") {
		if name == "" || name == "." || name == ".." {
			return p, errors.New(`it has an empty, "." or ".." part`)
		}
		if strings.Contains(name, "[[:") {
			return p, errors.New("write a class as a range, such as [0-9]")
		}
		name = negatedClass.Replace(name)
		if _, err := path.Match(name, ""); err != nil {
			return p, errors.New(`it has an unfinished [ or \`)
		}
		p.names = append(p.names, name)
	}
	// "dir/**" is all that is in dir, and not dir itself.
	if p.names[len(p.names)-1] == anyDepth {
		p.names = append(p.names, "*")
	}
	return p, nil
}

// Match reports whether the patterns exclude a relative path. It does not consider
// the directories above it: the caller skips everything in an excluded directory.
func (all Patterns) Match(name string, isDir bool) bool {
	names := strings.Split(name, "/")
	for _, p := range slices.Backward(all) {
		if (isDir || !p.dirOnly) && match(p.names, names) {
			return !p.negated
		}
	}
	return false
}

// match backtracks only to the last anyDepth, so its time is at most the product of the two lengths.
func match(patterns, names []string) bool {
	p, n, retryP, retryN := 0, 0, -1, 0
	for n < len(names) {
		switch {
		case p < len(patterns) && patterns[p] == anyDepth:
			p++
			retryP, retryN = p, n
		case p < len(patterns) && matchName(patterns[p], names[n]):
			p, n = p+1, n+1
		case retryP >= 0:
			retryN++
			p, n = retryP, retryN
		default:
			return false
		}
	}
	return p == len(patterns)
}

func matchName(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // parse has checked the pattern
	return matched
}
