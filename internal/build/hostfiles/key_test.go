package hostfiles

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/cache/keyscan"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestSearchKeyLooksIntoArchives(t *testing.T) {
	dir, c := t.TempDir(), fakeregistry.Cache(t, t.TempDir())
	key := fakeregistry.Must(rsa.GenerateKey(rand.Reader, 2048))
	c.SigningKey = fakeregistry.Must(keyscan.New(keyscan.Secret{Name: "the key", Key: key}))
	// Each file is written in place, first without the key, so that a large one is remembered as harmless.
	for _, holdsKey := range []bool{false, true} {
		content := x509.MarshalPKCS1PublicKey(&key.PublicKey)
		if holdsKey {
			content = x509.MarshalPKCS1PrivateKey(key)
		}
		fakeregistry.Check(os.WriteFile(filepath.Join(dir, "der"), content, 0o600))
		cmd := exec.CommandContext(t.Context(), "bash", "-ec", `mkdir -p deb/DEBIAN; base64 der >deb/k; chmod -R go+rX deb
			printf 'Package: k\nVersion: 1\nArchitecture: all\n' >deb/DEBIAN/control; dpkg-deb -b deb k.deb
			gzip <deb/k >k.gz; tar -cJf k.txz deb; zip -qr k.zip deb; tar -czf nested.tgz k.deb
			head -c 2M /dev/zero >zeros; tar -cf large.tar zeros k.gz`)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		for _, name := range []string{"der", "deb", "k.deb", "k.gz", "k.txz", "k.zip", "nested.tgz", "large.tar", "large.tar"} {
			err := SearchKey(t.Context(), c, filepath.Join(dir, name))
			if holdsKey && !errors.Is(err, keyscan.ErrFound) || !holdsKey && err != nil {
				t.Errorf("%s, with the key: %t: got %v", name, holdsKey, err)
			}
		}
	}
}
