package job

import (
	"crypto/x509"

	"github.com/nodebake/nodebake/builder/internal/uki"
)

// Enrolled describes an image's certificate for a result. Both are nil for an image that is not signed.
func Enrolled(certificate *x509.Certificate) *uki.Identity { return uki.IdentityOf(certificate) }

// WouldEnrol notes, in a dry run, that a new image would get the certificate, if there is one.
func (j *Job) WouldEnrol(certificate *x509.Certificate) {
	if certificate != nil {
		j.Would("enrol the certificate %s for Secure Boot", Enrolled(certificate))
	}
}
