package secureboot

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/manifests"
)

// loadFiles loads a recipe that has key and certificate in its directory "keys".
func loadFiles(t *testing.T, key, certificate, more string) (*Key, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"keys/k": key, "keys/c": certificate,
		"nodebake.yaml": "apiVersion: nodebake/v1\nkind: Image\nname: node\nbase: {distro: debian, release: trixie}\n" +
			"kubernetes: {version: 1.34.3}\nsecureBoot: {key: keys/k, cert: keys/c}\n" + more,
	} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(fakeregistry.Must(manifests.LoadRecipe(filepath.Join(dir, "nodebake.yaml"))))
}

func TestKeyFiles(t *testing.T) {
	t.Parallel()
	keyPEM, certificatePEM, err := Generate("test")
	if err != nil {
		t.Fatal(err)
	}
	key, certificate := string(keyPEM), string(certificatePEM)
	der := func(text string) []byte {
		block, _ := pem.Decode([]byte(text))
		return block.Bytes
	}
	armor := func(kind string, content []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
	}
	fromWindows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	pkcs1 := x509.MarshalPKCS1PrivateKey(fakeregistry.Must(x509.ParsePKCS8PrivateKey(der(key))).(*rsa.PrivateKey))
	ec := fakeregistry.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	ecCertificate := &x509.Certificate{}
	otherCertificate := fakeregistry.Must(x509.CreateCertificate(rand.Reader, ecCertificate, ecCertificate, ec.Public(), ec))
	ecPKCS8, ecSEC1 := fakeregistry.Must(x509.MarshalPKCS8PrivateKey(ec)), fakeregistry.Must(x509.MarshalECPrivateKey(ec))
	short := x509.MarshalPKCS1PrivateKey(fakeregistry.Must(rsa.GenerateKey(rand.Reader, 1024)))
	oldEncrypted := pem.EncodeToMemory(&pem.Block{
		Type: "RSA PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-128-CBC,00"}, Bytes: pkcs1,
	})

	for name, c := range map[string]struct{ key, certificate, problem string }{
		"PEM":              {key, certificate, ""},
		"DER":              {string(der(key)), string(der(certificate)), ""},
		"PKCS #1":          {armor("RSA PRIVATE KEY", pkcs1), certificate, ""},
		"PKCS #1 as DER":   {string(pkcs1), certificate, ""},
		"CRLF and a BOM":   {fromWindows(key), fromWindows(certificate), ""},
		"both in one file": {key + certificate, key + certificate, ""},

		"a passphrase":        {armor("ENCRYPTED PRIVATE KEY", der(key)), certificate, "secureBoot.key: it has a passphrase"},
		"an old passphrase":   {string(oldEncrypted), certificate, "secureBoot.key: it has a passphrase"},
		"EC":                  {armor("PRIVATE KEY", ecPKCS8), certificate, "not an RSA private key"},
		"EC as in SEC 1":      {armor("EC PRIVATE KEY", ecSEC1), certificate, "not an RSA private key"},
		"a short key":         {string(short), certificate, "it has 1024 bits"},
		"an empty key":        {"", certificate, "not an RSA private key"},
		"two keys":            {key + key, certificate, "it holds 2 private keys"},
		"a chain":             {key, certificate + certificate, "secureBoot.cert: it holds 2 certificates"},
		"the key for both":    {key, string(der(key)), "secureBoot.cert: it is not an X.509 certificate"},
		"another certificate": {key, string(otherCertificate), "not the key of the certificate"},
	} {
		s, err := loadFiles(t, c.key, c.certificate, "")
		switch {
		case c.problem == "" && (err != nil || s.Certificate.Subject.CommonName != "test"):
			t.Errorf("%s: %v", name, err)
		case c.problem == "":
		case err == nil || !strings.Contains(err.Error(), c.problem) || strings.Contains(err.Error(), strings.Fields(key)[10]):
			t.Errorf("%s: got %v, want %q and nothing of the key", name, err, c.problem)
		}
	}
}

func TestABundleNeedsNoKey(t *testing.T) {
	t.Parallel()
	if s, err := loadFiles(t, "", "", "formats: [bundle]\n"); s != nil || err != nil {
		t.Errorf("a bundle needs no key, but got %v", err)
	}
}
