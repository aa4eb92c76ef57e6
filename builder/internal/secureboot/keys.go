package secureboot

import (
	"bytes"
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
)

const (
	// keyBits is the only size that UEFI requires all firmware to accept.
	keyBits     = 2048
	maxKeyBits  = 4096
	maxFileSize = 1 << 20
)

// Generate returns a new private key and its self-signed certificate, both as PEM.
func Generate(commonName string) (key, certificate []byte, err error) {
	private, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName},
		// Firmware ignores the dates, but a cloud may check them.
		NotBefore:             now.Add(-time.Hour),
		NotAfter:              now.AddDate(20, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, nil, err
	}
	key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})
	return key, certificate, nil
}

// LoadCertificate reads a file with one certificate, as PEM or DER. No error quotes the file, which may hold a key.
func LoadCertificate(path string) (*x509.Certificate, error) {
	blocks, err := readBlocks(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	if len(blocks) != 1 {
		return nil, fmt.Errorf("it holds %d certificates; want just the signer's", len(blocks))
	}
	certificate, err := x509.ParseCertificate(blocks[0].Bytes)
	if err != nil {
		return nil, errors.New("it is not an X.509 certificate, as PEM or DER")
	}
	return certificate, nil
}

// loadPrivateKey reads a file with one RSA key, as PEM or DER. No error quotes the file.
func loadPrivateKey(path string) (*rsa.PrivateKey, error) {
	blocks, err := readBlocks(path, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	if len(blocks) != 1 {
		return nil, fmt.Errorf("it holds %d private keys; want one", len(blocks))
	}
	block := blocks[0]
	if block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "" {
		return nil, errors.New(`it has a passphrase; make a copy without one with "openssl pkey"`)
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		parsed, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	}
	key, isRSA := parsed.(*rsa.PrivateKey)
	if err != nil || !isRSA {
		return nil, errors.New(`it is not an RSA private key, the only kind that firmware accepts; "nodebake keygen" makes one`)
	}
	if bits := key.N.BitLen(); bits < keyBits || bits > maxKeyBits {
		return nil, fmt.Errorf("it has %d bits; want %d to %d", bits, keyBits, maxKeyBits)
	}
	return key, nil
}

// readBlocks returns a file's PEM blocks with a type that ends in kind. A file that is not PEM counts as one block of DER.
func readBlocks(path, kind string) ([]*pem.Block, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize))
	if err != nil {
		return nil, err
	}
	block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	if block == nil {
		return []*pem.Block{{Bytes: data}}, nil
	}
	var blocks []*pem.Block
	for ; block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			blocks = append(blocks, block)
		}
	}
	return blocks, nil
}
