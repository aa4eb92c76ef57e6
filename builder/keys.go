package builder

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	boot "github.com/nodebake/nodebake/builder/internal/uki"
)

const (
	// keyBits is the one size that UEFI requires all firmware to take.
	keyBits    = 2048
	maxKeyBits = 4096
	maxKeyFile = 1 << 20
)

// GenerateKey returns a new private key for Secure Boot and its self-signed certificate, both as PEM.
func GenerateKey(commonName string) (key, certificate []byte, err error) {
	private, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, nil, err
	}
	// Firmware ignores the dates, and a cloud may not.
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(20, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		IsCA: true, BasicConstraintsValid: true,
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), nil
}

// keyFile is the content of a key's or a certificate's file. No error quotes it.
type keyFile []byte

func readKeyFile(path string) (keyFile, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxKeyFile))
}

// blocks returns the PEM blocks whose type ends in kind. A file that is not PEM is one block of DER.
func (f keyFile) blocks(kind string) (found []*pem.Block) {
	block, rest := pem.Decode([]byte(strings.TrimPrefix(string(f), "\ufeff")))
	if block == nil {
		return []*pem.Block{{Bytes: f}}
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			found = append(found, block)
		}
	}
	return found
}

func readCertificate(path string) (*x509.Certificate, error) {
	f, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	blocks := f.blocks("CERTIFICATE")
	if len(blocks) != 1 {
		return nil, fmt.Errorf("it holds %d certificates; want just the signer's", len(blocks))
	}
	certificate, err := x509.ParseCertificate(blocks[0].Bytes)
	if err != nil {
		return nil, errors.New("it is not an X.509 certificate, as PEM or DER")
	}
	return certificate, nil
}

func (f keyFile) signer(certificate *x509.Certificate) (*boot.Signer, error) {
	blocks := f.blocks("PRIVATE KEY")
	if len(blocks) != 1 {
		return nil, fmt.Errorf("it holds %d private keys; want one", len(blocks))
	}
	if blocks[0].Type == "ENCRYPTED PRIVATE KEY" || blocks[0].Headers["DEK-Info"] != "" {
		return nil, errors.New("it has a passphrase; make a copy without one with \"openssl pkey\"")
	}
	parsed, err := x509.ParsePKCS8PrivateKey(blocks[0].Bytes)
	if err != nil {
		parsed, err = x509.ParsePKCS1PrivateKey(blocks[0].Bytes)
	}
	key, isRSA := parsed.(*rsa.PrivateKey)
	switch {
	case err != nil || !isRSA:
		return nil, errors.New("it is not an RSA private key, which is all that firmware takes; \"nodebake keygen\" makes one")
	case key.N.BitLen() < keyBits || key.N.BitLen() > maxKeyBits:
		return nil, fmt.Errorf("it has %d bits; want %d to %d", key.N.BitLen(), keyBits, maxKeyBits)
	case !key.PublicKey.Equal(certificate.PublicKey):
		return nil, fmt.Errorf("it is not the key of the certificate for %q", certificate.Subject)
	}
	return &boot.Signer{Key: key, Certificate: certificate}, nil
}
