package manifests

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

var compiledSchemas = sync.OnceValue(func() map[string]*jsonschema.Schema {
	all, c := map[string]*jsonschema.Schema{}, jsonschema.NewCompiler()
	for _, name := range SchemaNames() {
		data, _ := Schema(name)
		doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		if err == nil {
			err = c.AddResource(name, doc)
		}
		if err != nil {
			panic(err)
		}
		all[name] = c.MustCompile(name)
	}
	return all
})

// checkSchema reads text as an editor does, with the types that YAML gives its values.
func checkSchema(t *testing.T, schema, text string) error {
	t.Helper()
	var typed any
	if err := yaml.Unmarshal([]byte(text), &typed); err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(asJSON(t, typed)))
	if err != nil {
		t.Fatal(err)
	}
	return compiledSchemas()[schema].Validate(doc)
}

func mustFitSchema(t *testing.T, schema, text string) {
	t.Helper()
	if err := checkSchema(t, schema, text); err != nil {
		t.Errorf("%s\ndoes not fit the schema: %v", text, err)
	}
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Every recipe that mustParse takes is held against the schema too.
func TestSchemasTakeWhatTheLoaderTakes(t *testing.T) {
	for _, name := range StockNames() {
		data, _ := Stock(name)
		mustFitSchema(t, "recipe", string(data))
	}
	for _, partial := range []string{
		sharedBase, "mounter: yes", "extends: a.yaml\ndrop: run", "extends: [a.yaml, \"stock:worker\"]\ndrop:\n- files[/a]",
		"base: {kernel: null}\nfeatures: {gpu: null}\nimages:\ndisk: {mode: ~}", "features: {a: {when: {pciVendor: 8086}}}",
	} {
		mustFitSchema(t, "recipe", partial)
	}
	mustFitSchema(t, "node-config", workerConfig(t))
	mustFitSchema(t, "node-config", "role: standalone\nstorage: {ephemeral: {disks: auto}}\nnetwork: {interfaces: [{match: eth*, bond: 802.3ad, dns: 10.0.0.1}]}")
}

func TestSchemasRefuse(t *testing.T) {
	for _, c := range [][3]string{
		{"recipe", "monter: true", "monter"},
		{"recipe", "base: {pakages: [jq]}", "pakages"},
		{"recipe", "images: [{ref: a, pined: false}]", "pined"},
		{"recipe", "features: {gpu: {files: [{path: /a, form: b}]}}", "form"},
		{"recipe", "files: [{content: a}]", "missing property 'path'"},
		{"recipe", "mounter: maybe", "/mounter"},
		{"recipe", "formats: [iso]", "/formats/0"},
		{"recipe", "disk: {size: 8GB}", "/disk/size"},
		{"recipe", `kubernetes: {version: "1.34"}`, "/kubernetes/version"},
		{"recipe", "units: {mask: [ssh]}", "/units/mask/0"},
		{"recipe", "kind: Node", "/kind"},
		{"node-config", "cluster: {sever: a}", "sever"},
		{"node-config", "role: master", "/role"},
		{"node-config", "network: {interfaces: [{match: a, bond: fast}]}", "/bond"},
		{"lock", `{"downlods": []}`, "downlods"},
		{"manifest", `{"kernal": ""}`, "kernal"},
	} {
		if err := checkSchema(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v, want a fault with %s", c[1], err, c[2])
		}
	}
}

func TestDocumentedExamplesFitASchema(t *testing.T) {
	pages, _ := filepath.Glob("../docs/reference/*.md")
	files, _ := filepath.Glob("../docs/examples/*/*/nodebake.yaml")
	more, _ := filepath.Glob("../docs/examples/*/nodebake.yaml")
	for _, name := range append(files, more...) {
		mustFitSchema(t, "recipe", readFile(t, name))
	}
	// The pages also show other programs' files.
	foreign := regexp.MustCompile(`(?m)^(#cloud-config|on:|jobs:|steps:|- |title:|includedPermissions:|apiVersion: [^n]|version: [12])`)
	checked := 0
	for _, page := range append(pages, "../README.md") {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readFile(t, page), -1) {
			if foreign.MatchString(block[1]) {
				continue
			}
			checked++
			if asRecipe, asNode := checkSchema(t, "recipe", block[1]), checkSchema(t, "node-config", block[1]); asRecipe != nil && asNode != nil {
				t.Errorf("%s:\n%s\nas a recipe: %v\nas a node config: %v", page, block[1], asRecipe, asNode)
			}
		}
	}
	if checked < 20 {
		t.Errorf("found only %d examples", checked)
	}
}

func TestSchemasDescribeTheirFields(t *testing.T) {
	type node struct {
		Description string
		Properties  map[string]node
	}
	data, _ := Schema("recipe")
	var recipe node
	if err := json.Unmarshal(data, &recipe); err != nil {
		t.Fatal(err)
	}
	if got := recipe.Properties["runc"].Properties["version"].Description; !strings.HasPrefix(got, `Version is "auto", "distro" or`) {
		t.Errorf("runc.version: %s", got)
	}
}
