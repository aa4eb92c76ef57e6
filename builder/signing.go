package builder

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/keyscan"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

// signing is a recipe's secureBoot, read and checked.
type signing struct {
	*boot.Signer
	key *keyscan.Key
}

// loadSigning returns nil if there is no key.
func loadSigning(recipe *manifests.Recipe) (*signing, error) {
	if recipe.SecureBoot == nil {
		return nil, nil
	}
	s, err := readSigning(recipe)
	// A bundle is not signed. It wants the key only to keep it out, and does without one that cannot be read.
	if len(diskFormats(recipe.Formats)) == 0 {
		return s, nil
	}
	return s, err
}

func readSigning(recipe *manifests.Recipe) (*signing, error) {
	certificate, err := readCertificate(besideRecipe(recipe, recipe.SecureBoot.Cert))
	if err != nil {
		return nil, recipe.Errorf("secureBoot.cert", "%w", err)
	}
	file, err := readKeyFile(besideRecipe(recipe, recipe.SecureBoot.Key))
	if err != nil {
		return nil, recipe.Errorf("secureBoot.key", "%w", err)
	}
	signer, err := file.signer(certificate)
	if err != nil {
		return nil, recipe.Errorf("secureBoot.key", "%w", err)
	}
	return &signing{signer, keyscan.New(signer.Key)}, nil
}

func besideRecipe(recipe *manifests.Recipe, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(recipe.Dir, name)
}

// keepKeyOut has the cache refuse every tree that holds the key, and searches the
// recipe's text and its own packages, which reach the cache and a bundle outside any tree.
func keepKeyOut(ctx context.Context, in bake.Input, s *signing) error {
	if s == nil {
		return nil
	}
	recipe := in.Recipe
	in.Fetch.Cache.SigningKey = s.key
	if err := searchRecipe(recipe, s.key); err != nil {
		return err
	}
	for i, entry := range recipe.Base.Packages {
		if !strings.HasSuffix(entry, ".deb") || strings.Contains(entry, "://") {
			continue
		}
		if err := hostfiles.SearchKey(ctx, in.Fetch.Cache, besideRecipe(recipe, entry)); err != nil {
			return recipe.Errorf(fmt.Sprintf("base.packages[%d]", i), "%w", err)
		}
	}
	return nil
}

// searchRecipe looks for the key in the recipe's own text.
func searchRecipe(recipe *manifests.Recipe, key *keyscan.Key) error {
	lists := map[string][]manifests.File{"files": recipe.Files}
	for name, feature := range recipe.Features {
		lists["features."+name+".files"] = feature.Files
	}
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		for i, f := range lists[list] {
			if f.Content != nil && key.In([]byte(*f.Content)) {
				return recipe.Errorf(fmt.Sprintf("%s[%d].content", list, i), "%w (the recipe has a copy of it, as %s)", keyscan.ErrFound, f.Path)
			}
		}
	}
	for i, script := range recipe.Run {
		if key.In([]byte(script.Script)) {
			return recipe.Errorf(fmt.Sprintf("run[%d].script", i), "%w", keyscan.ErrFound)
		}
	}
	whole, err := json.Marshal(recipe)
	if err == nil && key.In(whole) {
		return recipe.Errorf("secureBoot.key", "%w (the recipe has a copy of it)", keyscan.ErrFound)
	}
	return err
}

// checkNoKey searches the files that are held in memory, which the cache has not seen.
func (s *signing) checkNoKey(recipe *manifests.Recipe, groups []tree.Group) error {
	for _, g := range groups {
		for _, e := range g.Entries {
			if s.key.In(e.Data.Bytes) {
				return recipe.Errorf("secureBoot.key", "%w (the layer %s has a copy of it, as %s)", keyscan.ErrFound, g.Name, e.Path)
			}
		}
	}
	return nil
}
