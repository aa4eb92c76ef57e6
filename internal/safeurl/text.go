package safeurl

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// A URL that was taken for a file's name has lost a slash.
	urlStart = pattern(`(?i)[a-z][a-z0-9+.-]*://|\bhttps?:/`)
	// Without a scheme, only a port or a path tells a URL from user:alice@example.com, a principal at GCE.
	bareCredentials = pattern(`[^\s"'=:]*:\S*@((?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?:/|:\d+\b))`)
	bareQuery       = pattern(`(/[^\s"?]*\?)[^\s"=]*=[^\s"]*[^\s":\\]`)
	assignments     = pattern(`^([\w.+\[\]-]+=)*`)
	// net/url quotes the piece that it could not parse.
	parserQuote = pattern(`(invalid port )\\?".*"( after host)|(invalid URL escape )\\?"%.{0,8}"`)
	// publicQuery has only parameters of Kubernetes' API, or the project in a link to Google's console.
	publicQuery = pattern(`\?((allowWatchBookmarks|fieldManager|fieldSelector|labelSelector|limit|project|resourceVersion|timeout|timeoutSeconds|watch)=[^&@]*&?)+$`)
	// placeholder is how our own messages show the form of a URL.
	placeholder = pattern(`^\w+://(\[USER:PASSWORD@\])?(HOST|ADDRESS)\[?:PORT\]?`)
)

// Text returns a message with every URL in it redacted.
//
// A message does not show where a URL ends that has a space in it, nor that a
// host's name came out of a password. So give as inputs the values that it may
// be about, such as the command line's arguments. Those that hold no URL are ignored.
func Text(text string, inputs ...string) string {
	for _, input := range inputs {
		text = hideInput(text, input)
	}
	if !strings.ContainsAny(text, "/@") && !strings.Contains(text, "invalid ") {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		for {
			start := urlStart().FindStringIndex(line)
			if start == nil {
				break
			}
			lead, tail := line[:start[0]], line[start[0]:]
			address := urlAt(tail, lead)
			out.WriteString(hideBare(lead))
			out.WriteString(redactInText(address))
			line = tail[len(address):]
		}
		out.WriteString(hideBare(line))
	}
	return out.String()
}

// Sprintf formats a message and applies Text to it, with the strings among args as its inputs.
func Sprintf(format string, args ...any) string {
	var inputs []string
	for _, arg := range args {
		if text, ok := arg.(string); ok {
			inputs = append(inputs, text)
		}
	}
	return Text(fmt.Sprintf(format, args...), inputs...)
}

// redactInText keeps a publicQuery, and a fragment, which in a message is that of a link to a manual.
func redactInText(address string) string {
	page, fragment, _ := strings.Cut(address, "#")
	page = strings.TrimSuffix(page, publicQuery().FindString(page))
	if placeholder().MatchString(address) || !HasSecret(page) && !strings.Contains(fragment, "@") {
		return address
	}
	return Redact(address)
}

// urlAt returns the URL with which text starts. lead is what came before it.
func urlAt(text, lead string) string {
	quoted := strings.HasSuffix(lead, `"`)
	if quoted {
		text = text[:closingQuote(text, strings.HasSuffix(lead, `\"`))]
	}
	const space, punctuation = " \t\r\n", `.,:;)>'"`
	address := strings.TrimRight(before(text, space), punctuation)
	// The password may go on after a space.
	if at := strings.LastIndex(text, "@"); at >= len(address) && !placeholder().MatchString(address) {
		if p := split(address); p.public == "" || quoted && !startsWithLocation(text[len(p.scheme):at]) {
			return strings.TrimRight(text[:at]+before(text[at:], space), punctuation)
		}
	}
	return address
}

// closingQuote returns where a quoted string ends. A nested one is between \" and \".
func closingQuote(text string, nested bool) int {
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '"', nested && strings.HasPrefix(text[i:], `\"`):
			return i
		case text[i] == '\\':
			i++
		}
	}
	return len(text)
}

