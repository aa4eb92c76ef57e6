// Package layertest has what the tests of the layers and their packages share.
package layertest

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// Plan loads a recipe that has more lines after the required ones, from a directory that also holds files. Its lock is empty.
func Plan(t testing.TB, more string, files map[string]string) plan.Plan {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		WriteFile(t, filepath.Join(dir, name), content)
	}
	WriteFile(t, filepath.Join(dir, "nodebake.yaml"), "name: t\nbase: {}\nkubernetes: {version: 1.34.3}\n"+more)
	recipe, err := manifests.LoadRecipe(filepath.Join(dir, "nodebake.yaml"))
	Must(t, err)
	p, err := plan.New(recipe, nil)
	Must(t, err)
	return p
}

// Offline returns options with an empty cache and no log.
func Offline(t testing.TB) fetch.Options {
	return fetch.Options{Cache: Cache(t, t.TempDir()), Offline: true, Log: slog.New(slog.DiscardHandler)}
}

// Cache opens a cache until the test ends.
func Cache(t testing.TB, dir string) *cache.Cache {
	t.Helper()
	c, err := cache.Open(dir)
	Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// WriteFile writes a file that all may read, and its parents. A script is executable.
func WriteFile(t testing.TB, name, content string) {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	Must(t, os.WriteFile(name, []byte(content), mode))
}

// Text returns a file that is not executable.
func Text(name, content string) tree.Entry { return tree.NewFile(name, 0o644, []byte(content)) }

// Stack returns a stack of one layer, which may replace others' files.
func Stack(t testing.TB, name string, entries ...tree.Entry) layer.Stack {
	t.Helper()
	l, err := (&layer.Layer{Name: name, Replaces: true}).With(entries...)
	Must(t, err)
	return layer.Stack{l}
}

// View merges a stack.
func View(t testing.TB, stack layer.Stack) *tree.View {
	t.Helper()
	view, err := stack.View()
	Must(t, err)
	return view
}

// PrivateKey returns a new key as DER and as PEM.
func PrivateKey(t testing.TB) (der, armored string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	Must(t, err)
	raw, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	return string(raw), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: raw}))
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError fails the test unless err has some text, such as a field's path or a key word.
func WantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}
