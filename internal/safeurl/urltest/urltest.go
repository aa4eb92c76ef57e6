// Package urltest has URLs that hold a secret, with each mistake that people make in them.
package urltest

import "strings"

// The secret has two halves, so that a test sees when a part of it shows. Digits can pass for a port.
const (
	head   = "hunter"
	tail   = "xyzzy"
	digits = "28213"
)

// Case is one URL.
type Case struct{ Name, URL string }

// Cases returns URLs of location, which is HOST:PORT/PATH. The first is well formed.
func Cases(location string) []Case {
	host, path, _ := strings.Cut(location, "/")
	name, _, _ := strings.Cut(host, ":")
	login := func(between string) string { return "alice:" + head + between + tail + "@" }
	const signature = "?sv=1&sig=" + head + tail
	return []Case{
		{"well formed", "http://" + login("") + location},
		{"https", "https://" + login("") + location},
		{"escaped", "http://" + login("%2F") + location},
		{"no scheme", login("") + location},
		{"no scheme, a slash", login("/") + location},
		{"no scheme, a space", login(" ") + location},
		{"only slashes", "//" + login("") + location},
		{"wrong scheme", "htps://" + login("") + location},
		{"upper-case scheme", "HTTP://" + login("") + location},
		{"file scheme", "file://" + login("") + location},
		{"one slash", "http:/" + login("") + location},
		{"three slashes", "http:///" + login("") + location},
		{"no colon", "http//" + login("") + location},
		{"leading space", " http://" + login("") + location},
		{"space", "http://" + login(" ") + location},
		{"quote", "http://" + login(`"`) + location},
		{"not ASCII", "http://" + login("ä") + location},
		{"bad escape", "http://" + login("%") + location},
		{"slash", "http://" + login("/") + location},
		{"two slashes", "http://" + login("//") + location},
		{"question mark", "http://" + login("?") + location},
		{"hash", "http://" + login("#") + location},
		{"at", "http://" + login("@") + location},
		{"comma", "http://" + login(",") + location},
		{"equals", "http://" + login("=") + location},
		{"digits and a slash", "http://alice:" + digits + "/" + tail + "@" + location},
		{"digits and a question mark", "http://alice:" + digits + "?" + tail + "@" + location},
		{"digits and a hash", "http://alice:" + digits + "#" + tail + "@" + location},
		{"leading slash", "http://alice:/" + tail + "@" + location},
		{"at and a slash", "http://alice:a@" + head + "/" + tail + "@" + location},
		{"at escaped", "http://alice:" + head + tail + "%40" + location},
		{"bad port", "http://" + login("") + name + ":port/" + path},
		{"no host", "http://" + login("") + "/" + path},
		{"token", "http://" + head + tail + "@" + location},
		{"token with a slash", "http://" + head + "/" + tail + "@" + location},
		{"signed", "http://" + location + signature},
		{"signed, no scheme", location + signature},
		{"signed, wrong scheme", "htps://" + location + signature},
		{"signed, bad escape", "http://" + location + "%zz" + signature},
		{"signed, with an at", "http://" + login("") + location + "?by=a@b&sig=" + tail},
	}
}

// Leaks reports whether text shows any part of a case's secret.
func Leaks(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(text, head) || strings.Contains(text, tail) || strings.Contains(text, ":"+digits)
}
