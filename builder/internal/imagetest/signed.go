package imagetest

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"sync"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/uki"
)

// newSigner makes one key for a whole test binary.
var newSigner = sync.OnceValues(func() (*uki.Signer, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "imagetest"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &uki.Signer{Key: key, Certificate: certificate}, err
})

func signer(t testing.TB) *uki.Signer {
	t.Helper()
	s, err := newSigner()
	check(t, err)
	return s
}

// Certificate is that of every Signed image. Its subject is CN=imagetest.
func Certificate(t testing.TB) *x509.Certificate {
	t.Helper()
	return signer(t).Certificate
}

// Signed is Raw with a signed UKI.
func Signed(t testing.TB, size int64, seed byte) string {
	t.Helper()
	return rawWith(t, size, seed, func(image []byte) []byte { return sign(t, image) })
}

// Tampered is Signed with a command line that was changed after the signing.
func Tampered(t testing.TB, size int64, seed byte) string {
	t.Helper()
	return rawWith(t, size, seed, func(image []byte) []byte {
		return bytes.Replace(sign(t, image), []byte(" quiet "), []byte(" debug "), 1)
	})
}

func sign(t testing.TB, image []byte) []byte {
	t.Helper()
	signed, err := signer(t).Sign(image)
	check(t, err)
	return signed
}
