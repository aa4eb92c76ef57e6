package yamldoc

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

const encodingMessage = "this is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8"

var (
	lineEndings      = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	versionDirective = lazyregexp.New(`^(?: *(?:#.*)?\n)*%YAML +1\.2`)
	// surrogatePair also matches an escaped backslash, so that the text after one is not read as an escape.
	surrogatePair = lazyregexp.New(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)
)

// ToUTF8 converts UTF-8, or UTF-16 with a byte order mark, to UTF-8 with LF line endings and no byte order mark.
// The only character that it rejects is NUL, which no text file contains.
func ToUTF8(data []byte) (string, *Problem) {
	text, _, err := transform.String(encoding.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return "", problemAtStart(encodingMessage)
	}
	text = lineEndings.Replace(text)
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", problemAtOffset(text, i, encodingMessage)
	}
	return text, nil
}

// Text is ToUTF8 for a document. It also rejects invalid and invisible characters, and
// rewrites the two valid constructs that the YAML parser cannot read.
func Text(data []byte) (string, *Problem) {
	text, problem := ToUTF8(data)
	if problem != nil {
		return "", problem
	}
	// The UTF-16 decoder replaces corrupt input with U+FFFD, so only UTF-8 may contain that character.
	if i := strings.IndexRune(text, utf8.RuneError); i >= 0 && !utf8.Valid(data) {
		return "", problemAtOffset(text, i, encodingMessage)
	}
	if problem := rejectInvisible(text); problem != nil {
		return "", problem
	}
	if json.Valid([]byte(text)) {
		return joinSurrogates(text), nil
	}
	// The parser rejects "%YAML 1.2". That version differs from 1.1 in how scalars are typed, which this package decides itself.
	if m := versionDirective.FindStringIndex(text); m != nil {
		text = text[:m[1]-1] + "1" + text[m[1]:]
	}
	return text, nil
}

// rejectInvisible reports the first control character other than a tab or LF. That includes U+0085,
// U+2028 and U+2029, which are line breaks to YAML 1.1 but not to YAML 1.2 or to an editor.
func rejectInvisible(text string) *Problem {
	for i, r := range text {
		isControl := unicode.IsControl(r) && r != '\t' && r != '\n'
		if isControl || strings.ContainsRune("\u2028\u2029\uFFFE\uFFFF\uFEFF", r) {
			return problemAtOffset(text, i, fmt.Sprintf(
				`the invisible character %U is not allowed; remove it, or write \u%04X inside double quotes`, r, r))
		}
	}
	return nil
}

func problemAtOffset(text string, offset int, message string) *Problem {
	before := text[:offset]
	line := before[strings.LastIndex(before, "\n")+1:]
	at := Position{Line: strings.Count(before, "\n") + 1, Column: utf8.RuneCountInString(line) + 1}
	return &Problem{Position: at, Message: message}
}

// joinSurrogates rewrites JSON's \ud83d\ude00 as YAML's \U0001F600.
func joinSurrogates(text string) string {
	return surrogatePair.ReplaceAllStringFunc(text, func(escape string) string {
		var s string
		if escape == `\\` || json.Unmarshal([]byte(`"`+escape+`"`), &s) != nil {
			return escape
		}
		r, _ := utf8.DecodeRuneInString(s)
		return fmt.Sprintf(`\U%08X`, r)
	})
}
