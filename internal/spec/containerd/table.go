package containerd

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// table is a TOML table as a user wrote it.
type table = map[string]any

// key is the path to a setting.
type key []string

func plugin(id string, rest ...string) key { return append(key{"plugins", id}, rest...) }

func cri(rest ...string) key { return plugin(criPlugin, rest...) }

func (k key) child(names ...string) key { return slices.Concat(k, names) }

// String returns the key as TOML spells it.
func (k key) String() string {
	parts := slices.Clone(k)
	for i, part := range parts {
		if strings.ContainsAny(part, ".:*/ ") {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// get returns the setting at k, or the zero value if it is missing or of another type.
func get[T any](t table, k key) T {
	for _, name := range k[:len(k)-1] {
		t, _ = t[name].(table)
	}
	value, _ := t[k[len(k)-1]].(T)
	return value
}

// set makes the tables on the way to k.
func set(t table, k key, value any) {
	for _, name := range k[:len(k)-1] {
		next, ok := t[name].(table)
		if !ok {
			next = table{}
			t[name] = next
		}
		t = next
	}
	t[k[len(k)-1]] = value
}

// remove returns what was at k, and also removes the tables that this leaves empty.
func remove(t table, k key) any {
	if len(k) == 1 {
		value := t[k[0]]
		delete(t, k[0])
		return value
	}
	next, _ := t[k[0]].(table)
	value := remove(next, k[1:])
	if value != nil && len(next) == 0 {
		delete(t, k[0])
	}
	return value
}

// walk visits every value that is not a table, in the order of the keys.
func walk(value any, at key, visit func(key, any)) {
	t, ok := value.(table)
	if !ok {
		visit(at, value)
		return
	}
	for _, name := range names(t) {
		walk(t[name], at.child(name), visit)
	}
}

func names(t table) []string { return slices.Sorted(maps.Keys(t)) }

func clone(t table) table {
	out := maps.Clone(t)
	for name, value := range out {
		if inner, ok := value.(table); ok {
			out[name] = clone(inner)
		}
	}
	return out
}

// stringList returns the strings of a TOML array.
func stringList(value any) (list []string, ok bool) {
	items, ok := value.([]any)
	for _, item := range items {
		text, isString := item.(string)
		if !isString {
			return nil, false
		}
		list = append(list, text)
	}
	return list, ok
}
