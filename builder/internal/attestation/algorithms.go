package attestation

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	_ "crypto/sha256" // for crypto.Hash
	_ "crypto/sha512"
	"errors"
	"slices"
)

// signer is a dsse.Signer. The library's own sign ECDSA at random, and RSA with PSS, which cosign does not accept.
type signer struct{ key crypto.Signer }

// KeyID is empty, as cosign's is. It is an optional hint, which verifiers compute in different ways.
func (signer) KeyID() (string, error) { return "", nil }

// Sign gives no source of randomness, so ECDSA follows RFC 6979. cosign expects SHA-256 with every curve.
func (s signer) Sign(_ context.Context, message []byte) ([]byte, error) {
	if key, ok := s.key.(ed25519.PrivateKey); ok {
		return ed25519.Sign(key, message), nil
	}
	return s.key.Sign(nil, digest(crypto.SHA256, message), crypto.SHA256)
}

// verifier is a dsse.Verifier.
type verifier struct{ key crypto.PublicKey }

func (verifier) KeyID() (string, error)     { return "", nil }
func (v verifier) Public() crypto.PublicKey { return v.key }

// Verify also accepts what cosign signs with: the longer hashes for larger keys, and Ed25519ph.
func (v verifier) Verify(_ context.Context, message, signature []byte) error {
	hashes := []crypto.Hash{crypto.SHA256, crypto.SHA384, crypto.SHA512}
	var valid bool
	switch key := v.key.(type) {
	case *ecdsa.PublicKey:
		valid = slices.ContainsFunc(hashes, func(h crypto.Hash) bool { return ecdsa.VerifyASN1(key, digest(h, message), signature) })
	case *rsa.PublicKey:
		valid = slices.ContainsFunc(hashes, func(h crypto.Hash) bool { return rsa.VerifyPKCS1v15(key, h, digest(h, message), signature) == nil })
	case ed25519.PublicKey:
		valid = ed25519.Verify(key, message, signature) ||
			ed25519.VerifyWithOptions(key, digest(crypto.SHA512, message), signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	}
	if !valid {
		return errors.New("invalid signature")
	}
	return nil
}

func digest(hash crypto.Hash, message []byte) []byte {
	h := hash.New()
	h.Write(message)
	return h.Sum(nil)
}
