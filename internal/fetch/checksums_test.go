package fetch

import (
	"net/http"
	"strings"
	"testing"
)

func TestParseChecksums(t *testing.T) {
	a, b, short, long := strings.Repeat("a", 64), strings.Repeat("b", 64), strings.Repeat("c", 40), strings.Repeat("d", 128)
	urls, err := parseURLs("https://one.test/latest?x=1", "https://two.test/v1/amd64/runc.bin")
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		text string
		want Want
		err  string
	}{
		"bare":                {text: a, want: Want{SHA256: a}},
		"bare SHA-1":          {text: short + "\n", want: Want{SHA1: short}},
		"bare SHA-512":        {text: long + "\r\n", want: Want{SHA512: long}},
		"capitals with a BOM": {text: "\ufeff" + strings.ToUpper(a), want: Want{SHA256: a}},
		"one other name":      {text: a + "  /build/out\n", want: Want{SHA256: a}},
		"list":                {text: b + "  runc.bin.asc\n" + b + "  xrunc.bin\n" + a + " *./runc.bin\n", want: Want{SHA256: a}},
		"CRLF":                {text: a + "  runc.bin\r\n" + b + "  other\r\n", want: Want{SHA256: a}},
		"directories":         {text: b + "  arm64/runc.bin\n" + a + "  amd64/runc.bin\n", want: Want{SHA256: a}},
		"BSD": {
			text: "SHA256 (other) = " + b + "\nBLAKE2b (runc.bin) = " + b + b + "\nSHA256 (runc.bin) = " + a + "\nSHA512 (runc.bin) = " + long,
			want: Want{SHA256: a, SHA512: long},
		},
		"OpenSSL": {text: "SHA2-256(runc.bin)= " + a, want: Want{SHA256: a}},
		"clear-signed": {
			text: "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + b + "  runc.arm64\n" + a + "  runc.bin\n" +
				"-----BEGIN PGP SIGNATURE-----\n\n" + b + "\n=abcd\n-----END PGP SIGNATURE-----\n" + b + "  runc.bin\n",
			want: Want{SHA256: a},
		},
		"not listed": {text: a + "  x\n" + b + "  y\n", err: "none of its 2 digests"},
		"ambiguous":  {text: a + "  x/runc.bin\n" + b + "  y/runc.bin\n", err: "differing digests"},
		"MD5":        {text: a[:32] + "  runc.bin\n", err: "holds no"},
		"web page":   {text: "<html>Please sign in</html>", err: "holds no"},
	} {
		got, err := parseChecksums(tc.text, urls)
		if got != tc.want || (err != nil) != (tc.err != "") || err != nil && !strings.Contains(err.Error(), tc.err) {
			t.Errorf("%s: got %+v, %v; want %+v, %q", name, got, err, tc.want, tc.err)
		}
	}
}

func TestChecksumURL(t *testing.T) {
	data := content(1, 100)
	s := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		body, ok := map[string]string{"/tool": string(data), "/good": sum(data), "/bad": sum(nil)}[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		file([]byte(body))(n, w, r)
	})
	c := newClient(t, Options{})
	with := func(checksums string) Request {
		return Request{Name: "tool", URLs: []string{s.URL + "/tool"}, ChecksumURL: s.URL + checksums}
	}
	mustFail(t, c, with("/none"), "checksum file", s.URL+"/none: HTTP 404")
	mustFail(t, c, with("/bad"), "wanted "+sum(nil))
	mustGet(t, c, with("/good"), data)

	locked := with("/none")
	locked.SHA256 = sum(data)
	mustGet(t, c, locked, data)
}
