package bucket

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/safeurl"
)

var (
	urlPrefix  = lazyregexp.New(`^(?i:https?|s3|gs)://`)
	bucketName = lazyregexp.New(`^[A-Za-z0-9][\w.-]{1,253}[A-Za-z0-9]$`)
	// versionQuery would otherwise count as a part of the key.
	versionQuery = lazyregexp.New(`(?i)\?(.*&)?(versionId|generation)=`)
	// identityOptions each choose one of an Azure machine's managed identities. The metadata service has the same names.
	identityOptions = []string{"client_id", "object_id", "msi_res_id"}
)

// location is a parsed URL.
type location struct {
	// address is the URL without its fragment, and label the same without its secrets.
	address, label string
	// scheme is in lower case. bucket and key are set for s3 and gs.
	scheme, bucket, key string
	// azureCloud is set for a blob that a managed identity of that cloud could read.
	azureCloud string
	identity   url.Values
	sha256     []byte
}

// IsURL reports whether text starts with a scheme that Load takes: http, https, s3 or gs.
func IsURL(text string) bool { return urlPrefix.MatchString(text) }

// Check returns the error that Load would return for a URL on any machine. It contacts nothing.
func Check(text string) error {
	_, err := parse(text)
	return err
}

func parse(text string) (location, error) {
	l := location{scheme: strings.ToLower(strings.TrimSuffix(urlPrefix.FindString(text), "://")), label: safeurl.Label(text)}
	var fragment string
	switch l.scheme {
	case "":
		return l, l.malformed(errors.New("it is not an http, https, s3 or gs URL"), "write it as s3://BUCKET/KEY, gs://BUCKET/OBJECT or https://HOST/PATH")
	case "s3", "gs":
		// As for the clouds' own tools, a key is not escaped. It may have a "#" if another follows.
		l.address = text
		if i := strings.LastIndex(text, "#"); i >= 0 {
			l.address, fragment = text[:i], text[i+1:]
		}
		l.bucket, l.key, _ = strings.Cut(l.address[len("s3://"):], "/")
		if !bucketName.MatchString(l.bucket) || l.key == "" {
			return l, l.malformed(errors.New("it does not name a bucket and an object"), "write it as "+l.scheme+"://BUCKET/KEY")
		}
		if versionQuery.MatchString(l.key) {
			return l, l.malformed(errors.New("it asks for a version of the object with versionId or generation, which is not supported"),
				"remove that, and pin the content with #sha256=HEX")
		}
		l.label = safeurl.Redact(l.address)
	default:
		l.address, fragment, _ = strings.Cut(text, "#")
		u, err := url.Parse(l.address)
		if err != nil || u.Host == "" {
			return l, l.malformed(errors.New("it is not a valid URL"), "check it; "+safeurl.EscapeHint)
		}
		l.azureCloud = azureCloudOf(u)
	}
	err := l.parseFragment(fragment)
	return l, err
}

// parseFragment refuses what it does not know, so that a mistyped checksum is not skipped. It quotes nothing, as that may be a password's end.
func (l *location) parseFragment(fragment string) error {
	if fragment == "" {
		return nil
	}
	for option := range strings.SplitSeq(fragment, "&") {
		name, value, _ := strings.Cut(option, "=")
		switch name = strings.ToLower(name); {
		case name == "sha256" && l.sha256 == nil:
			sum, err := hex.DecodeString(value)
			if err != nil || len(sum) != sha256.Size {
				return l.malformed(errors.New("its sha256 is not 64 hexadecimal digits"), `use what "sha256sum FILE" prints`)
			}
			l.sha256 = sum
		case slices.Contains(identityOptions, name) && l.identity == nil && value != "":
			if l.azureCloud == "" {
				return l.malformed(errors.New("it chooses a managed identity, but is not the https URL of an Azure blob without a SAS"), "remove "+name)
			}
			l.identity = url.Values{name: {value}}
		case l.bucket != "":
			return l.malformed(errors.New(`what follows its last "#" is not sha256=HEX`), `if the "#" is part of the key, add another at the end`)
		default:
			return l.malformed(errors.New(`what follows its "#" is not sha256=HEX or, for an Azure blob, client_id=ID`), "correct that; "+safeurl.EscapeHint)
		}
	}
	return nil
}

func (l *location) malformed(cause error, hint string) error { return l.failure(cause, false, hint) }

func (l *location) failure(cause error, retryable bool, hint string) error {
	err := fault.New(fault.ConfigUnreadable, "fetch %s: %w", l.label, cause).WithHint(hint)
	err.Retryable = retryable
	return err
}
