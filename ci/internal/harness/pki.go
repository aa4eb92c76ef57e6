//go:build linux

package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// keyPair is a certificate and its key, also written to two PEM files.
type keyPair struct {
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
	certPEM           []byte
	certFile, keyFile string
}

func issueCA(t testing.TB, stem string) *keyPair {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(stem), 0o700); err != nil {
		t.Fatal(err)
	}
	return issue(t, stem, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test-ca"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// issue signs template with ca or, if that is nil, with itself. The files are stem.crt and stem.key.
func issue(t testing.TB, stem string, template *x509.Certificate, ca *keyPair) *keyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	p := &keyPair{cert: template, key: key, certFile: stem + ".crt", keyFile: stem + ".key"}
	if ca == nil {
		ca = p
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	p.certPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	if err := errors.Join(certErr, keyErr,
		os.WriteFile(p.certFile, p.certPEM, 0o600),
		os.WriteFile(p.keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return p
}
