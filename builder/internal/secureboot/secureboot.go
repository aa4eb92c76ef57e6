// Package secureboot generates and loads Secure Boot keys.
package secureboot

import (
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/manifests"
)

// Key is a recipe's validated key and certificate. A nil *Key means that the image is not signed.
type Key struct{ *uki.Signer }

// Load returns the key of a recipe's secureBoot, or nil if it has none.
func Load(recipe *manifests.Recipe) (*Key, error) {
	if recipe.SecureBoot == nil {
		return nil, nil
	}
	key, err := load(recipe)
	// A bundle is not signed. It needs the key only to keep it out, so an unreadable key is not an error.
	if !slices.ContainsFunc(recipe.Formats, format.IsFormat) {
		return key, nil
	}
	return key, err
}

func load(recipe *manifests.Recipe) (*Key, error) {
	certificate, err := LoadCertificate(resolve(recipe, recipe.SecureBoot.Cert))
	if err != nil {
		return nil, recipe.Errorf("secureBoot.cert", "%w", err)
	}
	private, err := loadPrivateKey(resolve(recipe, recipe.SecureBoot.Key))
	if err != nil {
		return nil, recipe.Errorf("secureBoot.key", "%w", err)
	}
	if !private.PublicKey.Equal(certificate.PublicKey) {
		return nil, recipe.Errorf("secureBoot.key", "it is not the key of the certificate for %q", certificate.Subject)
	}
	return &Key{&uki.Signer{Key: private, Certificate: certificate}}, nil
}

// resolve returns the host path of a file that a recipe names.
func resolve(recipe *manifests.Recipe, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(recipe.Dir, name)
}
