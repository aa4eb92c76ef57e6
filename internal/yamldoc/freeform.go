package yamldoc

import (
	"encoding/json"
	"reflect"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

var (
	jsonNumber = lazyregexp.New(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)
	// otherNumber matches the numbers on which YAML parsers disagree.
	otherNumber = lazyregexp.New(
		`^[-+]?(0x[[:xdigit:]_]+|0[ob][0-7_]+|([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(?i:inf|nan))$`)
)

// The types of a free-form mapping, and of whatever is inside one.
var (
	freeFormMapping = reflect.TypeFor[json.RawMessage]()
	freeFormValue   = reflect.TypeFor[any]()
)

func (d *decoder) rawJSON(n *yaml.Node, field string, v reflect.Value) {
	if !d.expect(yaml.MappingNode, n, field, "a mapping such as {key: value}") {
		return
	}
	data, err := json.Marshal(d.freeForm(n, field))
	if err != nil {
		d.fail(field, "cannot be written as JSON")
	}
	v.SetBytes(data)
}

// freeForm converts a node for which there is no Go type, so its scalars get the types that YAML gives them.
func (d *decoder) freeForm(n *yaml.Node, field string) any {
	if n == nil {
		return nil
	}
	if b, ok := asBool(n); ok {
		return b
	}
	switch {
	case n.Kind == yaml.MappingNode:
		object := map[string]any{}
		for _, e := range d.entries(n, field) {
			path := Key(field, e.key)
			object[e.key] = d.freeForm(d.enter(e.value, e.at, path), path)
		}
		return object
	case n.Kind == yaml.SequenceNode:
		array := make([]any, len(n.Content))
		for i, item := range n.Content {
			path := Index(field, i)
			array[i] = d.freeForm(d.enter(item, d.positionOf(item), path), path)
		}
		return array
	case !isPlain(n):
	case isEmpty(n):
		d.fail(field, "has no value; give it one or remove it")
	case isNull(n):
		return nil
	case jsonNumber.MatchString(n.Value):
		return json.Number(n.Value)
	case otherNumber.MatchString(n.Value):
		d.fail(field, "this could be read in several ways; write a plain decimal number, or put text in quotes")
	}
	return n.Value
}
