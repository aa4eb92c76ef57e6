package uki

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// winCertificate heads an entry of a PE file's certificate table.
type winCertificate struct {
	Length         uint32
	Revision, Type uint16
}

const (
	winCertificateSize = 8
	winRevision2       = 0x200
	winPKCS7           = 2
)

// Signer signs kernel images for Secure Boot.
type Signer struct {
	Key         *rsa.PrivateKey
	Certificate *x509.Certificate
}

// Overhead returns an upper bound on what signing adds to an image.
func (s *Signer) Overhead() int64 { return int64(2*len(s.Certificate.Raw) + s.Key.Size() + 1024) }

// Sign returns an image from UKI with an Authenticode signature. That holds no time, so the same input gives the same bytes.
func (s *Signer) Sign(image []byte) ([]byte, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, err
	}
	statement := newStatement(p.digest(image))
	value, err := rsa.SignPKCS1v15(nil, s.Key, crypto.SHA256, statement.digest())
	if err != nil {
		return nil, fmt.Errorf("sign the kernel image: %w", err)
	}
	table := certificateTable(statement.signedData(s.Certificate, value))
	*p.certificates() = pe.DataDirectory{VirtualAddress: uint32(len(image)), Size: uint32(len(table))}
	signed := slices.Concat(image, table)
	_, err = binary.Encode(signed[p.offset:], binary.LittleEndian, p.headers)
	p.setChecksum(signed)
	return signed, err
}

// SignedBy returns the certificate in an image's signature, or nil if it has none. It fails unless that
// certificate's key signed just this image, as Sign does. Whether to trust the certificate is for the caller to say.
func SignedBy(image []byte) (*x509.Certificate, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, fmt.Errorf("read the kernel image: %w", err)
	}
	at := *p.certificates()
	if at == (pe.DataDirectory{}) {
		return nil, nil
	}
	if !p.signatureIsLast(image) {
		return nil, errors.New("the kernel image's signature is not at its end")
	}
	content, table := image[:at.VirtualAddress], image[at.VirtualAddress:]
	certificate, value, err := parseSignedData(table[winCertificateSize:])
	if err != nil {
		return nil, fmt.Errorf("the kernel image's signature is damaged: %w", err)
	}
	statement := newStatement(p.digest(content))
	key, isRSA := certificate.PublicKey.(*rsa.PublicKey)
	if !isRSA || rsa.VerifyPKCS1v15(key, crypto.SHA256, statement.digest(), value) != nil {
		return nil, fmt.Errorf("the kernel image is not what %q signed, or was not signed by nodebake", certificate.Subject)
	}
	if !bytes.Equal(table, certificateTable(statement.signedData(certificate, value))) {
		return nil, errors.New("the kernel image's signature is damaged")
	}
	if bytes.Equal(certificate.RawIssuer, certificate.RawSubject) {
		// An old certificate may be signed in a way that Go no longer checks.
		if err := certificate.CheckSignature(certificate.SignatureAlgorithm, certificate.RawTBSCertificate, certificate.Signature); errors.Is(err, rsa.ErrVerification) {
			return nil, errors.New("the certificate in the kernel image's signature is damaged")
		}
	}
	return certificate, nil
}

func certificateTable(signedData []byte) []byte {
	length := winCertificateSize + len(signedData)
	table := make([]byte, roundUp(int64(length), 8))
	_, _ = binary.Encode(table, binary.LittleEndian, winCertificate{uint32(length), winRevision2, winPKCS7})
	copy(table[winCertificateSize:], signedData)
	return table
}

// signatureIsLast reports whether an image ends in a certificate table.
func (p *peImage) signatureIsLast(image []byte) bool {
	at := p.certificates()
	return at.Size >= winCertificateSize && int64(at.VirtualAddress)+int64(at.Size) == int64(len(image)) && int64(at.VirtualAddress) >= p.headersEnd()
}

// withoutSignature returns the image as it was before a signature was put at its end, but for its checksum.
func (p *peImage) withoutSignature(image []byte) []byte {
	if p.signatureIsLast(image) {
		image = bytes.Clone(image[:p.certificates().VirtualAddress])
		clear(image[p.certificatesAt():][:directorySize])
	}
	return image
}

// Bare returns a copy of an image with no signature and no checksum, which both follow from the rest.
func Bare(image []byte) ([]byte, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, fmt.Errorf("read the kernel image: %w", err)
	}
	image = bytes.Clone(p.withoutSignature(image))
	clear(p.checksumField(image))
	return image, nil
}

// digest is Authenticode's, for content without gaps or a signature.
func (p *peImage) digest(content []byte) []byte {
	h := sha256.New()
	h.Write(content[:p.checksumAt()])
	h.Write(content[p.checksumAt()+checksumSize : p.certificatesAt()])
	h.Write(content[p.certificatesAt()+directorySize:])
	return h.Sum(nil)
}
