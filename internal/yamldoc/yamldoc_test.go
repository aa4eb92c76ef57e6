package yamldoc

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

const byteOrderMark = "\uFEFF"

type item struct {
	Name string `json:"name,omitempty" yamldoc:"shorthand"`
	Mode string `json:"mode,omitempty"`
}

type sample struct {
	Text   string            `json:"text,omitempty"`
	Switch *bool             `json:"switch,omitempty"`
	Args   []string          `json:"args,omitempty" yamldoc:"args"`
	Items  []item            `json:"items,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Free   json.RawMessage   `json:"free,omitempty"`
	Hidden string            `json:"-"`
}

// read returns the document as JSON, or else its problems.
func read(t *testing.T, text string) string {
	t.Helper()
	var s sample
	var problems []Problem
	if doc, problem := Parse([]byte(text)); problem != nil {
		problems = []Problem{*problem}
	} else {
		problems = doc.Decode(&s).Problems
	}
	var lines []string
	for _, p := range problems {
		lines = append(lines, fmt.Sprintf("%d:%d %s: %s", p.Line, p.Column, p.Field, p.Message))
	}
	if lines != nil {
		return strings.Join(lines, "\n")
	}
	data, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEncodingsGiveTheSameResult(t *testing.T) {
	const text, want = "text: |\n  é\n  😀\nargs:\n  - a\n", `{"text":"é\n😀\n","args":["a"]}`
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for name, variant := range map[string]string{
		"plain":           text,
		"mark":            byteOrderMark + text,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"UTF-16LE":        inUTF16(byteOrderMark+crlf, binary.LittleEndian),
		"UTF-16BE":        inUTF16(byteOrderMark+text, binary.BigEndian),
		"markers":         "---\n" + text + "...\n",
		"empty documents": "---\n# nothing\n---\n" + text + "---\n",
		"directive":       "# comment\n%YAML 1.2\n---\n" + text,
		"JSON with tabs":  "{\n\t\"text\": \"\\u00e9\\n\\ud83d\\ude00\\n\",\n\t\"args\":[\"a\"]\n}",
	} {
		if got := read(t, variant); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAccepted(t *testing.T) {
	for _, c := range [][2]string{
		{"args: [1.30, 0644, 0o644, 1e3, 007, no, 2001-01-01, 1:30, 123456789012345678901234567890]",
			`{"args":["1.30","0644","0o644","1e3","007","no","2001-01-01","1:30","123456789012345678901234567890"]}`},
		{"text: \uFFFD", "{\"text\":\"\uFFFD\"}"},
		{"text: a\tb", `{"text":"a\tb"}`},
		{"text:\ta\t# comment", `{"text":"a"}`},
		{"text: |-\n  a \n", `{"text":"a "}`},
		{"text: |\n  all:\n  \tcc\n  ---\n", `{"text":"all:\n\tcc\n---\n"}`},
		{`{"text": "\\ud83d\\ude00\/"}`, `{"text":"\\ud83d\\ude00/"}`},
		{`text: "null"`, `{"text":"null"}`},
		{"text: !!str null", `{"text":"null"}`},
		{"switch: yes", `{"switch":true}`},
		{"switch: Off", `{"switch":false}`},
		{"text: null\nswitch: ~\nargs:\nlabels:\nfree:", `{}`},
		{"labels:\n  a:\n  b: true", `{"labels":{"a":"","b":"true"}}`},
		{`args: [a,b=1, "c=1,2", https://h/p?q=1]`, `{"args":["a","b=1","c=1,2","https://h/p?q=1"]}`},
		{"args:\n- c=1,2", `{"args":["c=1,2"]}`},
		{"items: [a:1, {name: b}]", `{"items":[{"name":"a:1"},{"name":"b"}]}`},
		{"text: &t x\nargs: [*t]", `{"text":"x","args":["x"]}`},
		{"items: [&a {name: a, mode: 1}, {name: b, <<: *a}]", `{"items":[{"name":"a","mode":"1"},{"name":"b","mode":"1"}]}`},
		{"items: [{<<: [{name: a}, {name: b, mode: 2}]}]", `{"items":[{"name":"a","mode":"2"}]}`},
		{`free: {a: 110, b: "110", c: no, d: [1.50, 5%, 10.0.0.10, 1m], e: null, f: {}, g: 9007199254740993}`,
			`{"free":{"a":110,"b":"110","c":false,"d":[1.50,"5%","10.0.0.10","1m"],"e":null,"f":{},"g":9007199254740993}}`},
	} {
		if got := read(t, c[0]); got != c[1] {
			t.Errorf("%q:\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestRejected(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	for _, c := range [][2]string{
		{"", "1:1 : the document is empty"},
		{"# only a comment\n", "1:1 : the document is empty"},
		{"- a", "1:1 : want a mapping"},
		{"text: a\n---\ntext: b", "2:1 : a second document"},
		{"labels:\n\ta: b", "2:1 : not valid YAML: a tab indents this line"},
		{"labels:\n  a: b\n\tc: d", "3:1 : not valid YAML: a tab indents this line"},
		{"text: a: b", `1:8 : not valid YAML: mapping values are not allowed in this context; check the indentation`},
		{"args: [a\ntext: b", "that starts on line 1"},
		{"```yaml\ntext: a\n```", "1:1 : not valid YAML: remove this Markdown code fence"},
		{"text:\u00a0a\nargs: []", "line 1 has a no-break space"},
		{"text: *hunter2", "1:7 : not valid YAML: an alias needs an anchor"},
		{"text: !hunter2", "1:7 text: YAML tags are not supported"},
		{"text: !!binary aGk=", "1:7 text: YAML tags are not supported"},
		{"\ntext: caf\xe9", "2:10 : this is not text in UTF-8"},
		{inUTF16(byteOrderMark+"text: a", binary.LittleEndian) + "b", "1:8 : this is not text"},
		{inUTF16("text: a", binary.LittleEndian), "1:2 : this is not text"},
		{inUTF16("text: a", binary.BigEndian), "1:1 : this is not text"},
		{"\xff\xfe\x00\x00t\x00\x00\x00", "1:1 : this is not text"},
		{"\x1f\x8b\x08", "this is not text"},
		{"text: \"a\u0085b\"", "1:9 : the invisible character U+0085"},
		{"text: a\n" + byteOrderMark + "args: []", "2:1 : the invisible character U+FEFF"},
		{"\u00a0text: a", "1:1 ?: unknown key; it holds a character that is not ASCII"},
		{"text: a\ntext: b", "2:1 text: duplicate key; it is also on line 1"},
		{"labels: {a: 1, 'a': 2}", "1:16 labels.a: duplicate key"},
		{"free: {a: {b: 1, b: 2}}", "1:18 free.a.b: duplicate key"},
		{"txet: a", `1:1 txet: unknown key; did you mean "text"?`},
		{"LABELS: {}", `did you mean "labels"?`},
		{"Hidden: a", "unknown key; the keys here are text, switch, args, items, labels, free"},
		{"items: [{name: a, hunter2}]", "1:19 items[0]: a key with no value"},
		{"labels: {a:hunter2}", "labels.?: has no value"},
		{"labels: {a: null}", "1:13 labels.a: has no value"},
		{"labels: {{ hunter2 }}", "labels: a key must be plain text"},
		{"text: #!/bin/sh", "1:1 text: has no value"},
		{"switch:", "1:1 switch: has no value"},
		{`switch: "true"`, "1:9 switch: want true or false"},
		{"switch: 1", "1:9 switch: want true or false"},
		{"text: [a]", "1:1 text: want text, not a list"},
		{"args: hunter2", "1:7 args: want a list"},
		{"args:\n-\ntext: a", "args[0]: this item is empty"},
		{"args: [quiet, console=ttyS0,115200,n8]", "1:15 args[1]: the comma ends this item"},
		{"items: [[a]]", "1:9 items[0]: want a mapping (its keys are name, mode), not a list"},
		{"items: [{<<: a}]", "1:14 items[0]: << merges only mappings"},
		{"free: {a: 0644}", "1:11 free.a: this could be read in several ways"},
		{"free: {a: [.inf]}", "1:12 free.a[0]: this could be read in several ways"},
		{"free: [a]", "1:1 free: want a mapping"},
		{"args: &a [*a]", "an alias refers to itself"},
		{"labels: &a {<<: *a}", "an alias refers to itself"},
		{"args: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested more than 64 deep"},
		{"args: " + strings.Repeat("[", 100_000), "not valid YAML"},
		{bomb, "with its aliases expanded"},
		{"text: &t " + strings.Repeat("x", 500_000) + "\nargs: [" + strings.Repeat("*t, ", 40) + "]", "with its aliases expanded"},
		{"text: " + strings.Repeat("x", MaxSize), "larger than 1 MiB"},
	} {
		got := read(t, c[0])
		if !strings.Contains(got, c[1]) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
			t.Errorf("%.60q:\n got %.200s\nwant one problem, with %s", c[0], got, c[1])
		}
	}
}
