package jinja

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

var (
	percentField = lazyregexp.New(`(?s)%([-+0 ]*\d{0,3}(?:\.\d{1,3})?)(.?)`)
	braceField   = lazyregexp.New(`\{\{|\}\}|\{(\w*)(?::([<>]|0)?(\d{0,3}(?:\.\d{1,3})?)([dxXofs]?))?\}|[{}]`)
)

// printf is Python's operator %.
func (s *state) printf(format string, values []value) string {
	text := percentField.ReplaceAllStringFunc(format, func(field string) string {
		if field == "%%" {
			return "%"
		}
		if len(values) == 0 {
			s.fail("a format has more fields than values")
		}
		match, v := percentField.FindStringSubmatch(field), values[0]
		values = values[1:]
		if match[2] == "s" {
			// Python pads no string with zeros.
			flags := match[1][:len(match[1])-len(strings.TrimLeft(match[1], "-+0 "))]
			match[1] = strings.ReplaceAll(flags, "0", "") + match[1][len(flags):]
		}
		return s.formatValue(match[1], match[2], v)
	})
	if len(values) > 0 {
		s.fail("a format has fewer fields than values")
	}
	return text
}

// formatValue takes printf's flags, width and precision, and its verb.
func (s *state) formatValue(modifiers, verb string, v value) string {
	var arg any
	switch {
	case verb == "s" || isPlaceholder(v):
		verb, arg = "s", s.text(v)
	case verb == "d" || verb == "i":
		n, ok := asInteger(v)
		if !ok {
			n = s.truncate(s.number(v))
		}
		verb, arg = "d", n
	case verb == "x" || verb == "X" || verb == "o":
		arg = s.integer(v)
	case verb == "f":
		arg = s.number(v)
	default:
		s.fail("a format has a field that is not supported")
	}
	text := fmt.Sprintf("%"+modifiers+verb, arg)
	s.chargeText(len(text))
	return text
}

// format is Python's str.format.
func (s *state) format(format string, args arguments) string {
	next := 0
	return braceField.ReplaceAllStringFunc(format, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		if len(field) == 1 {
			s.fail("a format has a field that is not supported")
		}
		match := braceField.FindStringSubmatch(field)
		name, align, size, verb := match[1], match[2], match[3], match[4]
		if name == "" {
			name, next = strconv.Itoa(next), next+1
		}
		v := s.formatArgument(name, args)
		_, isNumber := asFloat(v)
		switch {
		case !isNumber && align == "0", isNumber && verb == "" && strings.Contains(size, "."):
			s.fail("a format has a field that is not supported")
		case align == "<", align == "" && !isNumber:
			align = "-"
		case align == ">":
			align = ""
		}
		if _, isInteger := v.(int); isInteger {
			verb = cmp.Or(verb, "d")
		}
		return s.formatValue(align+size, cmp.Or(verb, "s"), v)
	})
}

func (s *state) formatArgument(name string, args arguments) value {
	if i, err := strconv.Atoi(name); err == nil && i < len(args.values) {
		return args.values[i]
	}
	s.charge(len(args.keywords))
	i := slices.Index(args.keywords, name)
	if i < 0 {
		s.fail("a format has more fields than values")
	}
	return args.keywordValues[i]
}
