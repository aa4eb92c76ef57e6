package azure

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"

	"golang.org/x/crypto/ssh"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// authorizedKey returns a public key in the form that Azure takes. For "" it returns a key that nobody can log in with.
func authorizedKey(text string) (string, error) {
	if text == "" {
		return throwawayKey()
	}
	// The error does not quote the text, in case it is a private key.
	key, _, options, rest, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil || len(options) > 0 || len(bytes.TrimSpace(rest)) > 0 {
		return "", validate.Errorf("SSHKey", "the SSH key is not one public key, such as id_ed25519.pub holds")
	}
	if key.Type() != ssh.KeyAlgoRSA && key.Type() != ssh.KeyAlgoED25519 {
		return "", validate.Errorf("SSHKey", "the SSH key is of the type %s, and Azure takes only RSA and Ed25519", key.Type())
	}
	return marshalKey(key), nil
}

// throwawayKey is RSA, since not all of Azure's clouds support Ed25519.
func throwawayKey() (string, error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", err
	}
	key, err := ssh.NewPublicKey(&private.PublicKey)
	if err != nil {
		return "", err
	}
	return marshalKey(key), nil
}

func marshalKey(key ssh.PublicKey) string {
	return string(bytes.TrimSpace(ssh.MarshalAuthorizedKey(key)))
}
