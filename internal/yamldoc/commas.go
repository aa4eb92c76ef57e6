package yamldoc

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// In a list in brackets, YAML ends an unquoted item at a comma. This file catches the items that were not meant to end there.

const commaMessage = "the comma ends this item; put it in quotes to keep the comma, or add a space after the comma"

// rejectSplitURLs catches [https://user:pass,word@host], because an error about its second item would print part of the password.
func (d *decoder) rejectSplitURLs(n *yaml.Node, field string) {
	for first, item := range n.Content {
		_, authority, _ := strings.Cut(item.Value, "://")
		if !strings.Contains(authority, ":") || strings.ContainsAny(authority, "/@") {
			continue
		}
		for last := first + 1; last < len(n.Content) && d.adjacent(n.Content[last-1], n.Content[last]); last++ {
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

// rejectSplitArgs catches [console=ttyS0,115200], which is two items to YAML.
func (d *decoder) rejectSplitArgs(n *yaml.Node, field string) {
	if n.Kind != yaml.SequenceNode {
		return
	}
	first := 0 // where the run of items with no space between them starts
	for i := 1; i < len(n.Content); i++ {
		if !d.adjacent(n.Content[i-1], n.Content[i]) || !strings.Contains(n.Content[first].Value, "=") {
			first = i
			continue
		}
		if i == first+1 {
			d.fail(Index(field, first), commaMessage)
		}
		d.failed[Index(field, i)] = true
	}
}

// adjacent reports whether two unquoted items are separated by a comma alone.
func (d *decoder) adjacent(a, b *yaml.Node) bool {
	sameLine := d.layers[a] == d.layers[b] && a.Line == b.Line
	return isPlain(a) && isPlain(b) && sameLine && b.Column == a.Column+utf8.RuneCountInString(a.Value)+1
}
