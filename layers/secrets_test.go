package layers

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

// testKey returns a private key as DER and as PEM.
func testKey() (der, armoured string) {
	_, key, err := ed25519.GenerateKey(nil)
	fakeregistry.Check(err)
	raw := fakeregistry.Must(x509.MarshalPKCS8PrivateKey(key))
	return string(raw), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: raw}))
}

func TestSealRemovesKeysThatTheirProgramsMakeAgain(t *testing.T) {
	der, _ := testKey()
	for p, kept := range map[string]bool{
		"/var/lib/dkms/mok.key": false, "/var/lib/shim-signed/mok/MOK.priv": false, "/etc/ssl/private/ssl-cert-snakeoil.key": false,
		"/etc/nvme/hostnqn": false, "/var/lib/NetworkManager/secret_key": false,
		"/var/lib/dkms/mok.pub": true, // the only way to trust the modules that the key signed
	} {
		changes := tree.NewBuilder()
		must(t, changes.Add(text(p, der)))
		must(t, seal(changes))
		if got := changes.Find(p) != nil; got != kept {
			t.Errorf("%s: kept is %t", p, got)
		}
	}
}

func TestKeyThatAPackageGeneratedIsRefused(t *testing.T) {
	der, armoured := testKey()
	check := func(base []tree.Entry, above ...tree.Entry) error {
		s := append(stackOf(t, "base", base...), stackOf(t, "run[0]", above...)...)
		s[1].replaces = true
		view, err := s.view()
		must(t, err)
		return checkGeneratedKeys(t.Context(), s, view)
	}
	generated := []tree.Entry{text("/etc/app/key.der", der), text("/etc/munge/munge.key", "random")}
	wantError(t, check(generated), "share: /etc/app/key.der, /etc/munge/munge.key;")
	must(t, check(generated, tree.Entry{Path: "/etc/app", Type: tree.Deleted}, text("/usr/share/nodebake/allowed-secrets", "/etc/munge\n")))
	// What the recipe or a package's archive brings is for verify to judge.
	must(t, check(generated[:1], text("/etc/app/key.der", armoured)))
	must(t, check([]tree.Entry{text("/usr/lib/app/test.pem", armoured), text("/var/lib/dpkg/info/app.list", "/lib/app\n/lib/app/test.pem\n")}))
}
