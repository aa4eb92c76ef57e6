package manifests

import (
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/yamldoc"
)

// Problem is one error in a document.
type Problem struct {
	// File is empty for a document that was built in Go.
	// For an override, it is Loader.OverrideLabel, a space and the override's path.
	File string `json:"file,omitempty"`
	// Line and Column count from 1, and are 0 when unknown.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`
	// Field is a path such as files[2].mode, or empty for the document as a whole.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`

	// overridePath is the path that File ends in, if File names an override.
	overridePath string
}

// String returns FILE:LINE:COLUMN: FIELD: MESSAGE, without the parts that are unknown.
func (p Problem) String() string { return p.prefix() + p.Message }

func (p Problem) prefix() string {
	var s string
	switch {
	case p.Line > 0:
		s = strings.TrimPrefix(fmt.Sprintf("%s:%d:%d: ", p.File, p.Line, p.Column), ":")
	case p.File != "":
		s = p.File + ": "
	}
	if p.Field != "" && p.Field != p.overridePath {
		s += p.Field + ": "
	}
	return s
}

// ValidationError lists every problem in a document, in file order.
type ValidationError struct {
	Problems []Problem
}

// Error returns one problem per line.
func (e *ValidationError) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Errorf returns an error about a field such as "images[1]". The message starts with the
// field's position in the file, if that is known. The format may use %w.
//
// It is for failures that can happen to a valid recipe, so the error is not a *ValidationError.
func (r *Recipe) Errorf(field, format string, args ...any) error {
	p := Problem{Field: field}
	if r.source != nil {
		at, ok := r.source.fields.Locate(field)
		if !ok {
			at.Layer = r.source.start.Layer
		}
		p = r.source.problem(yamldoc.Problem{Position: at, Field: field})
	}
	return fmt.Errorf("%s%w", p.prefix(), fmt.Errorf(format, args...))
}
