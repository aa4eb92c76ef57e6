package builder

import "github.com/nodebake/nodebake/builder/internal/secureboot"

// GenerateKey returns a new private key for Secure Boot and its self-signed certificate, both as PEM.
func GenerateKey(commonName string) (key, certificate []byte, err error) {
	return secureboot.Generate(commonName)
}
