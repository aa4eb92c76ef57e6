package license

import (
	"regexp"
	"slices"
	"strings"
)

// term is one license in a synopsis, such as "GPL-2+ with Font exception".
type term struct {
	name string
	// exception is what follows "with".
	exception string
}

func (t term) String() string {
	if t.exception == "" {
		return t.name
	}
	return t.name + " with " + t.exception
}

type operator string

const (
	and operator = "AND"
	or  operator = "OR"
)

// expression is an SPDX expression: one license, or an operator with several operands.
type expression struct {
	license  string
	operator operator
	operands []expression
}

func (e expression) String() string {
	if e.operator == "" {
		return e.license
	}
	var parts []string
	for _, operand := range e.operands {
		if operand.operator == "" {
			parts = append(parts, operand.license)
		} else {
			parts = append(parts, "("+operand.String()+")")
		}
	}
	return strings.Join(parts, " "+string(e.operator)+" ")
}

// join combines expressions in a fixed order, with no operand twice and no needless nesting.
func join(op operator, parts []expression) expression {
	var operands []expression
	for _, part := range parts {
		if part.operator == op {
			operands = append(operands, part.operands...)
		} else {
			operands = append(operands, part)
		}
	}
	slices.SortFunc(operands, func(a, b expression) int { return strings.Compare(a.String(), b.String()) })
	operands = slices.CompactFunc(operands, func(a, b expression) bool { return a.String() == b.String() })
	if len(operands) == 1 {
		return operands[0]
	}
	return expression{operator: op, operands: operands}
}

// separators are a synopsis's operators, from the one that binds least. A comma weakens the operator after it.
var separators = []struct {
	operator
	pattern *regexp.Regexp
}{
	{or, regexp.MustCompile(`(?i) ?, ?or `)},
	{and, regexp.MustCompile(`(?i) ?, ?and `)},
	{or, regexp.MustCompile(`(?i) or `)},
	{and, regexp.MustCompile(`(?i) and `)},
}

// termPattern also matches SPDX's own form of an exception, which is one word.
var termPattern = regexp.MustCompile(`(?i)^([^ ,()]+)(?: with ([^ ,()]+|[^,()]+ exception))?$`)

// parse translates a synopsis, and calls identify for the SPDX form of each term.
// One that does not follow the syntax, or has no certain meaning, is taken as a single name.
func parse(synopsis string, identify func(term) string) expression {
	wellFormed := !separators[0].pattern.MatchString(synopsis) || !separators[1].pattern.MatchString(synopsis)
	split(synopsis, 0, func(word string) string {
		wellFormed = wellFormed && termPattern.MatchString(word)
		return word
	})
	if !wellFormed {
		return expression{license: identify(term{name: synopsis})}
	}
	return split(synopsis, 0, func(word string) string {
		parts := termPattern.FindStringSubmatch(word)
		return identify(term{parts[1], parts[2]})
	})
}

// split divides text at the separators from the given one on, and has leaf translate what is between them.
func split(text string, level int, leaf func(string) string) expression {
	if level == len(separators) || !strings.Contains(text, " ") {
		return expression{license: leaf(text)}
	}
	var parts []expression
	for _, part := range separators[level].pattern.Split(text, -1) {
		parts = append(parts, split(part, level+1, leaf))
	}
	return join(separators[level].operator, parts)
}
