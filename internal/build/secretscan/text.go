package secretscan

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/containerd"
)

// rule finds a secret wherever its marker is followed by what its pattern matches.
type rule struct {
	what, marker string
	pattern      *regexp.Regexp
	// in, unless empty, is a part of the path of each file that the rule is for.
	in string
}

func newRule(what, in, marker, pattern string) rule {
	return rule{what: what, in: in, marker: marker, pattern: regexp.MustCompile(`^(?:` + pattern + `)`)}
}

const (
	// assignment separates a key from its value in YAML, JSON, TOML, a shell or a command line.
	assignment = `["']?[ \t]*[:= ][ \t]*["']?`
	bootstrap  = `([a-z0-9]{6}\.[a-z0-9]{16})\b`
	// literal is a value that is not empty, a variable or a template's placeholder.
	literal = `[^\s"'$<{,][^\s"']*`
)

// armoredKey may be indented, or be in a string with \n for its line ends.
var armoredKey = newRule("a private key", "", "BEGIN ", `[A-Z0-9 ]{0,32}PRIVATE KEY(?: BLOCK)? ?-{4,5}`+
	`(?:\s|\\[nr]|[A-Za-z-]+: [^\n\\]*)*([A-Za-z0-9+/=\s\\]{60,})-{4,5} ?END `)

// A rule's one group, if it has one, must look random.
var rules = []rule{
	armoredKey,
	newRule("a private key (PuTTY)", "", "Private-Lines: ", `\d+\s+([A-Za-z0-9+/]{40,})`),
	newRule("a private key (age)", "", "AGE-SECRET-KEY-1", `([0-9A-Z]{58})`),
	newRule("a private key (WireGuard)", "", "PrivateKey", `[ \t]*=[ \t]*([A-Za-z0-9+/]{43})=`),
	newRule("a join token", "", "token", assignment+bootstrap),
	newRule("a join token", "", "Token", assignment+bootstrap),
	newRule("a join token", "", "TOKEN", assignment+bootstrap),
	newRule("a bearer token", "", "token", assignment+`eyJ[\w-]+\.eyJ[\w-]+\.([\w-]{20,})`),
	newRule("AWS credentials", "", "aws_secret_access_key", assignment+`([A-Za-z0-9+/]{40})`),
	newRule("AWS credentials", "", "AWS_SECRET_ACCESS_KEY", assignment+`([A-Za-z0-9+/]{40})`),
	newRule("AWS credentials", "", "SecretAccessKey", assignment+`([A-Za-z0-9+/]{40})`),
	newRule("Azure credentials", "/etc/", "aadClientSecret", assignment+`([^\s"']{20,})`),
	newRule("Google credentials", "/gcloud/", "refresh_token", assignment+literal),
	newRule("registry credentials", ".json", `"identitytoken"`, `\s*:\s*"`+literal),
	newRule("registry credentials", "/etc/containerd/", "password", `[ \t]*=[ \t]*["']`+literal),
	newRule("registry credentials", "/etc/containerd/", "identitytoken", `[ \t]*=[ \t]*["']`+literal),
	newRule("registry credentials", "/etc/containerd/", "uthorization", `["']?[ \t]*=[ \t\[]*["']`+literal),
	newRule("a password", "/.netrc", "password", `\s+`+literal),
	newRule("a password", "/etc/apt/auth.conf", "password", `\s+`+literal),
	newRule("a password in a URL", "/etc/apt/", "://", `[^\s/:@]+:[^\s/@]+@`),
}

// encodedArmor is base64 of "-----BEGIN", as a kubeconfig or a Secret has it.
var encodedArmor = newRule("", "", "LS0tLS1CRUdJT", `[A-Za-z0-9+/\r\n]+`)

// encodedDER find base64 of DER with no armor, by the length of its outer SEQUENCE: long as for RSA, or that of a key on a curve.
var encodedDER = []rule{
	newRule("", "", "MII", base64Lines), newRule("", "", "MIG", base64Lines), newRule("", "", "MIH", base64Lines),
	newRule("", "", "MHcCAQEE", base64Lines), newRule("", "", "MC4CAQAw", base64Lines),
}

const base64Lines = `[A-Za-z0-9+/\r\n]{40,}`

func (r rule) isDERKey(match [][]byte) bool {
	decoded, _ := base64.RawStdEncoding.DecodeString(r.marker + string(match[0]))
	return derKey(decoded) != ""
}

// logins find base64 of USER:PASSWORD. Many other programs have a setting called auth.
var logins = []rule{
	newRule("registry credentials", ".json", `"auth"`, `\s*:\s*"([A-Za-z0-9+/]+)=*"`),
	newRule("registry credentials", "/etc/containerd/", "auth", `[ \t]*=[ \t]*["']([A-Za-z0-9+/]+)=*["']`),
}

var login = regexp.MustCompile(`^[[:print:]]+:[[:print:]]`)

func isLogin(match [][]byte) bool {
	decoded, _ := base64.RawStdEncoding.DecodeString(string(match[1]))
	return login.Match(decoded)
}

func inText(name string, data []byte) string {
	if name == containerd.DefaultsPath {
		name = containerd.ConfigPath // it is a copy of that
	}
	for _, r := range rules {
		if strings.Contains(name, r.in) && r.finds(data, isSecret) {
			return r.what
		}
	}
	for _, r := range logins {
		if strings.Contains(name, r.in) && r.finds(data, isLogin) {
			return r.what
		}
	}
	isKey := func(match [][]byte) bool {
		decoded, _ := base64.RawStdEncoding.DecodeString(encodedArmor.marker + string(match[0]))
		return armoredKey.finds(decoded, isSecret)
	}
	if encodedArmor.finds(data, isKey) {
		return "a private key in base64"
	}
	for _, r := range encodedDER {
		if r.finds(data, r.isDERKey) {
			return "a private key (DER) in base64"
		}
	}
	return ""
}

func (r rule) finds(data []byte, accept func(match [][]byte) bool) bool {
	for {
		_, rest, found := bytes.Cut(data, []byte(r.marker))
		if !found {
			return false
		}
		data = rest
		match := r.pattern.FindSubmatch(data[:min(len(data), overlap)])
		if match != nil && accept(match) {
			return true
		}
		if match != nil {
			data = data[len(match[0]):]
		}
	}
}

// isSecret tells a real value from the XXXX or the well-known example of a manual.
func isSecret(match [][]byte) bool {
	if len(match) < 2 {
		return true
	}
	value, distinct := match[1], map[byte]bool{}
	for _, b := range value {
		distinct[b] = true
	}
	return len(distinct) > 8 && !bytes.Contains(value, []byte("EXAMPLEKEY"))
}
