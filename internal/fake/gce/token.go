package gce

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const email = "publisher@" + Project + ".iam.gserviceaccount.com"

// key is made once, as that is slow.
var key = sync.OnceValue(func() *rsa.PrivateKey {
	k, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return k
})

// Credentials writes a file for GOOGLE_APPLICATION_CREDENTIALS: a service account's key that gets its tokens from the fake at url.
func (c *Cloud) Credentials(url string) string {
	c.t.Helper()
	text, _ := json.Marshal(map[string]string{
		"type": "service_account", "project_id": Project, "client_email": email, "token_uri": url + "/token", "private_key_id": "1",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key())})),
	})
	path := filepath.Join(c.dir, "key.json")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

// token exchanges a signed assertion, as in RFC 7523.
func (c *Cloud) token(w http.ResponseWriter, r *http.Request) (any, *apiError) {
	if r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer" ||
		!validAssertion(r.PostFormValue("assertion"), "http://"+r.Host+"/token") {
		w.WriteHeader(http.StatusBadRequest)
		return map[string]string{"error": "invalid_grant", "error_description": "Invalid JWT Signature."}, nil
	}
	token := "ya29.secret" + rand.Text()
	c.tokens[token] = true
	return json.RawMessage(fmt.Sprintf(`{"access_token": %q, "token_type": "Bearer", "expires_in": 3599}`, token)), nil
}

func validAssertion(jwt, audience string) bool {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return false
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	sum := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	var claims struct {
		Iss, Aud, Scope string
		Exp             int64
	}
	return rsa.VerifyPKCS1v15(&key().PublicKey, crypto.SHA256, sum[:], signature) == nil && json.Unmarshal(payload, &claims) == nil &&
		claims.Iss == email && claims.Aud == audience && claims.Exp > time.Now().Unix() &&
		strings.Contains(claims.Scope, "https://www.googleapis.com/auth/cloud-platform")
}
