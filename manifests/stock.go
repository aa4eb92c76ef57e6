package manifests

import (
	"embed"
	"fmt"
	"slices"
	"strings"
)

//go:embed stock/*.yaml
var stock embed.FS

// StockNames lists the stock recipes, starting with the default.
func StockNames() []string {
	names := []string{"worker"}
	files, _ := stock.ReadDir("stock") // an embedded directory always exists
	for _, f := range files {
		if name := strings.TrimSuffix(f.Name(), ".yaml"); name != names[0] {
			names = append(names, name)
		}
	}
	return names
}

// Stock returns the text of a stock recipe, comments included.
func Stock(name string) ([]byte, error) {
	if !slices.Contains(StockNames(), name) {
		return nil, fmt.Errorf("there is no stock recipe %q; choose from %s", name, strings.Join(StockNames(), ", "))
	}
	return stock.ReadFile("stock/" + name + ".yaml")
}
