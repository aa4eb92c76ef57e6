package systemd

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

var (
	valueEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	argEscaper   = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// QuoteValue returns text as the value of a variable in an EnvironmentFile.
func QuoteValue(text string) string { return `"` + valueEscaper.Replace(text) + `"` }

// QuoteArgs returns the value of a variable in an EnvironmentFile that ExecStart
// expands to exactly args. systemd unquotes twice: on reading, and on splitting.
func QuoteArgs(args []string) string {
	var words []string
	for _, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " \t\r\n\"'\\") {
			arg = `"` + argEscaper.Replace(arg) + `"`
		}
		words = append(words, arg)
	}
	return QuoteValue(strings.Join(words, " "))
}

// SplitArgs splits a variable's value as systemd does for $NAME in ExecStart.
func SplitArgs(value string) []string {
	var (
		args            []string
		word            []byte
		quote           byte
		inWord, escaped bool
	)
	for _, c := range []byte(value) {
		switch {
		case escaped:
			word, escaped = append(word, c), false
		case c == '\\':
			inWord, escaped = true, true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			inWord, quote = true, c
		case quote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			word, inWord = append(word, c), true
		case inWord:
			args, word, inWord = append(args, string(word)), nil, false
		}
	}
	if inWord {
		args = append(args, string(word))
	}
	return args
}

// ValidateEnvFile rejects the characters that make systemd drop a variable or the whole file, however they are quoted.
func ValidateEnvFile(name, text string) error {
	for _, r := range text {
		if r == utf8.RuneError || unicode.Is(unicode.Noncharacter_Code_Point, r) || unicode.IsControl(r) && r != '\t' && r != '\n' {
			return fault.New(fault.BadConfig, "a value for %s holds %U, which systemd cannot pass on", name, r).
				WithHint("look for it in kubelet's flags and settings, and in the instance metadata")
		}
	}
	return nil
}

// WriteEnvFile validates and writes an EnvironmentFile that only root can read.
func WriteEnvFile(h *host.Host, name, text string) error {
	if err := ValidateEnvFile(name, text); err != nil {
		return err
	}
	return h.WriteFile(name, []byte(text), 0o600)
}

// Value returns what follows "KEY=" in the first such line of text, or "". It does not unquote.
func Value(text, key string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
