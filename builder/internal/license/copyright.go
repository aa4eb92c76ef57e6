package license

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"pault.ag/go/debian/control"
)

// knownFormat matches the addresses of the format's version 1.0, and of its drafts as DEP-5.
var knownFormat = regexp.MustCompile(`(?i)/copyright-format/1\.0\b|\bdep-?5\b`)

// copyright is the License fields of a copyright file.
type copyright struct {
	// applied are the fields of the header and of the Files stanzas. The stand-alone ones only give texts.
	applied, standalone []field
}

// field is a License field: a line of short names, and perhaps a text.
type field struct{ synopsis, text string }

func readCopyright(file string) (c copyright, ok bool) {
	stanzas := readStanzas(file)
	if len(stanzas) == 0 || !knownFormat.MatchString(stanzas[0]["format"]) {
		return copyright{}, false
	}
	for i, stanza := range stanzas {
		_, hasFiles := stanza["files"]
		synopsis, text, _ := strings.Cut(stanza["license"], lineBreak)
		f := field{strings.Join(strings.Fields(synopsis), " "), strings.Trim(strings.ReplaceAll(text, lineBreak, "\n"), "\n")}
		switch {
		case f == field{} && hasFiles:
			return copyright{}, false
		case f == field{}:
		case !hasFiles && i > 0:
			c.standalone = append(c.standalone, f)
		case !slices.Contains(c.applied, f):
			c.applied = append(c.applied, f)
		}
	}
	return c, len(c.applied) > 0
}

// text returns what the file says about one term of the field f.
func (c copyright) text(t term, f field) string {
	shared := textOf(c.standalone, t.String())
	switch {
	case strings.EqualFold(f.synopsis, t.String()) && f.text != "":
		return paragraphs(f.text, shared) // A name such as public-domain has another text in each stanza.
	case shared != "":
		return shared
	}
	// Some files give a text only where the name is first used. Others give one for the whole expression, or for each part of the term.
	parts := []string{f.text, textOf(c.standalone, f.synopsis)}
	for _, name := range append(strings.Fields(strings.ReplaceAll(t.name, ",", " ")), t.exception) {
		parts = append(parts, textOf(c.standalone, name))
	}
	return cmp.Or(textOf(c.applied, t.String()), paragraphs(parts...))
}

// textOf returns the first text that one of the fields gives for a name.
func textOf(fields []field, name string) string {
	for _, f := range fields {
		if name != "" && f.text != "" && strings.EqualFold(f.synopsis, name) {
			return f.text
		}
	}
	return ""
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.Compact(slices.DeleteFunc(texts, func(text string) bool { return text == "" })), "\n\n")
}

// readStanzas returns each stanza's fields by their names in lower case, or nil if the file is malformed.
func readStanzas(file string) (stanzas []map[string]string) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil
	}
	reader, err := control.NewParagraphReader(strings.NewReader(unfold(strings.ToValidUTF8(text, "\ufffd"))), nil)
	if err != nil {
		return nil
	}
	all, err := reader.All()
	if err != nil {
		return nil
	}
	for _, p := range all {
		stanza := map[string]string{}
		for _, name := range p.Order {
			key := strings.ToLower(name)
			if _, repeated := stanza[key]; repeated && key == "license" { // Only the last would count.
				return nil
			}
			stanza[key] = p.Values[name]
		}
		stanzas = append(stanzas, stanza)
	}
	return stanzas
}

// lineBreak stands for one inside a field.
const lineBreak = "\x00"

// unfold puts each field on one line. The library would take a text's first line for the synopsis where that
// is empty, and join two stanzas where the line between them has spaces. Its time is also quadratic in a field's lines.
func unfold(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	afterBlank := false
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, " \t\r\n")
		switch {
		case line == "":
			afterBlank = true
			continue
		case line[0] == '#':
			continue
		case line[0] != ' ' && line[0] != '\t':
			if afterBlank {
				out.WriteString("\n")
			}
			out.WriteString("\n" + line)
		case afterBlank: // a text with an empty line that lacks its dot
			out.WriteString(lineBreak + lineBreak + line[1:])
		case line[1:] == ".":
			out.WriteString(lineBreak)
		default:
			out.WriteString(lineBreak + line[1:])
		}
		afterBlank = false
	}
	return out.String()
}
