// Package attesttest makes provenance keys for tests.
package attesttest

import (
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/attest"
	"github.com/nodebake/nodebake/internal/testenv"
)

// Keys returns a new ECDSA key from openssl, and its public half.
func Keys(t *testing.T) (*attest.PrivateKey, *attest.PublicKey) {
	t.Helper()
	key, pub := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "pub")
	testenv.Output(t, "openssl", "ecparam", "-genkey", "-name", "prime256v1", "-out", key)
	testenv.Output(t, "openssl", "pkey", "-in", key, "-pubout", "-out", pub)
	private, err := attest.LoadPrivateKey(key, "")
	if err != nil {
		t.Fatal(err)
	}
	public, err := attest.LoadPublicKey(pub)
	if err != nil {
		t.Fatal(err)
	}
	return private, public
}
