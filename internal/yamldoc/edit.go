package yamldoc

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// Set applies a setting as a layer of its own. Where text is wanted, the value is
// that text, whatever it holds. A list or mapping is written in YAML's brackets or
// braces, and any other value for a list is its only item. "null" removes what is there.
func (s *Stack) Set(setting Setting, layer int) error {
	steps, err := parsePath(setting.Path, s.model)
	if err != nil {
		return err
	}
	last := steps[len(steps)-1]
	switch {
	case setting.Value == "":
		return errors.New("has no value; give it one, or null to remove what the recipe has")
	case setting.Merge && !isCollection(last.to):
		return errors.New("+= adds to a list or a mapping, and this is a single value; use =")
	case setting.Value == "null" && !setting.Merge:
		// A key that is absent is as good as removed, but a name may be misspelt.
		chosen, err := s.choose(steps)
		if err == nil {
			chosen.Remove()
		} else if !errors.Is(err, errAbsent) {
			return err
		}
		return nil
	}
	value, err := parseValue(setting.Value, last.to)
	if err != nil {
		return err
	}
	value = s.copy(value, setting.Path, layer)
	n, key := s.root, ""
	for i, step := range steps {
		at, err := s.reach(n, key, step, layer)
		if err != nil {
			return err
		}
		if i == len(steps)-1 {
			if setting.Merge {
				value = s.merge(step.text, n.Content[at], value)
			}
			if n.Content[at] = value; !step.list {
				n.Content[at-1] = s.text(step.text, layer)
			}
		}
		n, key = n.Content[at], step.text
	}
	return nil
}

// Selection is a key of a Stack, or some items of one list.
type Selection struct {
	// Layers wrote what is selected, or a list that the path counts in.
	Layers []int
	parent *yaml.Node
	nodes  []*yaml.Node
}

// Select finds a key, or every item of a name. It is an error if there is none.
func (s *Stack) Select(path string) (Selection, error) {
	steps, err := parsePath(path, s.model)
	if err != nil {
		return Selection{}, err
	}
	return s.choose(steps)
}

// Remove takes the selection out of its stack. Other selections keep their meaning.
func (c Selection) Remove() {
	c.parent.Content = slices.DeleteFunc(c.parent.Content, func(n *yaml.Node) bool { return slices.Contains(c.nodes, n) })
}

var errAbsent = errors.New("there is nothing here to remove")

func (s *Stack) choose(steps []step) (c Selection, err error) {
	n, key := s.root, ""
	for i, step := range steps {
		c.parent, c.nodes = n, nil
		if _, counts := step.index(); counts {
			c.Layers = s.appendLayers(c.Layers, n)
		}
		at := find(n, step.text) + 1
		switch {
		case step.list && i == len(steps)-1:
			var items []int
			items, err = s.items(n, key, step)
			for _, at = range items {
				c.nodes = append(c.nodes, n.Content[at])
			}
		case step.list:
			at, err = s.item(n, key, step)
		case at == 0 && step.named:
			err = fmt.Errorf("%s has nothing of this name", step.within)
		case at == 0:
			err = errAbsent
		default:
			c.nodes = []*yaml.Node{n.Content[at-1], n.Content[at]}
		}
		if err != nil {
			return Selection{}, err
		}
		n, key = n.Content[at], step.text
	}
	c.Layers = s.appendLayers(c.Layers, c.nodes...)
	return c, nil
}

func (s *Stack) appendLayers(layers []int, nodes ...*yaml.Node) []int {
	for _, n := range nodes {
		if !slices.Contains(layers, s.layers[n]) {
			layers = append(layers, s.layers[n])
		}
		layers = s.appendLayers(layers, n.Content...)
	}
	return layers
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
		*n = yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Column: n.Column, Content: []*yaml.Node{s.text(step.shorthand, layer), short}}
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

func (s *Stack) item(list *yaml.Node, key string, step step) (int, error) {
	chosen, err := s.items(list, key, step)
	switch {
	case err != nil:
		return 0, err
	case len(chosen) > 1:
		return 0, fmt.Errorf("%d items of %s have this name; choose one by its index, such as %d", len(chosen), step.within, chosen[0])
	}
	return chosen[0], nil
}

// items returns the indexes of the items that a step selects: at least one.
func (s *Stack) items(list *yaml.Node, key string, step step) ([]int, error) {
	if list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
		return nil, fmt.Errorf("%s has no items", step.within)
	}
	if i, ok := step.index(); ok {
		if i >= len(list.Content) {
			return nil, fmt.Errorf("the last item of %s is [%d]", step.within, len(list.Content)-1)
		}
		return []int{i}, nil
	}
	wanted, _ := s.name(key, Item{&yaml.Node{Kind: yaml.ScalarNode, Value: step.text}, s})
	var chosen []int
	var names []string
	for i, item := range list.Content {
		if name, _ := s.name(key, Item{item, s}); name != "" && name == wanted {
			chosen = append(chosen, i)
		} else if name != "" && !safeurl.HasSecret(name) {
			names = append(names, name)
		}
	}
	if len(chosen) > 0 {
		return chosen, nil
	}
	if meant := Closest(wanted, names); meant != "" {
		return nil, fmt.Errorf("%s has no item of this name; did you mean %q?", step.within, meant)
	}
	return nil, fmt.Errorf("%s has no item of this name", step.within)
}

func isCollection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Map || t.Kind() == reflect.Slice
}

func parseValue(text string, t reflect.Type) (*yaml.Node, error) {
	if p := checkCharacters(text); p != nil {
		return nil, errors.New(p.Message)
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if t.Kind() == reflect.String {
		n.Style = yaml.DoubleQuotedStyle
	} else if isCollection(t) && (text[0] == '[' || text[0] == '{') {
		doc, problem := Parse([]byte("value: " + text))
		if problem != nil {
			return nil, errors.New(problem.Message)
		}
		if len(doc.root.Content) != 2 {
			return nil, errors.New("there is more text after the list or mapping")
		}
		n = doc.root.Content[1]
	}
	if t.Kind() == reflect.Slice && n.Kind != yaml.SequenceNode {
		n = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}}
	}
	return n, nil
}
