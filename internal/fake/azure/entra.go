package azure

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	tenant   = "5a0e1c52-7f3b-4d59-9d53-000000000002"
	clientID = "5a0e1c52-7f3b-4d59-9d53-000000000003"
	// Secret is the client's. Every token and every SAS of the fake's own holds it too, so that a test can look for leaks.
	Secret = "dummy-secret"

	storageAudience = "https://storage.azure.com"
)

func (c *Cloud) serveEntra(w http.ResponseWriter, r *http.Request, body []byte) {
	base := c.URL + "/" + tenant
	fail := func(status int, code, description string) {
		writeJSON(w, status, map[string]string{"error": code, "error_description": description})
	}
	switch r.Method + " " + strings.TrimPrefix(r.URL.Path, "/"+tenant) {
	case "GET /v2.0/.well-known/openid-configuration":
		writeJSON(w, http.StatusOK, map[string]string{
			"issuer": base + "/v2.0", "authorization_endpoint": base + "/oauth2/v2.0/authorize", "token_endpoint": base + "/oauth2/v2.0/token",
		})
	case "POST /oauth2/v2.0/token":
		form, _ := url.ParseQuery(string(body))
		audiences := []string{c.URL, storageAudience}
		wanted := slices.IndexFunc(audiences, func(a string) bool { return slices.Contains(strings.Fields(form.Get("scope")), a+"/.default") })
		switch {
		case form.Get("grant_type") != "client_credentials" || form.Get("client_id") != clientID:
			fail(http.StatusBadRequest, "unauthorized_client", "AADSTS700016: Application was not found in the directory.")
		case form.Get("client_secret") != Secret:
			fail(http.StatusUnauthorized, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
		case wanted < 0:
			fail(http.StatusBadRequest, "invalid_resource", "AADSTS500011: The resource principal was not found in the tenant.")
		default:
			writeJSON(w, http.StatusOK, struct {
				Type    string `json:"token_type"`
				Token   string `json:"access_token"`
				Expires int    `json:"expires_in"`
			}{"Bearer", c.issue(audiences[wanted]), 3599})
		}
	default:
		c.t.Errorf("fakeazure: unknown call %s %s", r.Method, r.URL.Path)
		fail(http.StatusNotFound, "invalid_request", "AADSTS9002313: Invalid request.")
	}
}

// issue returns a JWT with the claims that Azurite checks.
func (c *Cloud) issue(audience string) string {
	now := time.Now().Unix()
	claims := fmt.Sprintf(`{"aud":%q,"iss":"https://sts.windows.net/%s/","iat":%d,"nbf":%[3]d,"exp":%d,"uti":%q}`,
		audience, tenant, now-300, now+3600, rand.Text())
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"typ":"JWT","alg":"RS256"}`)) + "." + encode([]byte(claims)) + "." + Secret
	c.tokens[token] = audience
	return token
}

func (c *Cloud) signedIn(r *http.Request, audience string) bool {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return ok && c.tokens[token] == audience
}

const caller = "The client '" + clientID + "' with object id '" + clientID + "'"

func (c *Cloud) authorize(permission, scope string) *apiError {
	if c.Allow(permission) {
		return nil
	}
	return newError(http.StatusForbidden, "AuthorizationFailed",
		"%s does not have authorization to perform action '%s' over scope '%s' or the scope is invalid. "+
			"If access was recently granted, please refresh your credentials.", caller, permission, scope)
}

// authorizeLink checks the permission on another resource that a request names.
func (c *Cloud) authorizeLink(call *call, permission, linked string) *apiError {
	if c.Allow(permission) {
		return nil
	}
	return newError(http.StatusForbidden, "LinkedAuthorizationFailed", "%s has permission to perform action '%s/write' on scope '%s'; however, "+
		"it does not have permission to perform action(s) '%s' on the linked scope(s) '%s' (respectively) or the linked scope(s) are invalid.",
		caller, call.kind, call.id, permission, linked)
}
