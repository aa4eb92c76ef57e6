package tree

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/cache/keyscan"
)

func TestNoTreeKeepsTheSigningKey(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	c, err := cache.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	der := x509.MarshalPKCS1PrivateKey(key)
	file := func(content []byte) func(*Builder) error {
		return func(b *Builder) error { return b.AddFile(Entry{Path: "/f"}, bytes.NewReader(content)) }
	}
	// These are cached before the key is known.
	for name, content := range map[string][]byte{"secret": der, "harmless": key.N.Bytes()} {
		if _, _, err := Cached(t.Context(), c, name, file(content)); err != nil {
			t.Fatal(err)
		}
	}

	if c.SigningKey, err = keyscan.New(keyscan.Secret{Name: "the key", Key: key}); err != nil {
		t.Fatal(err)
	}
	if _, hit, err := Cached(t.Context(), c, "harmless", nil); err != nil || !hit {
		t.Errorf("a tree without the key: hit %t, %v", hit, err)
	}
	if _, _, err := Cached(t.Context(), c, "secret", file(der)); !errors.Is(err, keyscan.ErrFound) {
		t.Errorf("a cached tree: got %v", err)
	}
	if _, err := Temporary(c, file(der)); !errors.Is(err, keyscan.ErrFound) {
		t.Errorf("a temporary tree: got %v", err)
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(dir + "/" + name); bytes.Contains(content, key.D.Bytes()) {
			t.Errorf("%s holds the key", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
