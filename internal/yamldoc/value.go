package yamldoc

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// Value is a node of a document. It is for reading formats such as cloud-config, in which a field may have several shapes.
type Value struct {
	// Name is the key that the value has in its mapping, and Field its whole path.
	Name, Field string
	node        *yaml.Node
}

// Root returns the document's mapping.
func (d *Document) Root() Value { return Value{node: d.root} }

// Problem returns a problem located at this value.
func (v Value) Problem(message string) Problem {
	return Problem{Position: positionOf(v.node), Field: v.Field, Message: message}
}

// IsNull reports whether the value is null or left out.
func (v Value) IsNull() bool { return isNull(v.node) }

// IsPlain reports whether the value is a scalar with no quotes or tag.
func (v Value) IsPlain() bool { return isPlain(v.node) }

// IsMapping reports whether the value has Entries.
func (v Value) IsMapping() bool { return v.node.Kind == yaml.MappingNode }

// IsList reports whether the value has Items.
func (v Value) IsList() bool { return v.node.Kind == yaml.SequenceNode }

// Bool returns the value if it is one of YAML's words for true and false.
func (v Value) Bool() (value, ok bool) { return asBool(v.node) }

// Int returns the value if YAML 1.1 reads it as an integer: in decimal, or after 0 in octal, 0x in hexadecimal or 0b in binary.
func (v Value) Int() (value int64, ok bool) {
	if !v.IsPlain() || !integer.MatchString(v.node.Value) {
		return 0, false
	}
	value, err := strconv.ParseInt(strings.ReplaceAll(v.node.Value, "_", ""), 0, 64)
	return value, err == nil
}

var integer = lazyregexp.New(`^[-+]?(0b[01_]+|0x[\da-fA-F_]+|\d[\d_]*)$`)

// Scalar returns a scalar's text as written, or "" for a null.
func (v Value) Scalar() (text string, ok bool) {
	if v.IsNull() {
		return "", true
	}
	return v.node.Value, v.node.Kind == yaml.ScalarNode && !hasForeignTag(v.node)
}

// Binary returns the base64 of a scalar that is tagged !!binary.
func (v Value) Binary() (encoded string, ok bool) {
	return strings.TrimSpace(v.node.Value), v.node.Kind == yaml.ScalarNode && v.node.ShortTag() == "!!binary"
}

// Items returns the items of a list.
func (v Value) Items() []Value {
	var items []Value
	for i := 0; v.IsList() && i < len(v.node.Content); i++ {
		items = append(items, Value{Field: Index(v.Field, i), node: resolve(v.node.Content[i])})
	}
	return items
}

// Entries returns the values of a mapping, with those that "<<" merges.
func (v Value) Entries() ([]Value, []Problem) {
	if !v.IsMapping() {
		return nil, []Problem{v.Problem("want a mapping, not " + describe(v.node))}
	}
	var values []Value
	d := newDecoder()
	for _, e := range d.entries(v.node, v.Field) {
		values = append(values, Value{Name: e.key, Field: Key(v.Field, e.key), node: resolve(e.value)})
	}
	return values, d.Problems
}

// Pairs returns the values of a mapping as they are written, with any keys that repeat.
func (v Value) Pairs() []Value {
	var values []Value
	for i := 0; v.IsMapping() && i+1 < len(v.node.Content); i += 2 {
		name := resolve(v.node.Content[i]).Value
		values = append(values, Value{Name: name, Field: Key(v.Field, name), node: resolve(v.node.Content[i+1])})
	}
	return values
}

// Decode stores the value in target, with the types that YAML gives it. Its error may quote the value.
func (v Value) Decode(target any) error { return v.node.Decode(target) }
