package yamldoc

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// Selection is a key of a Stack, or some items of one list.
type Selection struct {
	// Layers lists the layers that wrote what is selected, or a list that the path indexes.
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
	return s.selectSteps(steps)
}

// Remove takes the selection out of its stack. Other selections stay valid.
func (c Selection) Remove() {
	c.parent.Content = slices.DeleteFunc(c.parent.Content, func(n *yaml.Node) bool { return slices.Contains(c.nodes, n) })
}

var errAbsent = errors.New("there is nothing here to remove")

func (s *Stack) selectSteps(steps []step) (c Selection, err error) {
	n, key := s.root, ""
	for i, step := range steps {
		c.parent, c.nodes = n, nil
		if _, byIndex := step.index(); byIndex {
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

// appendLayers appends the layers of nodes and their descendants, each once.
func (s *Stack) appendLayers(layers []int, nodes ...*yaml.Node) []int {
	for _, n := range nodes {
		if !slices.Contains(layers, s.layers[n]) {
			layers = append(layers, s.layers[n])
		}
		layers = s.appendLayers(layers, n.Content...)
	}
	return layers
}

// item is items for a step that must select exactly one.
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
