package yamldoc

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// Result is what decoding learned about a document. Its zero value knows no fields.
type Result struct {
	Problems []Problem

	positions map[string]Position
	given     map[string]bool
	failed    map[string]bool
	nodes     map[string]*yaml.Node
}

// Locate returns the place of field, or else of the nearest field around it that the document has.
func (r *Result) Locate(field string) (Position, bool) {
	for ; field != ""; field = parent(field) {
		if at, ok := r.positions[field]; ok {
			return at, true
		}
	}
	return Position{}, false
}

// Given reports whether the document has a value other than null at field.
func (r *Result) Given(field string) bool { return r.given[field] }

// Failed reports whether field, or a field around it, was misspelt or could not
// be decoded. Any further complaint about its value would be noise.
func (r *Result) Failed(field string) bool {
	for ; field != ""; field = parent(field) {
		if r.failed[field] {
			return true
		}
	}
	return false
}

func parent(field string) string { return field[:max(strings.LastIndexAny(field, ".["), 0)] }

// Decode fills in the struct that target points to, as far as it can. Fields are
// named by their json tags, and are strings, ints, bools, structs, pointers, slices,
// maps with string keys, or json.RawMessage for a free-form mapping. A string
// takes its scalar's text as written, so 1.30 and 0644 stay what they are.
//
// The tag yamldoc:"shorthand" marks the field that a scalar stands for when it
// is given for the whole struct. The tag yamldoc:"args" marks a list whose items
// often hold commas, and yamldoc:"single" one whose only item may be given
// without brackets. Refused holds the message for each path of a key that is
// known but not allowed.
func (d *Document) Decode(target any, refused map[string]string) *Result {
	dec := newDecoder(refused)
	dec.structure(d.root, "", reflect.ValueOf(target).Elem())
	return &dec.Result
}

type decoder struct {
	Result
	refused map[string]string
	layers  map[*yaml.Node]int // nil outside a Stack
}

func newDecoder(refused map[string]string) *decoder {
	return &decoder{refused: refused, Result: Result{
		positions: map[string]Position{}, given: map[string]bool{}, failed: map[string]bool{}, nodes: map[string]*yaml.Node{},
	}}
}

func (d *decoder) report(at Position, field, message string) {
	d.Problems = append(d.Problems, Problem{at, field, message})
}

func (d *decoder) fail(field, message string) {
	d.failed[field] = true
	d.report(d.positions[field], field, message)
}

// enter notes where field is: at its value if that is short, else at its key. It
// returns the value with any alias followed, or nil if it cannot be used.
func (d *decoder) enter(n *yaml.Node, key Position, field string) *yaml.Node {
	if n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode || isEmpty(n) {
		d.positions[field] = key
	} else {
		d.positions[field] = d.positionOf(n)
	}
	if n = resolve(n); hasForeignTag(n) {
		d.fail(field, "YAML tags are not supported; put text that starts with ! in quotes")
		return nil
	}
	d.given[field], d.nodes[field] = !isNull(n), n
	return n
}

func (d *decoder) expect(kind yaml.Kind, n *yaml.Node, field, want string) bool {
	if n.Kind != kind {
		d.fail(field, fmt.Sprintf("want %s, not %s", want, describe(n)))
	}
	return n.Kind == kind
}

func (d *decoder) value(n *yaml.Node, field string, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		d.rawJSON(n, field, v)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(n, field, v.Elem())
	case v.Kind() == reflect.String:
		if d.expect(yaml.ScalarNode, n, field, "text") {
			v.SetString(n.Value)
		}
	case v.Kind() == reflect.Bool:
		b, ok := asBool(n)
		if !ok {
			d.fail(field, "want true or false, without quotes")
		}
		v.SetBool(b)
	case v.Kind() == reflect.Int:
		// A leading zero is octal to some readers of YAML and decimal to others.
		i, err := strconv.Atoi(n.Value)
		if err != nil || !isPlain(n) || strconv.Itoa(i) != n.Value {
			d.fail(field, "want a whole number, without quotes or leading zeros")
		}
		v.SetInt(int64(i))
	case v.Kind() == reflect.Slice:
		d.list(n, field, v)
	case v.Kind() == reflect.Map:
		d.mapping(n, field, v)
	case v.Kind() == reflect.Struct:
		d.structure(n, field, v)
	default:
		panic("yamldoc: cannot decode into " + v.Type().String())
	}
}

func (d *decoder) list(n *yaml.Node, field string, v reflect.Value) {
	if !d.expect(yaml.SequenceNode, n, field, "a list such as [a, b]") || len(n.Content) == 0 {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		path := Index(field, i)
		switch item = d.enter(item, d.positionOf(item), path); {
		case item == nil:
		case isNull(item):
			d.fail(path, "this item is empty; give it a value or remove it")
		default:
			d.value(item, path, v.Index(i))
		}
	}
	d.checkSplitURLs(n, field)
}

