package secureboot

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/cache/keyscan"
	"github.com/nodebake/nodebake/manifests"
)

// Protect makes the cache refuse every tree that holds the key. It also scans the recipe's text and its local
// packages, which reach the cache and a bundle outside any tree. It does nothing for a nil key.
func (k *Key) Protect(ctx context.Context, c *cache.Cache, recipe *manifests.Recipe) error {
	if k == nil {
		return nil
	}
	c.SigningKey = k.scanner
	if err := k.scanRecipe(recipe); err != nil {
		return err
	}
	for i, entry := range recipe.Base.Packages {
		if !strings.HasSuffix(entry, ".deb") || strings.Contains(entry, "://") {
			continue
		}
		if err := hostfiles.SearchKey(ctx, c, resolve(recipe, entry)); err != nil {
			return recipe.Errorf(fmt.Sprintf("base.packages[%d]", i), "%w", err)
		}
	}
	return nil
}

// scanRecipe scans the likely fields first, so that the error can name one, and then the whole recipe.
func (k *Key) scanRecipe(recipe *manifests.Recipe) error {
	lists := map[string][]manifests.File{"files": recipe.Files}
	for name, feature := range recipe.Features {
		lists["features."+name+".files"] = feature.Files
	}
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		for i, f := range lists[list] {
			if f.Content != nil && k.scanner.In([]byte(*f.Content)) {
				field := fmt.Sprintf("%s[%d].content", list, i)
				return recipe.Errorf(field, "%w (the recipe has a copy of it, as %s)", keyscan.ErrFound, f.Path)
			}
		}
	}
	for i, script := range recipe.Run {
		if k.scanner.In([]byte(script.Script)) {
			return recipe.Errorf(fmt.Sprintf("run[%d].script", i), "%w", keyscan.ErrFound)
		}
	}
	whole, err := json.Marshal(recipe)
	if err != nil {
		return err
	}
	if k.scanner.In(whole) {
		return recipe.Errorf("secureBoot.key", "%w (the recipe has a copy of it)", keyscan.ErrFound)
	}
	return nil
}

// ScanFiles scans the files that are held in memory, which the cache has not seen. It does nothing for a nil key.
func (k *Key) ScanFiles(groups []tree.Group) error {
	if k == nil {
		return nil
	}
	for _, g := range groups {
		for _, e := range g.Entries {
			if k.scanner.In(e.Data.Bytes) {
				return fmt.Errorf("%w (the layer %s has a copy of it, as %s)", keyscan.ErrFound, g.Name, e.Path)
			}
		}
	}
	return nil
}
