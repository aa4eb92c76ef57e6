package pemcerts

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// indentation is what an editor or an e-mail leaves before a line, and pem.Decode does not accept.
var indentation = lazyregexp.New(`(?m)^[ \t]+`)

// The object identifiers 1.2.840.113549.1.7.2 and .1, in DER, with which a PKCS #7 and a PKCS #12 file start.
const (
	signedDataOID = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02"
	dataOID       = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"
)

var errPrivateKey = errors.New("it holds a private key, which must not be in an image; give only the certificates")

// IsPEM reports whether an item of a recipe's trustedCAs is the text itself, and not a path.
func IsPEM(item string) bool { return strings.Contains(item, blockStart) }

// Load returns the certificates of an item of a recipe's trustedCAs. A relative path starts from dir.
func Load(dir, item string) ([]*x509.Certificate, error) {
	if IsPEM(item) {
		return parse([]byte(item))
	}
	name := item
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	data, err := limit.ReadFile(name)
	if err != nil {
		return nil, err
	}
	certs, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return certs, nil
}

// parse returns the certificates in DER, or in PEM with any text around it. Its errors never quote the data.
func parse(data []byte) ([]*x509.Certificate, error) {
	if certs, err := x509.ParseCertificates(data); err == nil && len(certs) > 0 {
		return certs, nil
	}
	text, _ := yamldoc.ToUTF8(data) // binary data gives ""
	switch {
	case !IsPEM(text):
		return nil, explainNotPEM(data)
	case strings.Contains(text, "PRIVATE KEY"):
		return nil, errPrivateKey
	case strings.Contains(text, blockStart+" PKCS7"):
		return nil, errors.New(`it is a PKCS #7 file; convert it with "openssl pkcs7 -print_certs -in FILE"`)
	case strings.Contains(text, blockStart+" TRUSTED CERTIFICATE"):
		return nil, errors.New(`it has OpenSSL's own trust settings, which other programs do not read; remove them with "openssl x509 -in FILE"`)
	}
	// Files that were joined may lack a line break between them, or have a byte order mark there.
	return decode([]byte(strings.ReplaceAll(indentation.ReplaceAllString(text, ""), blockStart, "\n"+blockStart)))
}

func explainNotPEM(data []byte) error {
	_, notPKCS8 := x509.ParsePKCS8PrivateKey(data)
	_, notPKCS1 := x509.ParsePKCS1PrivateKey(data)
	_, notSEC1 := x509.ParseECPrivateKey(data)
	head := data[:min(len(data), 32)]
	switch {
	case notPKCS8 == nil || notPKCS1 == nil || notSEC1 == nil:
		return errPrivateKey
	case bytes.Contains(head, []byte(signedDataOID)):
		return errors.New(`it is a PKCS #7 file; convert it with "openssl pkcs7 -inform DER -print_certs -in FILE"`)
	case bytes.Contains(head, []byte(dataOID)):
		return errors.New(`it is a PKCS #12 file, which may hold a private key; take the certificates out with "openssl pkcs12 -nokeys -in FILE"`)
	}
	return errors.New("it has no certificate; want DER, or PEM that starts with " + blockStart + " CERTIFICATE-----")
}

// Encode returns a certificate as PEM.
func Encode(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
}