// checkSplitURLs catches [https://user:pass,word@host], whose second item would be quoted as a file's name.
func (d *decoder) checkSplitURLs(n *yaml.Node, field string) {
	for first, item := range n.Content {
		_, authority, _ := strings.Cut(item.Value, "://")
		if !strings.Contains(authority, ":") || strings.ContainsAny(authority, "/@") {
			continue
		}
		for last := first + 1; last < len(n.Content) && d.touch(n.Content[last-1], n.Content[last]); last++ {
			if strings.Contains(n.Content[last].Value, "://") {
				break
			}
			if strings.Contains(n.Content[last].Value, "@") {
				d.fail(Index(field, first), commaMessage)
				for i := first + 1; i <= last; i++ {
					d.failed[Index(field, i)] = true
				}
				break
			}
		}
	}
}

const commaMessage = "the comma ends this item; put it in quotes to keep the comma, or add a space after the comma"

// touch reports whether only a comma is between two unquoted items.
func (d *decoder) touch(a, b *yaml.Node) bool {
	return isPlain(a) && isPlain(b) && d.layers[a] == d.layers[b] && a.Line == b.Line && b.Column == a.Column+len([]rune(a.Value))+1
}

func (d *decoder) mapping(n *yaml.Node, field string, v reflect.Value) {
	if !d.expect(yaml.MappingNode, n, field, "a mapping such as {key: value}") {
		return
	}
	for _, e := range d.entries(n, field) {
		path := Key(field, e.key)
		elem := reflect.New(v.Type().Elem()).Elem()
		switch value := d.enter(e.value, e.at, path); {
		case value == nil:
		case e.stray, isNull(value) && !isEmpty(value):
			d.fail(path, `has no value; write "" for an empty one`)
		default:
			d.value(value, path, elem)
		}
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(reflect.ValueOf(e.key), elem)
	}
}

// member is a struct field under its name in the document.
type member struct {
	name, option string
	value        reflect.Value
}

func membersOf(v reflect.Value) []member {
	var members []member
	for _, f := range reflect.VisibleFields(v.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			members = append(members, member{name, f.Tag.Get("yamldoc"), v.FieldByIndex(f.Index)})
		}
	}
	return members
}

func (d *decoder) structure(n *yaml.Node, field string, v reflect.Value) {
	members := membersOf(v)
	var names []string
	for _, m := range members {
		if m.option == "shorthand" && n.Kind == yaml.ScalarNode {
			d.value(n, field, m.value)
			return
		}
		names = append(names, m.name)
	}
	if n.Kind != yaml.MappingNode {
		d.expect(yaml.MappingNode, n, field, "a mapping (its keys are "+strings.Join(names, ", ")+")")
		return
	}
	entries := d.entries(n, field)
	for _, e := range entries {
		path := Key(field, e.key)
		if i := slices.Index(names, e.key); i >= 0 {
			d.member(e, path, members[i])
		} else if message, ok := d.refused[path]; ok {
			d.report(e.at, path, message)
		} else if meant := d.unknown(e, field, names); meant != "" {
			if !slices.ContainsFunc(entries, func(e entry) bool { return e.key == meant }) {
				d.failed[Key(field, meant)] = true
			}
		}
	}
}

func (d *decoder) member(e entry, field string, m member) {
	n := d.enter(e.value, e.at, field)
	kind := m.value.Kind()
	switch {
	case n == nil:
	// An empty list or mapping is one whose items are commented out, but an empty
	// scalar is more likely a variable that expanded to nothing, or text after a #.
	case isEmpty(n) && kind != reflect.Struct && kind != reflect.Slice && kind != reflect.Map:
		d.fail(field, "has no value; give it one or remove the key")
	case isEmpty(n):
		d.given[field] = true
	case m.option == "single" && n.Kind == yaml.ScalarNode && !isNull(n):
		m.value.Set(reflect.MakeSlice(m.value.Type(), 1, 1))
		d.value(n, field, m.value.Index(0))
	case !isNull(n):
		d.value(n, field, m.value)
		if m.option == "args" {
			d.checkCommas(n, field)
		}
	}
}

// checkCommas catches [console=ttyS0,115200], which is two items to YAML.
func (d *decoder) checkCommas(n *yaml.Node, field string) {
	if n.Kind != yaml.SequenceNode {
		return
	}
	first := 0 // where the run of items with no space between them starts
	for i := 1; i < len(n.Content); i++ {
		if !d.touch(n.Content[i-1], n.Content[i]) || !strings.Contains(n.Content[first].Value, "=") {
			first = i
			continue
		}
		if i == first+1 {
			d.fail(Index(field, first), commaMessage)
		}
		d.failed[Index(field, i)] = true
	}
}

// unknown reports a key that is not among names, and returns the name that was probably meant.
func (d *decoder) unknown(e entry, field string, names []string) (meant string) {
	known := slices.Clone(names)
	for path := range d.refused {
		if parent(path) == field {
			known = append(known, strings.TrimPrefix(path[len(field):], "."))
		}
	}
	path := Key(field, e.key)
	switch meant = Closest(e.key, known); {
	case e.stray:
		d.report(e.at, field, "a key with no value; put a space after each colon, and text that holds a comma in quotes")
		return ""
	case strings.ContainsFunc(e.key, func(r rune) bool { return r > unicode.MaxASCII }):
		d.report(e.at, path, "unknown key; it holds a character that is not ASCII, such as a no-break space or a curly quote")
	case meant != "":
		d.report(e.at, path, fmt.Sprintf("unknown key; did you mean %q?", meant))
	default:
		d.report(e.at, path, "unknown key; the keys here are "+strings.Join(names, ", "))
	}
	return meant
}
