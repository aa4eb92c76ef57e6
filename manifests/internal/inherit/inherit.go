// Package inherit has the keys by which a recipe file inherits from others. They are gone once the files are merged,
// so they are not part of manifests.Recipe. The type is exported because the schema generator reads only such types' comments.
package inherit

// Keys is embedded beside the recipe in the type that a recipe file decodes into.
type Keys struct {
	// Extends lists the recipes that this one is merged over, in order.
	// Each is the path of a file, or `stock:` followed by the name of a stock recipe, such as `stock:worker`.
	// They may provide the required keys. See docs/reference/variants.md.
	Extends []string `json:"extends,omitempty" yamldoc:"single"`
	// Drop lists what to remove from the extended recipes before this file is merged over them.
	// Each item is a path such as `base.kernelArgs`, `base.packages[jq]` or `files[/etc/motd]`.
	// See docs/reference/variants.md#drop.
	Drop []string `json:"drop,omitempty" yamldoc:"single"`
}
