package keyscan

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func forms(t *testing.T, key *rsa.PrivateKey) map[string]string {
	t.Helper()
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	pkcs1 := x509.MarshalPKCS1PrivateKey(key)
	text := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}))
	return map[string]string{
		"PKCS #8 as DER": string(pkcs8),
		"PKCS #1 as DER": string(pkcs1),
		"PKCS #8":        text,
		"PKCS #1":        string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: pkcs1})),
		"CRLF":           strings.ReplaceAll(text, "\n", "\r\n"),
		"in YAML":        strings.ReplaceAll(text, "\n", "\n          "),
		"in JSON":        fmt.Sprintf("%q", text),
		"in a Secret":    base64.StdEncoding.EncodeToString([]byte(text)),
	}
}

func newKey(t *testing.T) *rsa.PrivateKey {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestEveryFormIsFoundAtEveryOffset(t *testing.T) {
	private := newKey(t)
	key := New(private)
	for name, form := range forms(t, private) {
		// These offsets also move the key across the border between two chunks.
		for offset := ChunkSize - len(form) - stride; offset < ChunkSize; offset += 29 {
			if err := key.Search(strings.NewReader(strings.Repeat("#", offset) + form)); !errors.Is(err, ErrFound) {
				t.Fatalf("%s at %d: got %v", name, offset, err)
			}
		}
	}
}

func TestOtherKeysAndThePublicHalfAreNotFound(t *testing.T) {
	private := newKey(t)
	key, others := New(private), forms(t, newKey(t))
	public := x509.MarshalPKCS1PublicKey(&private.PublicKey)
	others["the public key as DER"] = string(public)
	others["the public key"] = string(pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: public}))
	for name, form := range others {
		for offset := range stride {
			if key.In(append(bytes.Repeat([]byte{0}, offset), form...)) {
				t.Fatalf("%s at %d counts as the key", name, offset)
			}
		}
	}
}
