// Package safeurl keeps the secrets of URLs out of messages: user names, which
// may be tokens, passwords, and query strings, which may be signatures.
//
// It works on the text and not on a parsed URL, because the URLs that get into
// error messages are the ones that do not parse, or parse as something else.
package safeurl

import (
	"net/netip"
	"regexp"
	"strings"
	"sync"
)

// Mark stands where a secret was.
const Mark = "[redacted]"

// The patterns are compiled on first use, since most runs of the agent need none.
var (
	schemePrefix = pattern(`^(?i:[a-z+]*file:(//)?|[a-z][a-z0-9+.-]*:/+)`)
	imageDigest  = pattern(`@sha(256|384|512):[^@]*$`)
	hostAndPort  = pattern(`^(\[[^\]]*\]|[^:]*)(:\d{0,5})?$`)
	domainName   = pattern(`^([\w-]+\.)+[A-Za-z]+\.?$`)
)

func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// parts is a URL, cut so that scheme and public hold nothing that may be secret.
type parts struct {
	// scheme ends in its slashes.
	scheme string
	// credentials ends in its "@".
	credentials string
	// public is the host and the path. It is empty if they cannot be told from a secret.
	public string
	// rest is the query and the fragment, or all that follows the credentials if public is empty.
	rest string
}

func split(raw string) parts {
	p := parts{scheme: schemePrefix().FindString(raw)}
	text := raw[len(p.scheme):]
	// A password may hold any character, so it ends at the last "@".
	at := strings.LastIndex(strings.TrimSuffix(text, imageDigest().FindString(text)), "@")
	if at >= 0 && !startsWithLocation(text[:at]) {
		p.credentials, text = text[:at+1], text[at+1:]
	}
	// After a "?", that "@" may as well be in a query, with the signature behind it.
	inQuery := strings.Contains(p.credentials, "?")
	// What is not a port may be a password whose "@" is missing. Without a scheme it is an image's tag.
	badPort := p.scheme != "" && !hostAndPort().MatchString(before(text, "/?#"))
	if !inQuery && !badPort {
		p.public = before(text, "?#")
	}
	p.rest = text[len(p.public):]
	return p
}

// startsWithLocation reports whether the text before an "@" starts with what is
// plainly a host or a local path, as in cdn.example.com/app@1.2/file.
// HOST:PORT is not plain, since first.last:123/abc may be a name and a password.
func startsWithLocation(text string) bool {
	authority := before(text, "/?#")
	if authority == text || strings.Contains(text[len(authority):], ":") {
		return false
	}
	if strings.Trim(authority, ".") == "" {
		return text[len(authority)] == '/' && !strings.HasPrefix(text, "//")
	}
	m := hostAndPort().FindStringSubmatch(authority)
	if m == nil {
		return false
	}
	_, err := netip.ParseAddr(strings.Trim(m[1], "[]"))
	return err == nil || m[1] == "localhost" || domainName().MatchString(authority)
}

func before(text, delimiters string) string {
	if i := strings.IndexAny(text, delimiters); i >= 0 {
		return text[:i]
	}
	return text
}

// Redact returns a value that was given as a URL or an image reference, however
// malformed, with Mark in place of each part that may be secret.
func Redact(raw string) string {
	p := split(raw)
	switch {
	case p.public == "" && p.credentials+p.rest != "":
		return p.scheme + Mark
	case p.credentials != "":
		p.credentials = Mark + "@"
	}
	if len(p.rest) > 1 {
		p.rest = p.rest[:1] + Mark
	}
	return p.scheme + p.credentials + p.public + p.rest
}

// HasSecret reports whether any part of a URL may be secret.
func HasSecret(raw string) bool { return Redact(raw) != raw }

// Label names the place that a URL points to: its scheme, host and path. Where
// it is not certain which those are, it is Redact.
func Label(raw string) string {
	p := split(raw)
	if p.public == "" || Ambiguous(raw) {
		return Redact(raw)
	}
	return p.scheme + p.public
}

// Ambiguous reports whether a URL may have a password with an unescaped "/", "?"
// or "#". A parser then takes a part of the credentials for the host, as in https://user:123/abc@host.
func Ambiguous(raw string) bool { return strings.ContainsAny(split(raw).credentials, "/?#") }

// EscapeHint says how to fix an Ambiguous URL.
const EscapeHint = `in a user name or password, write "/" as %2F, "?" as %3F and "#" as %23`

// Credentials returns a URL's user name and password as they are written.
func Credentials(raw string) (user, password string) {
	user, password, _ = strings.Cut(strings.TrimSuffix(split(raw).credentials, "@"), ":")
	return user, password
}
