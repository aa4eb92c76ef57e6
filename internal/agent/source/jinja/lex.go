package jinja

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

type tokenKind int

const (
	endOfTemplate tokenKind = iota
	plainText
	openOutput
	openStatement
	closeTag
	name
	literal
	operator
)

type token struct {
	kind tokenKind
	// text is that of plain text, a name or an operator, and value that of a literal.
	text  string
	value value
	line  int
}

var (
	tagStart   = lazyregexp.New(`\{[{%#][-+]?`)
	rawStart   = lazyregexp.New(`^\s*raw\s*(-?)%\}`)
	rawEnd     = lazyregexp.New(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	commentEnd = lazyregexp.New(`([-+]?)#\}`)
	tagEnds    = map[tokenKind][]string{openOutput: {"-}}", "}}"}, openStatement: {"-%}", "+%}", "%}"}}

	namePattern     = lazyregexp.New(`^[\pL_][\pL\pN_]*`)
	floatPattern    = lazyregexp.New(`^\d+(_\d+)*((\.\d+(_\d+)*)?[eE][-+]?\d+|\.\d+(_\d+)*)`)
	integerPattern  = lazyregexp.New(`^(?i:0b(_?[01])+|0o(_?[0-7])+|0x(_?[\da-f])+|[1-9](_?\d)*|0(_?0)*)`)
	stringPattern   = lazyregexp.New(`^(?s:'([^'\\]|\\.)*'|"([^"\\]|\\.)*")`)
	operatorPattern = lazyregexp.New(`^(//|\*\*|[=!<>]=|[-+/*%~\[\](){}<>=.:|,])`)
	escapePattern   = lazyregexp.New(`(?s)\\([0-7]{1,3}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`)
)

type lexer struct {
	rest   string
	line   int
	tokens []token
}

func lex(text string, firstLine int) []token {
	l := &lexer{rest: text, line: firstLine}
	for {
		at := tagStart.FindStringIndex(l.rest)
		if at == nil {
			l.text(len(l.rest), "")
			return append(l.tokens, token{line: l.line})
		}
		opening := l.rest[at[0]:at[1]]
		l.text(at[0], opening[2:])
		l.take(len(opening))
		switch {
		case opening[1] == '#':
			l.comment()
		case opening[1] == '{':
			l.tag(openOutput)
		case rawStart.MatchString(l.rest):
			l.raw()
		default:
			l.tag(openStatement)
		}
	}
}

func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	l.rest, l.line = l.rest[n:], l.line+strings.Count(taken, "\n")
	return taken
}

func (l *lexer) add(t token) {
	if len(l.tokens) >= maxTokens {
		failAt(l.line, "the template has more than %d tokens, which is the limit", maxTokens)
	}
	t.line = l.line
	l.tokens = append(l.tokens, t)
}

// text takes n bytes that come before a tag with that sign.
func (l *lexer) text(n int, sign string) {
	text := l.take(n)
	if sign == "-" {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	if text != "" {
		l.add(token{kind: plainText, text: text})
	}
}

func (l *lexer) skipSpace() { l.take(len(l.rest) - len(strings.TrimLeftFunc(l.rest, unicode.IsSpace))) }

// afterBlock drops the white space that follows a statement or a comment whose end has that sign.
func (l *lexer) afterBlock(sign string) {
	if sign == "-" {
		l.skipSpace()
	} else if sign == "" && strings.HasPrefix(l.rest, "\n") {
		l.take(1)
	}
}

func (l *lexer) comment() {
	at := commentEnd.FindStringSubmatchIndex(l.rest)
	if at == nil {
		failAt(l.line, `"{#" starts a comment that has no end`)
	}
	l.afterBlock(l.take(at[1])[at[2]:at[3]])
}

func (l *lexer) raw() {
	start := rawStart.FindStringSubmatch(l.rest)
	line := l.line
	l.take(len(start[0]))
	if start[1] == "-" {
		l.skipSpace()
	}
	rest := l.rest
	at := rawEnd.FindStringSubmatchIndex(rest)
	if at == nil {
		failAt(line, "raw has no endraw")
	}
	l.text(at[0], rest[at[2]:at[3]])
	l.take(at[1] - at[0])
	l.afterBlock(rest[at[4]:at[5]])
}

func (l *lexer) tag(kind tokenKind) {
	line, brackets := l.line, 0
	l.add(token{kind: kind})
	for range maxTagTokens {
		afterDot := l.tokens[len(l.tokens)-1].text == "."
		l.skipSpace()
		if l.rest == "" {
			failAt(line, "a tag has no end")
		}
		// Inside brackets, "}}" closes two of them.
		if brackets <= 0 && l.closeTag(kind) {
			return
		}
		t := l.token(afterDot)
		if t.kind == operator {
			brackets += strings.Count("([{", t.text) - strings.Count(")]}", t.text)
		}
		l.add(t)
	}
	failAt(line, "a tag has more than %d tokens, which is the limit", maxTagTokens)
}

func (l *lexer) closeTag(kind tokenKind) bool {
	for _, end := range tagEnds[kind] {
		if !strings.HasPrefix(l.rest, end) {
			continue
		}
		l.add(token{kind: closeTag})
		if sign := l.take(len(end))[:len(end)-2]; kind == openStatement || sign == "-" {
			l.afterBlock(sign)
		}
		return true
	}
	return false
}

// token takes no float after a dot, so that a.0.1 is two subscripts.
func (l *lexer) token(afterDot bool) token {
	match := func(pattern *lazyregexp.Regexp) string { return l.take(len(pattern.FindString(l.rest))) }
	if text := match(namePattern); text != "" {
		return token{kind: name, text: text}
	}
	if text := match(operatorPattern); text != "" {
		return token{kind: operator, text: text}
	}
	if !afterDot && floatPattern.MatchString(l.rest) {
		f, err := strconv.ParseFloat(strings.ReplaceAll(match(floatPattern), "_", ""), 64)
		if err != nil {
			failAt(l.line, tooLarge)
		}
		return token{kind: literal, value: f}
	}
	if text := match(integerPattern); text != "" {
		n, err := strconv.ParseInt(text, 0, 0)
		if err != nil {
			failAt(l.line, tooLarge)
		}
		return token{kind: literal, value: int(n)}
	}
	text := match(stringPattern)
	if text == "" {
		failAt(l.line, "unexpected %.1q in a tag", l.rest)
	}
	return token{kind: literal, value: escapePattern.ReplaceAllStringFunc(text[1:len(text)-1], l.unescape)}
}

// unescape keeps the backslash of what is no escape, as Python does.
func (l *lexer) unescape(escape string) string {
	if i := strings.IndexByte(`abfnrtv\'"`, escape[1]); i >= 0 {
		return "\a\b\f\n\r\t\v\\'\""[i : i+1]
	}
	digits, base := escape[1:], 8
	switch escape[1] {
	case '\n':
		return ""
	case 'x', 'u', 'U', 'N':
		digits, base = escape[2:], 16
	}
	code, err := strconv.ParseInt(digits, base, 32)
	if err == nil {
		return string(rune(code))
	}
	if base == 16 {
		failAt(l.line, `a string has a \%c that is malformed or not supported`, escape[1])
	}
	return escape
}
