package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

func (s *state) callMethod(object value, name string, args arguments) value {
	s.require(object)
	var method builtin
	switch object := object.(type) {
	case *Placeholder:
		// "if a.startswith(b)" is as false as "if a == b", so that a template's alternatives are not all taken.
		if name == "startswith" || name == "endswith" {
			return false
		}
		return &Placeholder{Text: object.Text}
	case string:
		s.chargeFor(object)
		method = stringMethods[name]
	case *list:
		method = listMethods[name]
	case *dict:
		method = dictMethods[name]
	}
	if method == nil {
		s.fail("the method %.40s of %s is not supported", name, typeName(object))
	}
	if p := firstPlaceholder(args.values...); p != nil && !slices.Contains([]string{"append", "extend", "update", "format"}, name) {
		return p
	}
	return s.run(method, object, args)
}

var dictMethods = map[string]builtin{
	"keys":  withoutArguments(func(s *state, v value) value { return &list{items: s.iterate(v)} }),
	"items": withoutArguments(items),
	"values": withoutArguments(func(s *state, v value) value {
		return mapItems(s.pairs(s.mapping(v)), func(pair value) value { return s.index(pair, 1) })
	}),
	"get": func(s *state, v value, args arguments) value {
		p := s.bind(args, "key", optional{"default", nil})
		if isUndefined(p[0]) {
			return p[1]
		}
		if found, ok := s.get(s.mapping(v), p[0]); ok {
			return found
		}
		return p[1]
	},
	"update": func(s *state, v value, args arguments) value {
		s.update(s.mapping(v), args)
		s.storeTaint()
		return nil
	},
}

var listMethods = map[string]builtin{
	"append": func(s *state, v value, args arguments) value { return s.extend(v, s.bind(args, "object")) },
	"extend": func(s *state, v value, args arguments) value {
		return s.extend(v, s.iterate(s.bind(args, "iterable")[0]))
	},
	"index": func(s *state, v value, args arguments) value {
		wanted := s.bind(args, "value")[0]
		i := slices.IndexFunc(s.iterate(v), func(item value) bool { return s.equal(item, wanted) })
		if i < 0 {
			s.fail("index: the value is not in the list")
		}
		return i
	},
}

func (s *state) extend(v value, more []value) value {
	l, _ := v.(*list)
	l.items = append(l.items, more...)
	s.storeTaint()
	return nil
}

var stringMethods = map[string]builtin{
	"lower":      onText(strings.ToLower),
	"upper":      onText(strings.ToUpper),
	"capitalize": onText(capitalize),
	"title":      onText(func(text string) string { return letters.ReplaceAllStringFunc(text, capitalize) }),
	"strip":      stripper(strings.TrimFunc),
	"lstrip":     stripper(strings.TrimLeftFunc),
	"rstrip":     stripper(strings.TrimRightFunc),
	"startswith": affixTest(strings.HasPrefix),
	"endswith":   affixTest(strings.HasSuffix),
	"split":      split,
	"rsplit":     rsplit,
	"replace":    replace,

	"removeprefix": withString(strings.TrimPrefix),
	"removesuffix": withString(strings.TrimSuffix),
	"count":        withString(strings.Count),
	"find":         withString(func(text, part string) int { return runeIndex(text, strings.Index(text, part)) }),
	"rfind":        withString(func(text, part string) int { return runeIndex(text, strings.LastIndex(text, part)) }),
	"partition": withString(func(text, separator string) *list {
		before, after, found := strings.Cut(text, separator)
		if !found {
			separator = ""
		}
		return &list{items: []value{before, separator, after}, isTuple: true}
	}),
	"rpartition": withString(func(text, separator string) *list {
		if i := strings.LastIndex(text, separator); i >= 0 {
			return &list{items: []value{text[:i], separator, text[i+len(separator):]}, isTuple: true}
		}
		return &list{items: []value{"", "", text}, isTuple: true}
	}),
	"splitlines": withoutArguments(func(s *state, v value) value { return stringList(s.lines(s.str(v))) }),
	"isdigit": withoutArguments(func(s *state, v value) value {
		return v != "" && strings.TrimFunc(s.str(v), unicode.IsDigit) == ""
	}),
	"join": func(s *state, v value, args arguments) value {
		return s.joinAs(s.str, s.iterate(s.bind(args, "iterable")[0]), s.str(v))
	},
	"format": func(s *state, v value, args arguments) value { return s.format(s.str(v), args) },
	"zfill": func(s *state, v value, args arguments) value {
		text, sign := s.str(v), ""
		if strings.IndexAny(text, "+-") == 0 {
			sign, text = text[:1], text[1:]
		}
		return sign + s.repeat("0", max(s.integer(s.bind(args, "width")[0]), 0)-s.length(v)) + text
	},
}

