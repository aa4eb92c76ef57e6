package manifests

import (
	"embed"
	"fmt"
	"slices"
	"strings"
)

//go:embed schema/*.json
var schemas embed.FS

// SchemaNames lists the documents that have a JSON Schema.
func SchemaNames() []string { return []string{"recipe", "node-config", "lock", "manifest"} }

// Schema returns a document's JSON Schema. It checks keys, types and the form of
// simple values, so a document that passes may still be rejected when it is loaded.
func Schema(name string) ([]byte, error) {
	if !slices.Contains(SchemaNames(), name) {
		return nil, fmt.Errorf("there is no schema %q; choose from %s", name, strings.Join(SchemaNames(), ", "))
	}
	return schemas.ReadFile("schema/" + name + ".json")
}
