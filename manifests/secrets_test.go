package manifests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/safeurl/urltest"
)

// textField is a place in a document that takes text.
type textField struct {
	path string
	// yaml is a document in flow style, with %s for the value.
	yaml string
}

// textFields finds every field, list item and map key of text under t, so that a new field is tested too.
func textFields(t reflect.Type) (fields []textField) {
	within := func(t reflect.Type, path, yaml string) {
		for _, f := range textFields(t) {
			fields = append(fields, textField{path + f.path, strings.Replace(yaml, "%s", f.yaml, 1)})
		}
	}
	switch t.Kind() {
	case reflect.String:
		return []textField{{"", "%s"}}
	case reflect.Pointer:
		return textFields(t.Elem())
	case reflect.Slice:
		within(t.Elem(), "[0]", "[%s]")
	case reflect.Map:
		fields = append(fields, textField{"", "{%s: x}"})
		within(t.Elem(), ".a", "{a: %s}")
	case reflect.Struct:
		for _, f := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
				within(f.Type, "."+name, "{"+name+": %s}")
			}
		}
	}
	return fields
}

// takesURL matches the fields that get every case. The others get a URL by mistake.
var takesURL = regexp.MustCompile(`(?i)url|mirror|proxy|server|endpoint|host$|\.from|\.ref|base\.packages|repository|extends|\.key$`)

func TestNoProblemShowsAPassword(t *testing.T) {
	file := filepath.Join(t.TempDir(), "document.yaml")
	rejected := 0
	validate := func(c urltest.Case, document string, overrides ...string) {
		t.Helper()
		if err := os.WriteFile(file, []byte(document), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := ValidateFile(file, overrides...)
		if err == nil {
			return
		}
		rejected++
		problems, _ := json.Marshal(err)
		if urltest.Leaks(err.Error() + string(problems)) {
			t.Errorf("%s, in %s %q:\n%v", c.Name, document, overrides, err)
		}
	}
	kinds := map[string]reflect.Type{KindImage: reflect.TypeFor[recipeFile](), KindNode: reflect.TypeFor[NodeConfig]()}
	for _, c := range urltest.Cases("host.example:8443/a.deb") {
		for kind, model := range kinds {
			for _, f := range textFields(model) {
				if !takesURL.MatchString(f.path) && c.Name != "well formed" && c.Name != "no scheme" {
					continue
				}
				document := "{kind: " + kind + ", " + f.yaml[1:]
				validate(c, fmt.Sprintf(document, strconv.Quote(c.URL)))
				validate(c, fmt.Sprintf(document, c.URL))
				if !strings.Contains(f.path, "[") && kind == KindImage {
					validate(c, "extends: stock:minimal", f.path[1:]+"="+c.URL)
				}
			}
			validate(c, "kind: "+kind+"\n"+c.URL)
			validate(c, "kind: "+kind+"\nmirror:"+c.URL+": x")
			validate(c, "kind: "+kind+"\nname: \""+c.URL)
		}
		for _, override := range []string{"%s", "base.mirror %s", "base.packages+=%s", "base.packages=[%s]", "base.packages[%s]=null", "base.packages[%s].x=1", "images+=%s", "features[%s].units=a"} {
			validate(c, "extends: stock:minimal", fmt.Sprintf(override, c.URL))
		}
		validate(c, fmt.Sprintf("extends: stock:minimal\ndrop: %q", "base.packages["+c.URL+"].x"))
	}
	if rejected < 2000 {
		t.Errorf("only %d documents were rejected", rejected)
	}
}

// The token is put at every offset of a config in turn, and the config is corrupted at every offset.
func TestErrorsNeverShowTheToken(t *testing.T) {
	rejected := 0
	for _, config := range []string{
		strings.Replace(workerConfig(t), strings.ReplaceAll(testCA(t), "\n", "\n    "), "x", 1),
		"{cluster: {token: " + testToken + ", server: a}, registries: [{password: " + testSecret + "}]}",
	} {
		for i := range len(config) {
			variants := []string{config[:i], config[:i] + config[i+1:]}
			for _, insert := range []string{testToken, " " + testToken + " ", "*", "&", "!", ":", `"`, "\n", "\t", ",", "{", "%", "|"} {
				variants = append(variants, config[:i]+insert+config[i:])
			}
			for _, text := range variants {
				if _, err := ParseNodeConfig("f", []byte(text)); err != nil {
					rejected++
					if strings.Contains(err.Error(), testSecret) {
						t.Fatalf("%s\ngives\n%v", text, err)
					}
				}
			}
		}
	}
	if rejected == 0 {
		t.Fatal("no variant was rejected")
	}
}
