package manifests

import (
	"bytes"
	"fmt"
	"testing"
)

// A lock or manifest that is accepted can be written, and then reads back the same.
func FuzzDocuments(f *testing.F) {
	f.Add([]byte(`{"apiVersion": "nodebake/v1", "kind": "` + KindLock + `", "images": []}`))
	f.Add([]byte(`{"apiVersion": "nodebake/v1", "kind": "` + KindManifest + `", "images": [{"ref": "a:1@b"}], "fileList": {"path": "/a"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		readsBack(t, data, ParseLock)
		readsBack(t, data, ParseManifest)
	})
}

func readsBack[D interface{ Marshal() ([]byte, error) }](t *testing.T, data []byte, parse func([]byte) (D, error)) {
	document, err := parse(data)
	if err != nil {
		return
	}
	first, err := document.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	document, err = parse(first)
	if err != nil {
		t.Fatal(err)
	}
	if second, err := document.Marshal(); err != nil || !bytes.Equal(first, second) {
		t.Errorf("%s became %s, %v", first, second, err)
	}
}

// FuzzParse checks that any input gives either located problems, or a document
// that reads back the same from its own JSON.
func FuzzParse(f *testing.F) {
	for _, name := range StockNames() {
		data, err := Stock(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(workerConfig(f)))
	f.Add([]byte("role: standalone\nkubelet: {config: &a {b: [1, x]}}\nnode: {labels: {<<: {a: b}}}"))
	f.Add([]byte(recipeWith("images: [a, {ref: b}]\nfiles: [&f {path: /a, content: a}, {<<: *f, path: /b}]\ndisk: {size: 8G}")))
	f.Fuzz(func(t *testing.T, data []byte) {
		roundTrip(t, data, ParseRecipe)
		roundTrip(t, data, ParseNodeConfig)
	})
}

func roundTrip[T any](t *testing.T, data []byte, parse func(string, []byte) (*T, error)) {
	doc, err := parse("f", data)
	for _, p := range problemsOf(t, err) {
		if p.File != "f" || p.Line < 1 || p.Column < 1 || p.Message == "" || hasControl(p.String()) {
			t.Fatalf("malformed problem %#v", p)
		}
	}
	if err != nil {
		return
	}
	// encoding/json leaves some invisible characters raw, which the parser wants escaped.
	var first bytes.Buffer
	for _, r := range asJSON(t, doc) {
		if r >= 0x7F && r <= 0xFFFF {
			fmt.Fprintf(&first, `\u%04x`, r)
		} else {
			first.WriteRune(r)
		}
	}
	again, err := parse("f", first.Bytes())
	if err != nil || asJSON(t, again) != asJSON(t, doc) {
		t.Fatalf("%s\nreads back as\n%s, %v", &first, asJSON(t, again), err)
	}
}
