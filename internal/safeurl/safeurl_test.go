package safeurl

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/safeurl/urltest"
)

func TestRedactAndLabel(t *testing.T) {
	for _, c := range []struct{ raw, redacted, label string }{
		{"https://u:p@host:8443/a?sig=s", "https://[redacted]@host:8443/a?[redacted]", "https://host:8443/a"},
		{"https://token@[::1]:80/a#b", "https://[redacted]@[::1]:80/a#[redacted]", "https://[::1]:80/a"},
		{"u:p@host", "[redacted]@host", "host"},
		{"https://u:1/p@host/a", "https://[redacted]@host/a", "https://[redacted]@host/a"},
		{"https://u:p?q@host/a", "https://[redacted]", "https://[redacted]"},
		{"http://host:3128:user:password", "http://[redacted]", "http://[redacted]"},
		{"u:p@host/app:1@sha256:ab", "[redacted]@host/app:1@sha256:ab", "host/app:1@sha256:ab"},
	} {
		if got := Redact(c.raw); got != c.redacted {
			t.Errorf("Redact(%q) = %q, want %q", c.raw, got, c.redacted)
		}
		if got := Label(c.raw); got != c.label {
			t.Errorf("Label(%q) = %q, want %q", c.raw, got, c.label)
		}
	}
	for _, public := range []string{
		"", "nginx:latest", "host:5000/app:1@sha256:ab", "https://cdn.example.com/app@1.2/file", "http://127.0.0.1:80/@v/list",
		"file:///srv/a@b", "file:/srv/a@b", "/srv/a@b", "../a@b", "https://", "https://[fd00::1]/",
	} {
		if Redact(public) != public || Label(public) != public {
			t.Errorf("%q became %q and %q", public, Redact(public), Label(public))
		}
	}
}

func TestTextKeepsWhatIsPublic(t *testing.T) {
	for _, text := range []string{
		"want http://[USER:PASSWORD@]HOST[:PORT]; or https://HOST:PORT, and mail a@example.com",
		"share with user:alice@example.com or serviceAccount:ci@p.iam.gserviceaccount.com: denied",
		"pull registry.test:5000/app:1@sha256:0123: not found; app:1@sha256:1234",
		"enable /etc/systemd/system/getty@tty1.service: no such unit",
		"https://host:8443/a: refused for a@example.com\nsee https://example.com/manual#proxies.",
		`Get "https://10.0.0.1:6443/api/v1/nodes?limit=500&watch=true": EOF`,
		"exclude /etc/rc?.d: did you mean /etc/rc.d?",
		"r.yaml:3:5: want a URL that starts with https:// or http://",
	} {
		if got := Text(text, strings.Fields(text)...); got != text {
			t.Errorf("%q\nbecame %q", text, got)
		}
	}
}

func TestTextKeepsTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://u:p w@host/a?sig=s": EOF`:             `Get "https://[redacted]@host/a?[redacted]": EOF`,
		`error="Get \"https://u:p@host/a?sig=s\": EOF" n=1`: `error="Get \"https://[redacted]@host/a?[redacted]\": EOF" n=1`,
		"E: Failed to fetch http://u:p@host/a  401\nnext":   "E: Failed to fetch http://[redacted]@host/a  401\nnext",
		`{"a":"https://u:p@host/a","by":"a@example.com"}`:   `{"a":"https://[redacted]@host/a","by":"a@example.com"}`,
		"open u:p@host/a: no such file":                     "open [redacted]@host/a: no such file",
		"GET /v2/blob?sig=s: denied":                        "GET /v2/blob?[redacted]: denied",
		"http://u:p@one and http://u:p@two.":                "http://[redacted]@one and http://[redacted]@two.",
	} {
		if got := Text(text); got != want {
			t.Errorf("%q\nbecame %q\n  want %q", text, got, want)
		}
	}
}

// messages returns what programs say about a URL.
func messages(raw string) []string {
	all := []string{"open " + raw + ": no such file", fmt.Sprintf("%q is wrong", raw), "stat " + path.Join("/work", raw) + ": no such file"}
	u, err := url.Parse(raw)
	if err != nil {
		return append(all, err.Error())
	}
	if u.Host == "" {
		return all
	}
	return append(all, fmt.Sprintf("Get %q: dial tcp %s: lookup %s: no such host", u, u.Host, u.Hostname()))
}

