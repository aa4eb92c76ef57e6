package redact

import (
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/nodebake/nodebake/internal/safeurl"
)

var (
	secretField = pattern(`(?i)(token|password|passwd|secret|^auth|authorization|key-data|[a-z_-]key)$`)
	// freeTextField holds the user's own text, which may contain anything.
	freeTextField = pattern(`(?i)(headers?|^env|^content|^hooks|^exec|^sshKeys|^kubeadmConfig)$`)
)

// Document removes the secret fields from decoded JSON, YAML or TOML, in place, and returns their values.
func Document(doc any) (secrets []string) {
	switch doc := doc.(type) {
	case string:
		return URLSecrets(doc)
	case []any:
		for _, item := range doc {
			secrets = append(secrets, Document(item)...)
		}
	case map[string]any:
		for name, value := range doc {
			secrets = append(secrets, Document(value)...)
			if text, ok := value.(string); ok && secretField().MatchString(name) {
				doc[name] = Mark
				secrets = append(secrets, text)
				if name == "token" {
					_, afterID, _ := strings.Cut(text, ".")
					secrets = append(secrets, afterID)
				}
			} else if freeTextField().MatchString(name) {
				doc[name] = Mark
			}
		}
	}
	return secrets
}

// URLSecrets returns the forms in which the password in a URL may appear.
func URLSecrets(address string) []string {
	if !strings.Contains(address, "://") {
		return nil
	}
	user, password := safeurl.Credentials(address)
	if password == "" {
		return nil
	}
	return append(Login(unescape(user), unescape(password)), password)
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// Login returns a password, and its encoding in an Authorization header.
func Login(user, password string) []string {
	if password == "" {
		return nil
	}
	return []string{password, base64.StdEncoding.EncodeToString([]byte(user + ":" + password))}
}
