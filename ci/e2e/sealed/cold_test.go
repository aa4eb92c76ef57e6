//go:build e2e && slow

package sealed_test

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestColdBuildIsTheSameAndKeepsNoKey(t *testing.T) {
	k := harness.Keygen(t)
	image := harness.Build(t, signedRecipe(t, k))
	p := newProject(t, image)
	// The new cache has the downloads, and no layer.
	blobs, cache := testenv.Path(t, ".tools/cache/*/blobs"), string(p)+"/cache"
	version := cache + "/" + filepath.Base(filepath.Dir(blobs))
	must(0, os.MkdirAll(version, 0o755))(t)
	testenv.Output(t, "cp", "--archive", blobs, version)
	if r := p.build(t, signedRecipe(t, k), "--cache", cache, "--provenance", "--checksums"); r.ExitCode != 0 {
		t.Fatal(r)
	}
	testenv.Output(t, "cmp", image.Raw, string(p)+"/out/sealed.raw")

	keyPEM, _ := pem.Decode(must(os.ReadFile(k.Key))(t))
	key := must(x509.ParsePKCS8PrivateKey(keyPEM.Bytes))(t).(*rsa.PrivateKey)
	secrets := [][]byte{key.Primes[0].Bytes(), key.D.Bytes(), bytes.Fields(must(os.ReadFile(k.Key))(t))[20]}
	searched := 0
	must(0, filepath.WalkDir(string(p), func(path string, e fs.DirEntry, err error) error {
		if err != nil || !e.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, secret := range secrets {
			if bytes.Contains(content, secret) {
				t.Errorf("%s holds the key", path)
			}
		}
		searched++
		return err
	}))(t)
	t.Logf("searched %d files", searched)
}
