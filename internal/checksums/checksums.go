// Package checksums parses checksum files such as SHA256SUMS.
package checksums

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

const digestPattern = `([[:xdigit:]]{128}|[[:xdigit:]]{64}|[[:xdigit:]]{40})`

var (
	// "HEX", "HEX  NAME" or "HEX *NAME", as sha256sum and its siblings write.
	gnuLine = lazyregexp.New(`^\s*` + digestPattern + `(?:(?: [ *]|\s+\*?)(.*))?$`)
	// "SHA256 (NAME) = HEX", as the BSDs and, without the first space, OpenSSL write.
	bsdLine = lazyregexp.New(`^SHA(?:1|(?:2-)?256|(?:2-)?512) ?\((.*)\) ?= ?` + digestPattern + `$`)
)

// Line is one line of a checksum file.
type Line struct {
	// Text is the whole line, without its line ending.
	Text string
	// Digest is a SHA-1, SHA-256 or SHA-512 in lower-case hex. It is empty if the line holds none.
	Digest string
	// Name keeps any spaces around it, as it does for sha256sum. It is empty if the line holds a digest alone.
	Name string
}

// Parse returns the lines of a checksum file that are not empty.
func Parse(data []byte) []Line {
	// The decoder replaces invalid input, so it does not fail.
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	var lines []Line
	for raw := range strings.Lines(text) {
		line := Line{Text: strings.TrimRight(raw, "\r\n")}
		if m := gnuLine.FindStringSubmatch(line.Text); m != nil {
			line.Digest, line.Name = strings.ToLower(m[1]), m[2]
		} else if m := bsdLine.FindStringSubmatch(strings.TrimSpace(raw)); m != nil {
			line.Digest, line.Name = strings.ToLower(m[2]), m[1]
		}
		if line.Text != "" {
			lines = append(lines, line)
		}
	}
	return lines
}
