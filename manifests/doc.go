// Package manifests defines, loads and validates nodebake's four documents.
//
//   - A [Recipe] says what goes into an image. Load one with [LoadRecipe], or build one in Go.
//   - A [Lock] pins the remote inputs of a recipe.
//   - A [Manifest] lists what a finished image contains.
//   - A [NodeConfig] tells a booted image which node it is.
//
// The doc comments of these types and their fields are also the source of the JSON Schemas and of the pages
// docs/reference/{recipe,node-config,lock,manifest}.md. That is why they name other fields as a document spells them.
// After changing one, run "go generate ./manifests".
package manifests

//go:generate go test -run TestGeneratedFilesAreCurrent -update

// APIVersion is the apiVersion of every document in this package.
const APIVersion = "nodebake/v1"

// The kinds of document.
const (
	KindImage    = "Image"
	KindLock     = "Lock"
	KindManifest = "Manifest"
	KindNode     = "Node"
)