var (
	letters   = lazyregexp.New(`\pL+`)
	lineBreak = lazyregexp.New(`\r\n|[\n\r\v\f\x1c-\x1e\x{85}\x{2028}\x{2029}]`)
)

func withoutArguments(f func(*state, value) value) builtin {
	return func(s *state, v value, args arguments) value {
		s.bind(args)
		return f(s, v)
	}
}

func onText(f func(string) string) builtin {
	return withoutArguments(func(s *state, v value) value { return f(s.text(v)) })
}

func withString[T any](f func(text, argument string) T) builtin {
	return func(s *state, v value, args arguments) value { return f(s.str(v), s.str(s.bind(args, "text")[0])) }
}

func stripper(trim func(string, func(rune) bool) string) builtin {
	return func(s *state, v value, args arguments) value {
		chars := s.bind(args, optional{"chars", nil})[0]
		if chars == nil {
			return trim(s.text(v), unicode.IsSpace)
		}
		set := s.str(chars)
		return trim(s.text(v), func(r rune) bool {
			s.chargeText(len(set))
			return strings.ContainsRune(set, r)
		})
	}
}

// affixTest takes a string, or a tuple of them.
func affixTest(has func(text, affix string) bool) builtin {
	return func(s *state, v value, args arguments) value {
		affixes := s.bind(args, "affix")
		if tuple, ok := affixes[0].(*list); ok {
			affixes = tuple.items
		}
		s.chargeFor(affixes...)
		return slices.ContainsFunc(affixes, func(affix value) bool { return has(s.str(v), s.str(affix)) })
	}
}

func capitalize(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return strings.ToUpper(text[:size]) + strings.ToLower(text[size:])
}

func runeIndex(text string, offset int) int {
	if offset < 0 {
		return offset
	}
	return utf8.RuneCountInString(text[:offset])
}

func (s *state) lines(text string) []string {
	s.charge(len(text) / 4)
	lines := lineBreak.Split(text, -1)
	if lines[len(lines)-1] == "" {
		return lines[:len(lines)-1]
	}
	return lines
}

func split(s *state, v value, args arguments) value {
	p := s.bind(args, optional{"sep", nil}, optional{"maxsplit", -1})
	return stringList(s.split(s.str(v), p[0], s.integer(p[1])))
}

// rsplit splits the mirror image.
func rsplit(s *state, v value, args arguments) value {
	p := s.bind(args, optional{"sep", nil}, optional{"maxsplit", -1})
	if p[0] != nil {
		p[0] = mirror(s.str(p[0]))
	}
	parts := s.split(mirror(s.str(v)), p[0], s.integer(p[1]))
	slices.Reverse(parts)
	for i, part := range parts {
		parts[i] = mirror(part)
	}
	return stringList(parts)
}

func mirror(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}

// split cuts at most limit times, unless that is negative. Without a separator it cuts at runs of white space.
func (s *state) split(text string, separator value, limit int) (parts []string) {
	if separator == "" {
		s.fail("the separator of split is empty")
	}
	for {
		s.charge(1)
		at, size := 0, 0
		if separator == nil {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
			if text == "" {
				return parts
			}
			at = strings.IndexFunc(text, unicode.IsSpace)
		} else {
			at, size = strings.Index(text, s.str(separator)), len(s.str(separator))
		}
		if at < 0 || len(parts) == limit {
			return append(parts, text)
		}
		parts, text = append(parts, text[:at]), text[at+size:]
	}
}

func replace(s *state, v value, args arguments) value {
	p := s.bind(args, "old", "new", optional{"count", nil})
	text, old, replacement, count := s.text(v), s.text(p[0]), s.text(p[1]), -1
	if p[2] != nil {
		count = s.integer(p[2])
	}
	s.chargeRepeat(len(replacement), strings.Count(text, old))
	return strings.Replace(text, old, replacement, count)
}
