package keyscan

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pemText(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func forms(key crypto.Signer) map[string]string {
	pkcs8 := must(x509.MarshalPKCS8PrivateKey(key))
	text := pemText("PRIVATE KEY", pkcs8)
	all := map[string]string{
		"PKCS #8 as DER": string(pkcs8),
		"PKCS #8":        text,
		"CRLF":           strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":         must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"in YAML":        strings.ReplaceAll(text, "\n", "\n          "),
		"in JSON":        fmt.Sprintf("%q", text),
		"in a Secret":    base64.StdEncoding.EncodeToString([]byte(text)),
	}
	switch key := key.(type) {
	case *rsa.PrivateKey:
		all["PKCS #1 as DER"] = string(x509.MarshalPKCS1PrivateKey(key))
		all["PKCS #1"] = pemText("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
	case *ecdsa.PrivateKey:
		all["SEC 1"] = pemText("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))
	}
	return all
}

func newKeys() map[string]crypto.Signer {
	seed := make([]byte, ed25519.SeedSize)
	must(rand.Read(seed))
	return map[string]crypto.Signer{
		"RSA":     must(rsa.GenerateKey(rand.Reader, 2048)),
		"P-256":   must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"P-521":   must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
		"Ed25519": ed25519.NewKeyFromSeed(seed),
	}
}

func TestEveryFormIsFoundAtEveryOffset(t *testing.T) {
	for kind, private := range newKeys() {
		key, step := must(New(Secret{Name: "it", Key: private})), 1
		if kind == "RSA" {
			step = 29
		}
		for name, form := range forms(private) {
			// These offsets also move the key across the border between two chunks.
			const chunk = 4096
			for offset := chunk - len(form) - rsaStride; offset < chunk; offset += step {
				err := key.SearchBuffer(strings.NewReader(strings.Repeat("#", offset)+form), make([]byte, chunk))
				if !errors.Is(err, ErrFound) {
					t.Fatalf("%s, %s at %d: got %v", kind, name, offset, err)
				}
			}
		}
	}
}

func TestOtherKeysAndThePublicHalfAreNotFound(t *testing.T) {
	otherKeys := newKeys()
	for kind, private := range newKeys() {
		key, others := must(New(Secret{Name: "it", Key: private})), forms(otherKeys[kind])
		public := must(x509.MarshalPKIXPublicKey(private.Public()))
		others["the public key as DER"] = string(public)
		others["the public key"] = pemText("PUBLIC KEY", public)
		for name, form := range others {
			for offset := range rsaStride {
				if key.In(append(bytes.Repeat([]byte{0}, offset), form...)) {
					t.Fatalf("%s, %s at %d counts as the key", kind, name, offset)
				}
			}
		}
	}
}

func TestSeveralKeysAreFoundTogether(t *testing.T) {
	keys := newKeys()
	first, second := Secret{Name: "one", Key: keys["RSA"]}, Secret{Name: "two", Key: keys["Ed25519"], Ciphertext: []byte(rand.Text() + rand.Text())}
	both := must(New(first, second))
	for _, form := range []string{forms(first.Key)["PKCS #8"], forms(second.Key)["PKCS #8"], pemText("ENCRYPTED", second.Ciphertext)} {
		if err := both.Search(strings.NewReader(form)); !errors.Is(err, ErrFound) || !strings.Contains(err.Error(), "one or two") {
			t.Errorf("%.30s: got %v", form, err)
		}
	}
	// The cache remembers by the ID what it has searched.
	plain := second
	plain.Ciphertext = nil
	if both.ID() == must(New(first)).ID() || both.ID() == must(New(first, plain)).ID() {
		t.Error("a search for less has the same ID")
	}
}
