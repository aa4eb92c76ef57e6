// Package attestationtest makes provenance keys for tests.
package attestationtest

import (
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/attestation"
	"github.com/nodebake/nodebake/internal/testenv"
)

// Keys returns a new ECDSA key from openssl, and its public half.
func Keys(t *testing.T) (*attestation.PrivateKey, *attestation.PublicKey) {
	t.Helper()
	key, pub := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "pub")
	testenv.Output(t, "openssl", "ecparam", "-genkey", "-name", "prime256v1", "-out", key)
	testenv.Output(t, "openssl", "pkey", "-in", key, "-pubout", "-out", pub)
	private, err := attestation.LoadPrivateKey(key, "")
	if err != nil {
		t.Fatal(err)
	}
	public, err := attestation.LoadPublicKey(pub)
	if err != nil {
		t.Fatal(err)
	}
	return private, public
}
