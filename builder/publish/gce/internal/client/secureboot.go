package client

import (
	"crypto/x509"
	"encoding/base64"

	"google.golang.org/api/compute/v1"
)

// InitialState replaces Google's and Microsoft's keys with the certificate, and returns nil for none.
// dbx is left to GCE's default, which can only deny.
func InitialState(certificate *x509.Certificate) *compute.InitialStateConfig {
	if certificate == nil {
		return nil
	}
	key := &compute.FileContentBuffer{FileType: "X509", Content: base64.StdEncoding.EncodeToString(certificate.Raw)}
	return &compute.InitialStateConfig{Pk: key, Keks: []*compute.FileContentBuffer{key}, Dbs: []*compute.FileContentBuffer{key}}
}

// OnlyKey returns the certificate, in base64, of a state such as InitialState returns, or "".
// An image that is not signed may have other keys, and would not boot under them.
func OnlyKey(s *compute.InitialStateConfig) string {
	if s == nil || s.Pk == nil || len(s.Dbs) != 1 || s.Dbs[0].Content != s.Pk.Content {
		return ""
	}
	return s.Pk.Content
}
