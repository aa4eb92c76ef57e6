// Package redact takes secrets out of text and documents.
package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// Mark stands where a secret was.
const Mark = safeurl.Mark

// The patterns are compiled on first use, since most runs need none.
var (
	// The part of a bootstrap token before the dot is its public name.
	bootstrapToken = pattern(`\b([a-z0-9]{6}\.)[a-z0-9]{16}\b`)
	// A journal has a prefix on each line of a key, and an excerpt may lack its end.
	privateKey = pattern(`-----BEGIN [A-Z ]*PRIVATE KEY-----.*(?:\n.*[A-Za-z0-9+/]{40}.*)*(?:(?:\n.*)?\n.*-----END [A-Z ]*PRIVATE KEY-----)?`)
	webToken   = pattern(`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`)
	header     = pattern(`(?i)(authorization\\?"?\s*[:=]\s*\[?\\?"?(?:basic|bearer) )[^\s"\\\]]+`)
	setting    = pattern(`(?i)((?:password|passwd|token|secret|key-data|(?:certificate|access|api|private)[_-]?key)\\?"?[ \t]*[:=][ \t]*)(?:\\".*?\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"]+)`)
	option     = pattern(`(--(?:password|token|certificate-key)[ \t]+)[^\s"]+`)
	// kubeadm prints its certificate key on a line of its own.
	bareKey = pattern(`(Using certificate key:[^\n]*\n[^\n]*?)[0-9a-f]{64}`)
)

func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// Known takes out the given secrets, those of URLs, and what cannot be anything but a secret.
func Known(text string, secrets []string) string {
	// The longest first, or one that holds another would be left in part.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, Mark)
		}
	}
	text = privateKey().ReplaceAllString(safeurl.Text(text), Mark)
	return bootstrapToken().ReplaceAllString(text, "${1}"+Mark)
}

// All is Known, and also takes out whatever is named or shaped like a secret. It may take too much.
func All(text string, secrets []string) string {
	text = Known(text, secrets)
	for _, p := range []func() *regexp.Regexp{webToken, header, setting, option, bareKey} {
		text = p().ReplaceAllString(text, "${1}"+Mark)
	}
	return text
}