func TestBrokenURLs(t *testing.T) {
	for _, c := range urltest.Cases("host.example:8443/a") {
		shown := []string{Redact(c.URL), Label(c.URL)}
		if c.Name != "no scheme, a space" { // two words are not a URL
			shown = append(shown, Text(fmt.Sprintf("bad value %q", c.URL)))
		}
		for _, message := range messages(c.URL) {
			shown = append(shown, Text(message, c.URL), Text(message, "--mirror="+c.URL))
		}
		for _, text := range shown {
			if urltest.Leaks(text) {
				t.Errorf("%s: %s", c.Name, text)
			}
		}
	}
}

// The secrets are made of letters that nothing else has, and of any punctuation.
func TestRandomPasswords(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 3))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	const letters = "JKQZ"
	alphabet := strings.Split(strings.Repeat(letters, 6)+"0123 !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~ä\t", "")
	for range 3000 {
		password := ""
		for range 1 + random.IntN(12) {
			password += pick(alphabet...)
		}
		raw := pick("https://", "http://", "htps://", "https:/", "") + pick("alice", "first.last", "a@example.com") + ":" + password + "@" +
			pick("host", "host.example:8443", "[::1]", "10.0.0.1:80") + pick("/", "/a/b.deb", "/a?sig=JKQZ")
		shown := []string{Redact(raw), Label(raw)}
		for _, message := range messages(raw) {
			shown = append(shown, Text(message, raw))
		}
		for _, text := range shown {
			if strings.ContainsAny(text, letters) {
				t.Fatalf("%q shows in %s", raw, text)
			}
		}
	}
}

func FuzzText(f *testing.F) {
	for _, c := range urltest.Cases("host/a") {
		f.Add(`Get "`+c.URL+`": EOF`, c.URL)
	}
	f.Add("\xff", "http://\xff/\xff@a")
	f.Fuzz(func(t *testing.T, text, input string) {
		if got := Text(text, input); (got == "") != (text == "") {
			t.Errorf("%q became %q", text, got)
		}
	})
}

func TestWhatAptSays(t *testing.T) {
	for input, said := range map[string]string{
		"http://alice:hunterxyzzy%40host:80/a": "Failed to fetch http://[alice:hunterxyzzy%40host]:80/a  Could not resolve 'alice:hunterxyzzy%40host'",
		"alice:hunter xyzzy@host:80/a":         "/usr/lib/apt/methods/xyzzy@host could not be found\nFailed to fetch alice://hunter/dists",
		"http://alice:hunter xyzzy@host:80/a":  "Failed to fetch xyzzy@host://80/a/dists",
	} {
		if got := Text(said, input); urltest.Leaks(got) || !strings.Contains(got, "Failed to fetch") {
			t.Errorf("%s: %s", input, got)
		}
	}
}

func TestError(t *testing.T) {
	err := Error(&fs.PathError{Op: "open", Path: "https://u:p@host/a", Err: fs.ErrNotExist})
	if !errors.Is(err, fs.ErrNotExist) || err.Error() != "open https://[redacted]@host/a: file does not exist" {
		t.Errorf("got %v", err)
	}
	if Error(nil) != nil || errors.Unwrap(Error(fs.ErrNotExist)) != nil {
		t.Error("an error with nothing to hide was wrapped")
	}
}

func TestErrorKnowsTheEnvironment(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://alice:a@hunter/xyzzy@proxy:3128")
	if err := Error(errors.New("proxyconnect tcp: lookup hunter: no such host")); err.Error() != "proxyconnect tcp: lookup [redacted]: no such host" {
		t.Errorf("got %v", err)
	}
}

func TestLogger(t *testing.T) {
	var out bytes.Buffer
	address := urltest.Cases("host/a")[0].URL
	log := Logger(slog.New(slog.NewJSONHandler(&out, nil))).With("with", address).WithGroup("g")
	log.Debug("below the level")
	log.Info("get "+address, "error", errors.New(address), "list", []string{address}, slog.Group("in", "url", address), "n", 3)
	if got := out.String(); urltest.Leaks(got) || strings.Count(got, "@host/a") != 5 || !strings.Contains(got, `"n":3`) || strings.Contains(got, "below") {
		t.Errorf("got %s", got)
	}
}
