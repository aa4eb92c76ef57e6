// Package yamldoc reads YAML and JSON documents strictly. It reports every error
// with its position, and never quotes a value, because a value may be a secret.
//
// [Parse] checks a document's syntax and size. There are then three ways to read it:
// [Document.Decode] fills in a struct, [Document.Root] walks a format that another
// project defines, and a [Stack] merges several documents before they are decoded.
// [Objects] reads a stream of documents that nodebake only passes on.
package yamldoc

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v4"
)

// MaxSize is the size in bytes of the largest document that Parse accepts.
const MaxSize = 1 << 20

// Limits on a document with its aliases expanded.
const (
	maxDepth = 64
	maxNodes = 100_000
	maxText  = 16 * MaxSize
)

// Document is a parsed mapping.
type Document struct {
	root *yaml.Node
}

// Parse checks the syntax of data, which must contain exactly one mapping.
func Parse(data []byte) (*Document, *Problem) {
	if len(data) > MaxSize {
		return nil, tooLarge()
	}
	text, problem := Text(data)
	if problem != nil {
		return nil, problem
	}
	var first *yaml.Node
	for doc, problem := range stream(text) {
		if problem != nil {
			return nil, problem
		}
		if first != nil {
			return nil, &Problem{Position: positionOf(doc), Message: "a second document starts here; a file holds only one"}
		}
		first = doc
	}
	if first == nil {
		return nil, problemAtStart(emptyMessage)
	}
	root, problem := rootMapping(first, new(expansion))
	if problem != nil {
		return nil, problem
	}
	return &Document{root}, nil
}

func tooLarge() *Problem {
	return problemAtStart(fmt.Sprintf("the document is larger than %d MiB", MaxSize>>20))
}

// stream yields the documents in text, up to the first syntax error.
// It skips empty ones, which templates leave around a stray "---".
func stream(text string) iter.Seq2[*yaml.Node, *Problem] {
	return func(yield func(*yaml.Node, *Problem) bool) {
		parser := yaml.NewDecoder(strings.NewReader(text))
		for {
			var doc yaml.Node
			err := parser.Decode(&doc)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(nil, syntaxProblem(err, text))
				return
			}
			if len(doc.Content) == 0 || isEmpty(doc.Content[0]) {
				continue
			}
			if !yield(&doc, nil) {
				return
			}
		}
	}
}

// rootMapping returns the content of a document node, and adds its size to total.
func rootMapping(doc *yaml.Node, total *expansion) (*yaml.Node, *Problem) {
	root := doc.Content[0]
	if root.Kind != yaml.MappingNode {
		return nil, &Problem{Position: positionOf(root), Message: `want a mapping of "key: value" lines, not ` + describe(root)}
	}
	return root, total.measure(root, 0)
}

// Start returns the position of the document's first key.
func (d *Document) Start() Position { return positionOf(d.root) }

// TopLevel returns the document's keys, each with its value if that is a scalar.
func (d *Document) TopLevel() map[string]string {
	values := map[string]string{}
	for _, e := range newDecoder().entries(d.root, "") {
		values[e.key] = ""
		if n := resolve(e.value); !isNull(n) {
			values[e.key] = n.Value
		}
	}
	return values
}

// syntaxProblem converts a parser error, and explains the common mistakes.
func syntaxProblem(err error, text string) *Problem {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return problemAtStart("not valid YAML")
	}
	at := Position{Line: max(load.Mark.Line, 1), Column: max(load.Mark.Column, 1)}
	message := load.Message
	lines := strings.Split(text, "\n")
	line := lines[min(at.Line, len(lines))-1]
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	switch {
	case strings.Contains(message, "anchor"):
		// The parser's message contains the name, which may be an unquoted password.
		message = "an alias needs an anchor before it; put text that starts with * in quotes"
	case strings.Contains(indent, "\t") && at.Column <= len(indent)+1:
		message = "a tab indents this line; use spaces"
	case strings.HasPrefix(line, "```"):
		message = "remove this Markdown code fence"
	case strings.Contains(text, ":\u00a0"):
		before, _, _ := strings.Cut(text, ":\u00a0")
		number := strings.Count(before, "\n") + 1
		message += fmt.Sprintf("; line %d has a no-break space after a colon, where YAML needs a plain one", number)
	case strings.HasPrefix(message, "mapping values are not allowed"):
		message += `; check the indentation, and put text that holds ": " in quotes`
	case load.ContextMsg != "" && load.ContextMark.Line > 0 && load.ContextMark.Line != at.Line:
		message += fmt.Sprintf(" %s that starts on line %d", load.ContextMsg, load.ContextMark.Line)
	}
	return &Problem{Position: at, Message: "not valid YAML: " + message}
}

// expansion measures a document as decoding will walk it, so that decoding needs no limits itself.
type expansion struct{ nodes, text int }

func (e *expansion) measure(n *yaml.Node, depth int) *Problem {
	at := positionOf(n)
	n = resolve(n)
	e.nodes++
	e.text += len(n.Value)
	switch {
	case depth > maxDepth:
		return &Problem{Position: at, Message: fmt.Sprintf("nested more than %d deep, or an alias refers to itself", maxDepth)}
	case e.nodes > maxNodes || e.text > maxText:
		return &Problem{Position: at, Message: fmt.Sprintf(
			"the document, with its aliases expanded, holds more than %d values or %d MiB", maxNodes, maxText>>20)}
	}
	for _, child := range n.Content {
		if problem := e.measure(child, depth+1); problem != nil {
			return problem
		}
	}
	return nil
}
