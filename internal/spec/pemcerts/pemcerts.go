// Package pemcerts reads certificates in the two forms that a node config accepts: PEM, and the base64 of PEM.
package pemcerts

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

const blockStart = "-----BEGIN"

// Normalize validates one or more certificates and returns them as PEM. Its errors never quote the text.
func Normalize(text string) ([]byte, error) {
	rest := []byte(text)
	if !strings.Contains(text, blockStart) {
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
		if err != nil {
			return nil, errors.New("want a PEM certificate or the base64 of one, as in a kubeconfig's certificate-authority-data")
		}
		rest = decoded
	}
	// pem.Decode silently skips a corrupt block, so count the blocks that it must return.
	blocks := max(bytes.Count(rest, []byte(blockStart)), 1)
	var out []byte
	for n := 1; n <= blocks; n++ {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return nil, errors.New("a PEM certificate is missing or corrupt; its line breaks must be kept (in YAML, write it after |)")
		}
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("PEM block %d is not a CERTIFICATE", n)
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("certificate %d: %w", n, err)
		}
		out = append(out, pem.EncodeToMemory(block)...)
	}
	return out, nil
}
