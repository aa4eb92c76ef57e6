package gce

import (
	"crypto/x509"
	"encoding/base64"

	"google.golang.org/api/compute/v1"
)

// initialState replaces Google's and Microsoft's keys with the certificate, and returns nil for none.
// dbx is left to GCE's default, which can only deny.
func initialState(certificate *x509.Certificate) *compute.InitialStateConfig {
	if certificate == nil {
		return nil
	}
	key := &compute.FileContentBuffer{FileType: "X509", Content: base64.StdEncoding.EncodeToString(certificate.Raw)}
	return &compute.InitialStateConfig{Pk: key, Keks: []*compute.FileContentBuffer{key}, Dbs: []*compute.FileContentBuffer{key}}
}

// onlyKey returns the certificate, in base64, of a state such as initialState returns, or "".
// An image that is not signed may have other keys, and would not boot under them.
func onlyKey(s *compute.InitialStateConfig) string {
	if s == nil || s.Pk == nil || len(s.Dbs) != 1 || s.Dbs[0].Content != s.Pk.Content {
		return ""
	}
	return s.Pk.Content
}
