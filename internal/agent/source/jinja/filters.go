package jinja

import (
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

var filters = map[string]builtin{
	"default": orDefault,
	"d":       orDefault,
	"safe":    withoutArguments(func(s *state, v value) value { return s.text(v) }),
	"string":  withoutArguments(func(s *state, v value) value { return s.text(v) }),
	"tojson":  toJSON,

	"lower":      onText(strings.ToLower),
	"upper":      onText(strings.ToUpper),
	"capitalize": onText(capitalize),
	"title":      onText(func(text string) string { return titleWord.ReplaceAllStringFunc(text, capitalize) }),
	"trim":       stripper(strings.TrimFunc),
	"replace":    replace,
	"indent":     indent,
	"truncate":   truncateText,
	"urlencode":  withoutArguments(urlencode),
	"format":     func(s *state, v value, args arguments) value { return s.printf(s.text(v), args.values) },

	"int":   toInteger,
	"float": toFloat,
	"round": round,
	"abs": withoutArguments(func(s *state, v value) value {
		if math.Signbit(s.number(v)) {
			return s.arithmetic(v, "*", -1)
		}
		return s.arithmetic(v, "*", 1)
	}),

	"length":     withoutArguments(func(s *state, v value) value { return s.length(v) }),
	"count":      withoutArguments(func(s *state, v value) value { return s.length(v) }),
	"list":       withoutArguments(func(s *state, v value) value { return &list{items: s.iterate(v)} }),
	"first":      withoutArguments(func(s *state, v value) value { return s.index(&list{items: s.iterate(v)}, 0) }),
	"last":       withoutArguments(func(s *state, v value) value { return s.index(&list{items: s.iterate(v)}, -1) }),
	"items":      withoutArguments(items),
	"reverse":    withoutArguments(reverse),
	"join":       join,
	"sum":        sum,
	"sort":       sortItems,
	"dictsort":   dictSort,
	"unique":     unique,
	"min":        extreme(slices.MinFunc),
	"max":        extreme(slices.MaxFunc),
	"map":        mapFilter,
	"select":     selector(true, false),
	"reject":     selector(false, false),
	"selectattr": selector(true, true),
	"rejectattr": selector(false, true),
}

var titleWord = lazyregexp.New(`[^-\s({\[<]+`)

func (s *state) filter(name string, v value, args arguments) value {
	f := s.filters[name]
	if f == nil {
		s.fail("the filter %.40s is not supported", name)
	}
	if p, ok := v.(*Placeholder); ok {
		if slices.Contains([]string{"int", "float", "length", "count"}, name) {
			return &Placeholder{Text: "1"}
		}
		return p
	}
	if p := firstPlaceholder(slices.Concat(args.values, args.keywordValues)...); p != nil && name != "default" && name != "d" {
		return p
	}
	s.chargeFor(v)
	return s.run(f, v, args)
}

func orDefault(s *state, v value, args arguments) value {
	p := s.bind(args, optional{"default_value", ""}, optional{"boolean", false})
	if isUndefined(v) || s.truth(p[1]) && !s.truth(v) {
		return p[0]
	}
	return v
}

// indentation takes a text or a number of spaces.
func (s *state) indentation(width value) string {
	if text, ok := width.(string); ok {
		return text
	}
	return s.repeat(" ", s.integer(width))
}

func toJSON(s *state, v value, args arguments) value {
	if width := s.bind(args, optional{"indent", nil})[0]; width != nil {
		return s.json(v, "\n", s.indentation(width))
	}
	return s.json(v, "", "")
}

func indent(s *state, v value, args arguments) value {
	p := s.bind(args, optional{"width", 4}, optional{"first", false}, optional{"blank", false})
	margin, lines := s.indentation(p[0]), s.lines(s.str(v)+"\n")
	s.chargeRepeat(len(margin), len(lines))
	for i, line := range lines {
		if i == 0 && s.truth(p[1]) || i > 0 && (line != "" || s.truth(p[2])) {
			lines[i] = margin + line
		}
	}
	return strings.Join(lines, "\n")
}

func truncateText(s *state, v value, args arguments) value {
	p := s.bind(args, optional{"length", 255}, optional{"killwords", false}, optional{"end", "..."}, optional{"leeway", 5})
	runes, length, end, leeway := []rune(s.str(v)), s.integer(p[0]), s.str(p[2]), s.integer(p[3])
	if length < s.length(end) || leeway < 0 {
		s.fail("the length of truncate is less than its end, or its leeway is negative")
	}
	if len(runes)-length <= leeway {
		return v
	}
	kept := string(runes[:length-s.length(end)])
	if i := strings.LastIndex(kept, " "); i >= 0 && !s.truth(p[1]) {
		kept = kept[:i]
	}
	return kept + end
}

func urlencode(s *state, v value) value {
	escape := func(v value) string { return url.QueryEscape(s.text(v)) }
	var pairs []value
	switch v := v.(type) {
	case *dict:
		pairs = s.pairs(v)
	case *list:
		pairs = v.items
	default:
		return strings.NewReplacer("+", "%20", "%2F", "/").Replace(escape(v))
	}
	return s.joinAs(func(pair value) string { return s.joinAs(escape, s.unpack(pair, 2), "=") }, pairs, "&")
}

var decimal = lazyregexp.New(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

func (s *state) parseFloat(v value) (float64, bool) {
	s.require(v)
	text, isString := v.(string)
	if !isString {
		return asFloat(v)
	}
	text = strings.TrimSpace(text)
	f, err := strconv.ParseFloat(text, 64)
	return f, err == nil && decimal.MatchString(text)
}

func toFloat(s *state, v value, args arguments) value {
	unset := s.bind(args, optional{"default", 0.0})[0]
	if f, ok := s.parseFloat(v); ok {
		return f
	}
	return unset
}

func toInteger(s *state, v value, args arguments) value {
	p := s.bind(args, optional{"default", 0}, optional{"base", 10})
	if n, ok := asInteger(v); ok {
		return n
	}
	if text, ok := v.(string); ok {
		base := s.integer(p[1])
		digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), map[int]string{2: "0b", 8: "0o", 16: "0x"}[base])
		n, err := strconv.ParseInt(digits, base, 0)
		if err == nil {
			return int(n)
		}
		if n != 0 { // only a range error leaves that
			s.fail(tooLarge)
		}
	}
	if f, ok := s.parseFloat(v); ok {
		return s.truncate(f)
	}
	return p[0]
}

func round(s *state, v value, args arguments) value {
	p := s.bind(args, optional{"precision", 0}, optional{"method", "common"})
	f, digits := s.number(v), s.integer(p[0])
	if digits < 0 || digits > 15 {
		s.fail("the precision of round must be from 0 to 15")
	}
	scale := math.Pow10(digits)
	switch p[1] {
	case "ceil":
		return float64(s.truncate(math.Ceil(f*scale))) / scale
	case "floor":
		return float64(s.truncate(math.Floor(f*scale))) / scale
	case "common":
		if n, ok := asInteger(v); ok {
			return n
		}
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'f', digits, 64), 64) // the text is a float's
		return rounded
	}
	s.fail("the method of round must be common, ceil or floor")
	return nil
}