// hideBare redacts text in which no URL has a scheme.
func hideBare(text string) string {
	text = bareCredentials().ReplaceAllStringFunc(text, func(match string) string {
		if imageDigest().MatchString(match) {
			return match
		}
		return Mark + match[strings.LastIndex(match, "@"):]
	})
	text = bareQuery().ReplaceAllString(text, "${1}"+Mark)
	return parserQuote().ReplaceAllString(text, "${1}${3}"+Mark+"${2}")
}

// hideInput takes the secrets of one value out of text, in each form that a program may give them.
func hideInput(text, input string) string {
	address := urlIn(input)
	if redactInText(address) == address {
		return text
	}
	for _, form := range forms(address) {
		text = strings.ReplaceAll(text, form, Redact(address))
	}
	p := split(address)
	mark := Mark + "@"
	if strings.Contains(p.credentials, "?") {
		mark = Mark + "?@" // Text must still see that what follows may be a query
	}
	if p.credentials != "" {
		for _, form := range forms(p.credentials) {
			text = strings.ReplaceAll(text, form, mark)
		}
	}
	if Ambiguous(address) {
		// net/url cuts off what follows a "#" before it quotes a URL.
		text = strings.ReplaceAll(text, strconv.Quote(before(address, "#")), strconv.Quote(Redact(address)))
	}
	for _, word := range p.misread() {
		asWord := regexp.MustCompile(`(?i)(^|[^\w\[])` + regexp.QuoteMeta(strings.ToValidUTF8(word, "\uFFFD")) + `(:\d+)?($|\W)`)
		text = asWord.ReplaceAllString(text, "${1}"+Mark+"${3}")
	}
	return text
}

// misread returns the pieces of a secret that a program may take for a host's name or a URL of its own.
func (p parts) misread() []string {
	switch {
	case strings.ContainsAny(p.credentials, "/?#"):
		authority := before(p.credentials, "/?#")
		u := url.URL{Host: authority[strings.LastIndex(authority, "@")+1:]}
		if unescaped, err := url.PathUnescape(u.Host); err == nil {
			u.Host = unescaped
		}
		if host := cmp.Or(u.Hostname(), u.Host); host != "" {
			return []string{host}
		}
	case strings.Contains(p.credentials, " "):
		// apt's sources are separated by spaces.
		_, password, _ := strings.Cut(strings.TrimSuffix(p.credentials, "@"), ":")
		return strings.Fields(password)
	case p.credentials == "" && p.public == "":
		// The "@" is missing, so apt takes all before the last ":" for the host.
		_, afterUser, _ := strings.Cut(before(p.rest, "/?# "), ":")
		return strings.FieldsFunc(afterUser, func(r rune) bool { return r == ':' })
	}
	return nil
}

// urlIn returns the end of a value such as --set=base.mirror=URL, from where a URL starts, or "".
func urlIn(input string) string {
	if start := urlStart().FindStringIndex(input); start != nil {
		return input[start[0]:]
	}
	if bareCredentials().MatchString(strings.Join(strings.Fields(input), "")) {
		return input[len(assignments().FindString(input)):]
	}
	return ""
}

// forms returns text as it is, as %q shows it, cleaned as a path, and unescaped.
func forms(text string) []string {
	quoted := strconv.Quote(text)
	all := []string{text, quoted[1 : len(quoted)-1], path.Clean(text)}
	if unescaped, err := url.PathUnescape(text); err == nil {
		all = append(all, unescaped)
	}
	return all
}

// withEnvironment returns those of inputs and of the environment's values, such as proxies, that hold a secret in a URL.
func withEnvironment(inputs []string) []string {
	return slices.DeleteFunc(slices.Concat(inputs, os.Environ()), func(input string) bool {
		address := urlIn(input)
		return redactInText(address) == address
	})
}

// Error returns err with Text applied to its message, for inputs and the environment.
// errors.Is and errors.As see through it. An error with nothing to hide, nil too, is returned as it is.
func Error(err error, inputs ...string) error {
	if err == nil {
		return nil
	}
	message := Text(err.Error(), withEnvironment(inputs)...)
	if message == err.Error() {
		return err
	}
	return &redactedError{message, err}
}

type redactedError struct {
	message string
	err     error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.err }
