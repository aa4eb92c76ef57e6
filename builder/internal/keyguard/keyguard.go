// Package keyguard keeps the keys that a build signs with out of the image, the bundle and the cache.
package keyguard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/cache/keyscan"
	"github.com/nodebake/nodebake/manifests"
)

// Protect makes the cache refuse every tree that holds one of the secrets. It also scans the
// recipe's text and its local packages, which reach the cache and a bundle outside any tree.
func Protect(ctx context.Context, c *cache.Cache, recipe *manifests.Recipe, secrets []keyscan.Secret) error {
	key, err := keyscan.New(secrets...)
	if key == nil {
		return err
	}
	c.SigningKey = key
	if err := scanRecipe(key, recipe); err != nil {
		return err
	}
	for i, entry := range recipe.Base.Packages {
		if !strings.HasSuffix(entry, ".deb") || strings.Contains(entry, "://") {
			continue
		}
		if !filepath.IsAbs(entry) {
			entry = filepath.Join(recipe.Dir, entry)
		}
		if err := hostfiles.SearchKey(ctx, c, entry); err != nil {
			return recipe.Errorf(fmt.Sprintf("base.packages[%d]", i), "%w", err)
		}
	}
	return nil
}

// scanRecipe scans the likely fields first, so that the error can name one, and then the whole recipe.
func scanRecipe(key *keyscan.Key, recipe *manifests.Recipe) error {
	lists := map[string][]manifests.File{"files": recipe.Files}
	for name, feature := range recipe.Features {
		lists["features."+name+".files"] = feature.Files
	}
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		for i, f := range lists[list] {
			if f.Content != nil && key.In([]byte(*f.Content)) {
				field := fmt.Sprintf("%s[%d].content", list, i)
				return recipe.Errorf(field, "%w (the recipe has a copy of it, as %s)", key.Found(), f.Path)
			}
		}
	}
	for i, script := range recipe.Run {
		if key.In([]byte(script.Script)) {
			return recipe.Errorf(fmt.Sprintf("run[%d].script", i), "%w", key.Found())
		}
	}
	whole, err := json.Marshal(recipe)
	if err != nil {
		return err
	}
	if key.In(whole) {
		return fmt.Errorf("%w (the recipe has a copy of it)", key.Found())
	}
	return nil
}

// ScanFiles scans the files that are held in memory, which the cache has not seen, for the keys that Protect was given.
func ScanFiles(c *cache.Cache, groups []tree.Group) error {
	if c.SigningKey == nil {
		return nil
	}
	for _, g := range groups {
		for _, e := range g.Entries {
			if c.SigningKey.In(e.Data.Bytes) {
				return fmt.Errorf("%w (the layer %s has a copy of it, as %s)", c.SigningKey.Found(), g.Name, e.Path)
			}
		}
	}
	return nil
}
