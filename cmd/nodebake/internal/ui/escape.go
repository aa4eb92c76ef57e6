package ui

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// escape quotes, as Go does, each character of untrusted text that could move the
// cursor, end a line, change the text direction or be invisible.
func escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if !strconv.IsPrint(r) || r == utf8.RuneError {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}

// escapeJSON escapes the same in a JSON document, where encoding/json leaves those from DEL on.
func escapeJSON(document string) string {
	var out strings.Builder
	for _, r := range document {
		if r == '\n' || strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// EscapeError makes an error that may quote untrusted text safe to print, on one line.
func EscapeError(err error) error { return escapedError{err} }

type escapedError struct{ error }

func (e escapedError) Error() string { return escape(e.error.Error()) }
func (e escapedError) Unwrap() error { return e.error }

// EscapeLines is EscapeError for a message of several lines.
func EscapeLines(err error) error { return escapedLines{err} }

type escapedLines struct{ error }

func (e escapedLines) Error() string {
	return strings.Join(mapText(strings.Split(e.error.Error(), "\n"), escape), "\n")
}
func (e escapedLines) Unwrap() error { return e.error }
