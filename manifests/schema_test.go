package manifests

import (
	"bytes"
	"encoding/json"
	"reflect"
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

// mustParse also validates each of its recipes against the schema.
func TestSchemasAcceptWhatTheLoaderAccepts(t *testing.T) {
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

func TestSchemasReject(t *testing.T) {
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
			t.Errorf("%s: got %v, want an error with %s", c[1], err, c[2])
		}
	}
}

// schemaNode is the part of a schema that documents a key.
type schemaNode struct {
	Description string
	Default     any
	Properties  map[string]schemaNode
}

func parseSchema(t *testing.T, name string) (root schemaNode) {
	t.Helper()
	data, _ := Schema(name)
	if err := json.Unmarshal(data, &root); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestDescriptionsUseTheKeysName(t *testing.T) {
	got := parseSchema(t, "recipe").Properties["runc"].Properties["version"].Description
	if !strings.HasPrefix(got, "`version` is `auto`") || strings.Contains(got, "\n") {
		t.Errorf("runc.version: %q", got)
	}
}

// The documented defaults are struct tags, so nothing else ties them to the code that fills defaults in.
func TestDocumentedDefaultsAreTheRealOnes(t *testing.T) {
	recipe := new(Recipe).WithDefaults()
	recipe.Base.Kernel = "" // it depends on the architecture, so its description gives it
	ephemeral := Ephemeral{}.WithDefaults()
	node := &NodeConfig{Storage: Storage{Ephemeral: &ephemeral}}
	node.setDefaults()
	for name, document := range map[string]any{"recipe": recipe, "node-config": node} {
		var filled any
		if err := json.Unmarshal([]byte(asJSON(t, document)), &filled); err != nil {
			t.Fatal(err)
		}
		compareDefaults(t, name, filled, parseSchema(t, name))
	}
}

func compareDefaults(t *testing.T, path string, filled any, schema schemaNode) {
	t.Helper()
	if object, ok := filled.(map[string]any); ok {
		for key, value := range object {
			compareDefaults(t, path+"."+key, value, schema.Properties[key])
		}
		return
	}
	if filled != "" && !reflect.DeepEqual(filled, schema.Default) {
		t.Errorf("%s: the default is %v, but the schema says %v", path, filled, schema.Default)
	}
}
