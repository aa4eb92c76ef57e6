package uki

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/foxboron/go-uefi/authenticode"
	"github.com/foxboron/go-uefi/pkcs7"

	"github.com/nodebake/nodebake/internal/spec/readlist"
)

// go-uefi encodes and parses the signature. Its PE parser is not used, because it panics on some corrupt files.

// certificateHeaderSize is the size of WIN_CERTIFICATE, which starts an entry of a PE file's certificate table.
const certificateHeaderSize = 8

// certificateKind follows the length in that header: revision 2.0, and the type of PKCS #7 signed data.
const certificateKind = "\x00\x02\x02\x00"

// Signer signs UKIs for Secure Boot.
type Signer struct {
	Key         *rsa.PrivateKey
	Certificate *x509.Certificate
}

// Overhead returns an upper bound on what signing adds to an image.
func (s *Signer) Overhead() int64 { return int64(2*len(s.Certificate.Raw) + s.Key.Size() + 1024) }

// Sign returns an image from UKI with an Authenticode signature. The same input gives the same bytes.
func (s *Signer) Sign(image []byte) ([]byte, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, err
	}
	table, err := certificateTable(s.Key, s.Certificate, p.signedContent(image))
	if err != nil {
		return nil, fmt.Errorf("sign the UKI: %w", err)
	}
	return p.withCertificateTable(image, table), nil
}

// certificateTable signs content. The signature has no attributes, because go-uefi would put the time among them.
func certificateTable(key crypto.Signer, certificate *x509.Certificate, content io.Reader) ([]byte, error) {
	signature, err := authenticode.SignAuthenticode(key, certificate, content, crypto.SHA256, pkcs7.NoAttr())
	if err != nil {
		return nil, err
	}
	length := certificateHeaderSize + len(signature)
	table := make([]byte, roundUp(int64(length), 8))
	binary.LittleEndian.PutUint32(table, uint32(length))
	copy(table[4:], certificateKind)
	copy(table[certificateHeaderSize:], signature)
	return table, nil
}

// SignedBy returns the certificate in an image's signature, or nil if it has none. It fails unless
// that certificate's key signed exactly this image. The caller decides whether to trust the certificate.
func SignedBy(image []byte) (*x509.Certificate, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, fmt.Errorf("read the UKI: %w", err)
	}
	at := *p.certificates()
	if at == (pe.DataDirectory{}) {
		return nil, nil
	}
	if !p.signatureIsLast(image) {
		return nil, errors.New("the UKI's signature is not at its end")
	}
	table := image[at.VirtualAddress:]
	// The signature does not cover its header, but firmware ignores a signature with a wrong one.
	length := int64(binary.LittleEndian.Uint32(table))
	if roundUp(length, 8) != int64(len(table)) || string(table[4:certificateHeaderSize]) != certificateKind {
		return nil, errors.New("the UKI's signature is corrupt, or is not its only one")
	}
	signature, err := authenticode.ParseAuthenticode(table[certificateHeaderSize:max(certificateHeaderSize, length)])
	if err != nil {
		return nil, fmt.Errorf("the UKI's signature is corrupt: %w", err)
	}
	if len(signature.Pkcs.Certs) != 1 || len(signature.Pkcs.SignerInfo) != 1 {
		return nil, errors.New("the UKI's signature does not have exactly one signer and one certificate")
	}
	certificate := signature.Pkcs.Certs[0]
	if !isValid(signature, table, p.signedContent(image[:at.VirtualAddress])) {
		return nil, fmt.Errorf("the UKI is not what %q signed, or its signature is corrupt", certificate.Subject)
	}
	if hasWrongSelfSignature(certificate) {
		return nil, errors.New("the certificate in the UKI's signature is corrupt")
	}
	return certificate, nil
}

// isValid verifies a signature that has one signer and one certificate, and was parsed from table.
func isValid(signature *authenticode.Authenticode, table []byte, content io.Reader) bool {
	certificate, signer := signature.Pkcs.Certs[0], signature.Pkcs.SignerInfo[0]
	if signer.AuthenticatedAttributes != nil { // as nodebake 0.1.0 signed
		valid, err := signature.Verify(certificate, content)
		return valid && err == nil
	}
	// go-uefi's Verify panics without attributes. Encoding the signature again also checks every byte around it.
	key, isRSA := certificate.PublicKey.(*rsa.PublicKey)
	if !isRSA {
		return false
	}
	want, err := certificateTable(storedSignature{key, signer.EncryptedDigest}, certificate, content)
	return err == nil && bytes.Equal(table, want)
}

// storedSignature is a crypto.Signer without a private key. It returns its value if that is the right signature.
type storedSignature struct {
	key   *rsa.PublicKey
	value []byte
}

func (s storedSignature) Public() crypto.PublicKey { return s.key }

func (s storedSignature) Sign(_ io.Reader, digest []byte, o crypto.SignerOpts) ([]byte, error) {
	return s.value, rsa.VerifyPKCS1v15(s.key, o.HashFunc(), digest, s.value)
}

// hasWrongSelfSignature accepts an algorithm that Go no longer checks, which an old certificate may use.
func hasWrongSelfSignature(c *x509.Certificate) bool {
	return bytes.Equal(c.RawIssuer, c.RawSubject) &&
		errors.Is(c.CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature), rsa.ErrVerification)
}

// Bare returns a copy of an image without its signature and checksum, which follow from the rest,
// and with an empty read-ahead list, which follows from the root.
func Bare(image []byte) ([]byte, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, fmt.Errorf("read the UKI: %w", err)
	}
	image = bytes.Clone(p.withoutSignature(image))
	clear(p.checksumField(image))
	p.replaceReadList(image, readlist.List{})
	return image, nil
}

// signedContent returns what Authenticode hashes of an image that has no gaps and no signature.
func (p *peImage) signedContent(image []byte) io.Reader {
	return io.MultiReader(
		bytes.NewReader(image[:p.checksumAt()]),
		bytes.NewReader(image[p.checksumAt()+checksumSize:p.certificatesAt()]),
		bytes.NewReader(image[p.certificatesAt()+directorySize:]))
}

func (p *peImage) withCertificateTable(image, table []byte) []byte {
	signed := slices.Concat(image, table)
	directory := signed[p.certificatesAt():]
	binary.LittleEndian.PutUint32(directory, uint32(len(image)))
	binary.LittleEndian.PutUint32(directory[4:], uint32(len(table)))
	p.setChecksum(signed)
	return signed
}

// signatureIsLast reports whether an image ends in a certificate table.
func (p *peImage) signatureIsLast(image []byte) bool {
	start, size := int64(p.certificates().VirtualAddress), int64(p.certificates().Size)
	return size >= certificateHeaderSize && start >= p.headersEnd() && start+size == int64(len(image))
}

// withoutSignature returns the image as it was before it was signed, except for its checksum.
func (p *peImage) withoutSignature(image []byte) []byte {
	if !p.signatureIsLast(image) {
		return image
	}
	image = bytes.Clone(image[:p.certificates().VirtualAddress])
	clear(image[p.certificatesAt():][:directorySize])
	return image
}
