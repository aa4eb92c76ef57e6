package yamldoc

import (
	"go.yaml.in/yaml/v4"
)

// Result holds the problems that decoding found, and the position and state of each field.
type Result struct {
	Problems []Problem

	positions map[string]Position
	given     map[string]bool
	failed    map[string]bool
	nodes     map[string]*yaml.Node
}

// Locate returns the position of field, or else of its nearest ancestor that is in the document.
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

// Failed reports whether field, or one of its ancestors, was misspelt or could not
// be decoded. Any further error about its value would be noise.
func (r *Result) Failed(field string) bool {
	for ; field != ""; field = parent(field) {
		if r.failed[field] {
			return true
		}
	}
	return false
}
