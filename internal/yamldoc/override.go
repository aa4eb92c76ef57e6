package yamldoc

import (
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

var overridePattern = lazyregexp.New(`(?s)^((?:[^=\[]|\[[^\]]*\])*?)(\+?)=(.*)$`)

// Override is a change to one value of a Stack.
type Override struct {
	// Path has the form a.b[2].c. Brackets hold an index, the name of an item, or a key that contains dots.
	Path, Value string
	// Merge merges Value over the current value, as a layer would. Otherwise Value replaces it.
	Merge bool
}

// ParseOverride splits PATH=VALUE or PATH+=VALUE.
func ParseOverride(text string) (Override, error) {
	m := overridePattern.FindStringSubmatch(text)
	if m == nil || !pathPattern.MatchString(m[1]) {
		return Override{}, errors.New("want PATH=VALUE or PATH+=VALUE, such as kubernetes.version=1.34.3")
	}
	return Override{Path: m[1], Value: m[3], Merge: m[2] != ""}, nil
}

// Apply applies an override as a layer of its own.
//
// For a string, the value is taken literally. A list or mapping is written in YAML's brackets
// or braces, and any other value for a list becomes its only item. "null" removes the value.
func (s *Stack) Apply(o Override, layer int) error {
	steps, err := parsePath(o.Path, s.model)
	if err != nil {
		return err
	}
	last := steps[len(steps)-1]
	switch {
	case o.Value == "":
		return errors.New("has no value; give it one, or null to remove what the recipe has")
	case o.Merge && last.to == freeFormValue && !isFlow(o.Value):
		return errors.New("+= needs a list in brackets or a mapping in braces here")
	case o.Merge && !isCollection(last.to):
		return errors.New("+= adds to a list or a mapping, and this is a single value; use =")
	case o.Value == "null" && !o.Merge:
		return s.remove(steps)
	}
	value, err := parseValue(o.Value, last.to)
	if err != nil {
		return err
	}
	value = s.copy(value, o.Path, layer)

	// container.Content[at] is the value that the steps so far lead to.
	var container *yaml.Node
	var at int
	n, key := s.root, ""
	for _, step := range steps {
		at, err = s.reach(n, key, step, layer)
		if err != nil {
			return err
		}
		container, n, key = n, n.Content[at], step.text
	}
	if o.Merge {
		value = s.merge(key, n, value)
	}
	container.Content[at] = value
	if !last.list {
		container.Content[at-1] = s.text(key, layer) // errors located at the key now name the override
	}
	return nil
}

// remove accepts a struct's key that is already absent. It rejects an absent name, which may be misspelt.
func (s *Stack) remove(steps []step) error {
	selection, err := s.selectSteps(steps)
	if errors.Is(err, errAbsent) {
		return nil
	}
	if err != nil {
		return err
	}
	selection.Remove()
	return nil
}

// reach returns the index in n.Content of the value that a step leads to, and adds a key that is missing.
func (s *Stack) reach(n *yaml.Node, key string, step step, layer int) (int, error) {
	switch {
	case step.list:
		return s.item(n, key, step)
	case isNull(n):
		n.Kind, n.Value = yaml.MappingNode, ""
	case n.Kind == yaml.ScalarNode && step.shorthand != "":
		short := s.copy(n, "", s.layers[n])
		*n = yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Column: n.Column}
		n.Content = []*yaml.Node{s.text(step.shorthand, layer), short}
	case n.Kind != yaml.MappingNode:
		return 0, fmt.Errorf("the recipe has %s at %s, where a mapping belongs", describe(n), step.within)
	}
	if at := find(n, step.text); at >= 0 {
		return at + 1, nil
	}
	n.Content = append(n.Content, s.text(step.text, layer), s.text("", layer))
	return len(n.Content) - 1, nil
}

func (s *Stack) text(value string, layer int) *yaml.Node {
	return s.copy(&yaml.Node{Kind: yaml.ScalarNode, Value: value}, "", layer)
}

func isCollection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Map || t.Kind() == reflect.Slice || t == freeFormValue
}

// isFlow reports whether text, which is not empty, starts a list or a mapping.
func isFlow(text string) bool { return text[0] == '[' || text[0] == '{' }

// parseValue converts an override's value to a node for a field of type t.
func parseValue(text string, t reflect.Type) (*yaml.Node, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the value is not valid UTF-8")
	}
	if p := rejectInvisible(text); p != nil {
		return nil, errors.New(p.Message)
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if t.Kind() == reflect.String {
		n.Style = yaml.DoubleQuotedStyle
		return n, nil
	}
	// In a free-form mapping, only quotes can tell text from a number.
	if isCollection(t) && isFlow(text) || t == freeFormValue && (text[0] == '"' || text[0] == '\'') {
		doc, problem := Parse([]byte("value: " + text))
		if problem != nil {
			return nil, errors.New(problem.Message)
		}
		if len(doc.root.Content) != 2 {
			return nil, errors.New("there is more text after the list or mapping")
		}
		n = doc.root.Content[1]
	}
	if t.Kind() == reflect.Slice && t != freeFormMapping && n.Kind != yaml.SequenceNode {
		n = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}}
	}
	return n, nil
}
