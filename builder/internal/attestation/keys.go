package attestation

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodebake/nodebake/internal/cache/keyscan"
	"github.com/nodebake/nodebake/internal/limit"
)

// ErrPassword means that a key from cosign could not be decrypted.
var ErrPassword = errors.New("its password is missing or wrong")

var errKeyType = errors.New("it is not an ECDSA (P-256, P-384 or P-521), Ed25519 or RSA key as openssl or cosign writes one")

// PrivateKey signs statements.
type PrivateKey struct {
	key crypto.Signer
	// ciphertext is empty unless the key's file is encrypted.
	ciphertext string
}

// Secret returns what must stay out of the image.
func (k *PrivateKey) Secret() keyscan.Secret {
	return keyscan.Secret{Name: "the provenance key", Key: k.key, Ciphertext: []byte(k.ciphertext)}
}

// PublicKey checks envelopes.
type PublicKey struct{ key crypto.PublicKey }

// LoadPrivateKey reads a PEM file with one private key. Only cosign's own format needs the password. No error quotes the file.
func LoadPrivateKey(path, password string) (*PrivateKey, error) {
	block, err := readKey(path, "private key")
	if err != nil {
		return nil, err
	}
	var k PrivateKey
	der := block.Bytes
	switch {
	case block.Type == "ENCRYPTED SIGSTORE PRIVATE KEY", block.Type == "ENCRYPTED COSIGN PRIVATE KEY":
		var box struct{ Ciphertext string }
		if json.Unmarshal(block.Bytes, &box) != nil {
			return nil, errKeyType
		}
		k.ciphertext = box.Ciphertext
		if der, err = encrypted.Decrypt(block.Bytes, []byte(password)); err != nil {
			return nil, ErrPassword
		}
	case block.Type == "ENCRYPTED PRIVATE KEY", block.Headers["DEK-Info"] != "":
		return nil, errors.New(`openssl has encrypted it; make a copy without a passphrase with "openssl pkey", ` +
			`which "cosign import-key-pair" can encrypt again`)
	}
	if k.key = parsePrivateKey(der); k.key == nil {
		return nil, errKeyType
	}
	if err := checkKeyType(k.key.Public()); err != nil {
		return nil, err
	}
	return &k, nil
}

// parsePrivateKey returns nil unless der is a key that can sign.
func parsePrivateKey(der []byte) crypto.Signer {
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	key, _ := x509.ParsePKCS8PrivateKey(der)
	signer, _ := key.(crypto.Signer)
	return signer
}

// LoadPublicKey reads a PEM file with one public key. No error quotes the file, which may hold a private key.
func LoadPublicKey(path string) (*PublicKey, error) {
	block, err := readKey(path, "public key")
	if err != nil {
		return nil, err
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		key, err = x509.ParsePKCS1PublicKey(block.Bytes)
	}
	if err != nil {
		return nil, errKeyType
	}
	if err := checkKeyType(key); err != nil {
		return nil, err
	}
	return &PublicKey{key}, nil
}

func checkKeyType(key crypto.PublicKey) error {
	const minRSABits, minCurveBits = 2048, 256
	switch key := key.(type) {
	case ed25519.PublicKey:
		return nil
	case *ecdsa.PublicKey:
		if key.Params().BitSize >= minCurveBits {
			return nil
		}
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < minRSABits {
			return fmt.Errorf("it has %d bits; want at least %d", bits, minRSABits)
		}
		return nil
	}
	return errKeyType
}

// readKey returns a file's only PEM block of a kind, which is "private key" or "public key".
func readKey(path, kind string) (*pem.Block, error) {
	// The error of a failed read quotes the path, which must not be the key itself, as PEM or in base64.
	if strings.Contains(path, "-----") || strings.Contains(path, "LS0tLS1") || strings.Contains(path, "\n") {
		return nil, errors.New("want the path of the key's file, not its content")
	}
	if scheme, _, isURL := strings.Cut(path, "://"); isURL {
		return nil, fmt.Errorf("want the path of a file, not a reference to %s://", scheme)
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var keys []*pem.Block
	found := "is not PEM"
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, strings.ToUpper(kind)) {
			keys = append(keys, block)
		}
		found = fmt.Sprintf("holds a PEM block of the type %q", block.Type)
	}
	switch len(keys) {
	case 0:
		return nil, fmt.Errorf("%s %s; want a %s as PEM", path, found, kind)
	case 1:
		return keys[0], nil
	}
	return nil, fmt.Errorf("%s holds %d %ss; want one", path, len(keys), kind)
}

// readText reads a file that may have a byte order mark, or be UTF-16.
func readText(path string) ([]byte, error) {
	data, err := limit.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}
