package yamldoc

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

func positionOf(n *yaml.Node) Position { return Position{Line: n.Line, Column: n.Column} }

func (d *decoder) positionOf(n *yaml.Node) Position {
	return Position{Line: n.Line, Column: n.Column, Layer: d.layers[n]}
}

// resolve follows an alias.
func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// isPlain reports whether n is a scalar with no quotes or tag, so that YAML would infer its type.
func isPlain(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style&^yaml.FlowStyle == 0 }

// isEmpty reports whether nothing at all was written for n.
func isEmpty(n *yaml.Node) bool { return isPlain(n) && n.Value == "" }

func isNull(n *yaml.Node) bool {
	switch n.Value {
	case "", "~", "null", "Null", "NULL":
		return isPlain(n)
	}
	return false
}

// asBool accepts the words of YAML 1.1 too, as Kubernetes does.
func asBool(n *yaml.Node) (value, ok bool) {
	switch n.Value {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON":
		return true, isPlain(n)
	case "false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF":
		return false, isPlain(n)
	}
	return false, false
}

var defaultTags = map[yaml.Kind]string{yaml.ScalarNode: "!!str", yaml.SequenceNode: "!!seq", yaml.MappingNode: "!!map"}

// hasForeignTag reports whether n has a tag that would change its meaning, such as !!binary or !Ref.
func hasForeignTag(n *yaml.Node) bool {
	return n.Style&yaml.TaggedStyle != 0 && n.ShortTag() != defaultTags[n.Kind]
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	return "a single value"
}

// entry is one key of a mapping.
type entry struct {
	key            string
	at             Position
	keyNode, value *yaml.Node
	// stray marks a word in {braces} that has no value: often the rest of unquoted text after a comma.
	stray bool
}

// entries returns a mapping's own keys and then those that it merges with "<<", each once.
func (d *decoder) entries(n *yaml.Node, field string) []entry {
	var all []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, at, value := resolve(n.Content[i]), d.positionOf(n.Content[i]), n.Content[i+1]
		if key.Kind != yaml.ScalarNode || hasForeignTag(key) {
			d.report(at, field, "a key must be plain text; is this a template that was not filled in?")
			continue
		}
		if line, seen := lines[key.Value]; seen {
			d.report(at, Key(field, key.Value), fmt.Sprintf("duplicate key; it is also on line %d", line))
			continue
		}
		lines[key.Value] = at.Line
		switch {
		case !isPlain(key) || key.Value != "<<":
			stray := n.Style&yaml.FlowStyle != 0 && isEmpty(value)
			all = append(all, entry{key: key.Value, at: at, keyNode: key, value: value, stray: stray})
		case resolve(value).Kind == yaml.SequenceNode:
			merged = resolve(value).Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		if resolve(source).Kind != yaml.MappingNode || hasForeignTag(resolve(source)) {
			d.report(d.positionOf(source), field, "<< merges only mappings")
			continue
		}
		for _, e := range d.entries(resolve(source), field) {
			if _, seen := lines[e.key]; !seen {
				lines[e.key] = e.at.Line
				all = append(all, e)
			}
		}
	}
	return all
}
