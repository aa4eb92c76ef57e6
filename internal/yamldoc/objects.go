package yamldoc

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// Objects parses a stream of mappings that another program defines, under the limits of Parse.
// Numbers are returned as json.Number.
func Objects(data []byte) ([]map[string]any, error) {
	if len(data) > MaxSize {
		return nil, errors.New(tooLarge().String())
	}
	var objects []map[string]any
	var total expansion
	for doc, problem := range stream(string(data)) {
		if problem != nil {
			return nil, errors.New(problem.String())
		}
		root, problem := rootMapping(doc, &total)
		if problem != nil {
			return nil, errors.New(problem.String())
		}
		d := newDecoder()
		object, _ := d.freeForm(root, "").(map[string]any)
		if len(d.Problems) > 0 {
			return nil, errors.New(d.Problems[0].String())
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// MergePatch applies a JSON merge patch (RFC 7386): objects merge, null deletes, all else replaces.
func MergePatch(target, patch map[string]any) {
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(target, key)
		case map[string]any:
			inner, ok := target[key].(map[string]any)
			if !ok {
				inner = map[string]any{}
				target[key] = inner
			}
			MergePatch(inner, value)
		default:
			target[key] = value
		}
	}
}

// notInYAML matches what JSON leaves as it is, but YAML rejects or reads as a line break.
var notInYAML = lazyregexp.New(`[\x{7F}-\x{9F}\x{FEFF}\x{FFFE}\x{FFFF}]`)

// JSON returns v as indented JSON, with a final line break, that a YAML parser reads as the same value.
func JSON(v any) ([]byte, error) {
	data, err := json.MarshalIndent(v, "", "  ")
	return notInYAML.ReplaceAllFunc(append(data, '\n'), func(char []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, []rune(string(char))[0])
	}), err
}
