package ui

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/nodebake/nodebake/builder"
)

const oddText = "a\x1b[2J\r\n\t\f\x7f\u009b\u202e\u2028\U000e0001|`<b>é\\"

// fillText gives every string in a value, and in one element of each list, the same text, and makes every size 1.
func fillText(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		if v.Type() == reflect.TypeFor[builder.ChangeKind]() {
			text = string(builder.Changed)
		}
		v.SetString(text)
	case reflect.Int64:
		v.SetInt(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillText(v.Elem(), text)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillText(v.Index(0), text)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fillText(value, text)
			}
		}
	}
}

func TestTextFromAnImageStaysText(t *testing.T) {
	pages := func(text string) map[string]string {
		var in builder.Inspection
		var d builder.Differences
		fillText(reflect.ValueOf(&in).Elem(), text)
		fillText(reflect.ValueOf(&d).Elem(), text)
		// These are nodebake's own words.
		d.Changes[0].Section, d.NotCompared = "packages", nil
		for _, findings := range [][]builder.Finding{d.Advisories.Fixed, d.Advisories.New, d.Advisories.Open} {
			findings[0].Severity = "high"
		}
		d.Advisories.Data[0].SHA256 = "0"
		var report builder.ScanReport
		fillText(reflect.ValueOf(&report).Elem(), text)
		report.Findings = append(report.Findings, report.Findings[0])
		report.Findings[0].Ignored = nil
		var document bytes.Buffer
		if err := JSON(&document, in); err != nil {
			t.Fatal(err)
		}
		var checks strings.Builder
		if err := Verify(&checks, []builder.Check{{Name: "manifest", Detail: "é" + text}}); err != nil {
			t.Fatal(err)
		}
		failure := escapedLines{errors.New("files:\n" + strings.ReplaceAll(text, "\n", ""))}
		noDisk := in
		noDisk.Disk = nil
		return map[string]string{
			"disk": inspection(&in, true, "#"), "bundle": inspection(&noDisk, true, "#"),
			"table": Diff(&d, DiffDetail{Files: true}), "Markdown": DiffMarkdown(&d, DiffDetail{Files: true}), "JSON": document.String(),
			"scan": Scan(&report, true), "checks": checks.String(), "failure": failure.Error(),
		}
	}
	plain := pages("plain")
	for name, got := range pages(oddText + "\xff") {
		hidden := strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
		if hidden || !utf8.ValidString(got) || !strings.Contains(got, "é") || strings.Count(got, "\n") != strings.Count(plain[name], "\n") {
			t.Errorf("%s: %q", name, got)
		}
		for _, mark := range []string{"|", "`"} {
			if name == "Markdown" && strings.Count(got, mark) != strings.Count(plain[name], mark) {
				t.Errorf("the text adds a %s:\n%s", mark, got)
			}
		}
	}
	var back builder.Inspection
	if err := json.Unmarshal([]byte(pages(oddText)["JSON"]), &back); err != nil || back.Manifest.Name != oddText {
		t.Errorf("JSON gave back %+v, %v", back.Manifest, err)
	}
}
