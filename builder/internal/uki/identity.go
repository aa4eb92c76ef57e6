package uki

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
)

// Identity describes a Secure Boot certificate.
type Identity struct {
	Subject string `json:"subject"`
	// SHA256 is its fingerprint.
	SHA256 string `json:"sha256"`
}

// IdentityOf describes a certificate. It returns nil for nil.
func IdentityOf(certificate *x509.Certificate) *Identity {
	if certificate == nil {
		return nil
	}
	return &Identity{Subject: certificate.Subject.String(), SHA256: fmt.Sprintf("%x", sha256.Sum256(certificate.Raw))}
}

func (i *Identity) String() string { return fmt.Sprintf("%s (SHA-256 %s)", i.Subject, i.SHA256) }
