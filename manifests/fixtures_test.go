package manifests

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
)

// testdata/v1 has documents of the first release that use every field, and in want/ what they mean.
// Every later release must read them. Never edit them: give a new field a new file.
//
// The lock and the manifest are from a build of recipe.yaml, cut to a few packages. The manifest's bundle is made up.
const fixtures = "testdata/v1/"

// savedForms are the ways in which editors, shells and git may store a text.
func savedForms(text string, isYAML bool) map[string]string {
	inUTF16 := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	forms := map[string]string{
		"as it is": text, "BOM": "\ufeff" + text, "CRLF": crlf, "BOM and CRLF": "\ufeff" + crlf,
		"UTF-16LE": inUTF16(binary.LittleEndian, crlf), "UTF-16BE": inUTF16(binary.BigEndian, text),
		"blank lines around": "\n\n" + text + "\n\n",
	}
	if isYAML {
		forms["markers"] = "# a comment\n---\n" + text + "---\n"
		forms["tabs after keys"] = regexp.MustCompile(`(?m)^(\w+): (.*)$`).ReplaceAllString(text, "$1:\t$2\t# a comment")
		forms["indented"] = regexp.MustCompile(`(?m)^.`).ReplaceAllString(text, "  $0")
	} else {
		forms["tabs"] = strings.ReplaceAll(text, "  ", "\t")
	}
	return forms
}

// lacks returns a place where got differs from want. It may have more keys, which a later release has added.
func lacks(got, want any, at string) string {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key := range want {
			if diff := lacks(object[key], want[key], at+"."+key); diff != "" {
				return diff
			}
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(want) {
			return fmt.Sprintf("%s has %d items, want %d", at, len(list), len(want))
		}
		for i := range want {
			if diff := lacks(list[i], want[i], fmt.Sprintf("%s[%d]", at, i)); diff != "" {
				return diff
			}
		}
	default:
		if got != want {
			return fmt.Sprintf("%s is %#v, want %#v", at, got, want)
		}
	}
	return ""
}

func TestFirstReleasesDocumentsHoweverTheyAreSaved(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a directory")
	if err := os.CopyFS(dir, os.DirFS(fixtures)); err != nil {
		t.Fatal(err)
	}
	recipe := func(data []byte) (any, error) {
		if err := os.WriteFile(dir+"/my recipe.yaml", data, 0o644); err != nil {
			return nil, err
		}
		return LoadRecipe(dir + "/my recipe.yaml")
	}
	node := func(data []byte) (any, error) { return ParseNodeConfig("node", data) }
	for _, c := range []struct {
		file, want, schema string
		read               func([]byte) (any, error)
	}{
		{"recipe.yaml", "want/recipe.json", "recipe", recipe},
		{"worker.yaml", "want/worker.json", "node-config", node},
		{"control-plane-init.yaml", "want/control-plane-init.json", "node-config", node},
		{"control-plane-join.yaml", "want/control-plane-join.json", "node-config", node},
		{"recipe.lock", "recipe.lock", "lock", func(data []byte) (any, error) { return ParseLock(data) }},
		{"manifest.json", "manifest.json", "manifest", func(data []byte) (any, error) { return ParseManifest(data) }},
	} {
		text := readFile(t, fixtures+c.file)
		mustFitSchema(t, c.schema, text)
		var want any
		if err := json.Unmarshal([]byte(readFile(t, fixtures+c.want)), &want); err != nil {
			t.Fatal(err)
		}
		forms := savedForms(text, c.want != c.file)
		if c.schema == "manifest" { // only nodebake saves one
			forms = map[string]string{"as it is": text, "CRLF": forms["CRLF"]}
		}
		for form, saved := range forms {
			document, err := c.read([]byte(saved))
			if err != nil {
				t.Errorf("%s, %s: %v", c.file, form, err)
				continue
			}
			var got any
			err = json.Unmarshal([]byte(asJSON(t, document)), &got)
			if diff := lacks(got, want, ""); err != nil || diff != "" {
				t.Errorf("%s, %s: %v: %s", c.file, form, err, diff)
			}
		}
	}
}

func TestFirstReleasesValuesMeanTheSame(t *testing.T) {
	r, err := LoadRecipe(fixtures + "recipe.yaml")
	if err != nil {
		t.Fatal(err)
	}
	n, err := ParseNodeConfig("node", []byte(readFile(t, fixtures+"worker.yaml")))
	if err != nil {
		t.Fatal(err)
	}
	baked, _ := r.Files[0].Perm()
	written, _ := n.Files[0].Perm()
	got := fmt.Sprintln(r.Disk.Bytes()>>30, os.FileMode(baked), os.FileMode(written), r.Images[0].IsPinned(), r.Images[1].IsPinned(), n.Node.ParsedTaints())
	if want := "8 -rw-r--r-- -rw------- true false [{dedicated web NoSchedule}]\n"; got != want {
		t.Errorf("got %s", got)
	}
}
