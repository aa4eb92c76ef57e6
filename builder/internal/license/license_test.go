package license

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/github/go-spdx/v2/spdxexp"
	"golang.org/x/text/encoding/unicode"
)

const header = "Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/\n"

func files(license string) string {
	return "\nFiles: *\nCopyright: someone\nLicense: " + license + "\n"
}

var (
	digest     = regexp.MustCompile(`LicenseRef-([^ ()]*)-[0-9a-f]{12}`)
	licenseRef = regexp.MustCompile(`LicenseRef-[^ ()]+`)
)

// expressionOf checks what a file declares, and returns the expression with each LicenseRef as <NAME>.
func expressionOf(t *testing.T, file string) string {
	t.Helper()
	d := FromCopyright(file)
	if valid, _ := spdxexp.ValidateLicenses([]string{d.Expression}); !valid && d.Expression != "" {
		t.Errorf("%q is not an SPDX expression", d.Expression)
	}
	var defined []string
	for _, c := range d.Custom {
		defined = append(defined, c.ID)
		if c.Name == "" || c.Text == "" {
			t.Errorf("%+v is incomplete", c)
		}
	}
	used := slices.Compact(slices.Sorted(slices.Values(licenseRef.FindAllString(d.Expression, -1))))
	if slices.Sort(defined); !slices.Equal(used, defined) {
		t.Errorf("%q comes with %q", d.Expression, defined)
	}
	return digest.ReplaceAllString(d.Expression, "<$1>")
}

var synopses = map[string]string{
	"GPL-2+":           "GPL-2.0-or-later",
	"gpl-2":            "GPL-2.0-only",
	"GPL-3.0.0+":       "GPL-3.0-or-later",
	"LGPL-2.1+":        "LGPL-2.1-or-later",
	"GFDL-NIV-1.3+":    "GFDL-1.3-no-invariants-or-later",
	"GPL-2.0-or-later": "GPL-2.0-or-later",
	"Expat":            "MIT",
	"BSD-3-clause":     "BSD-3-Clause",
	"Apache-2":         "Apache-2.0",
	"MPL-1.1+":         "MPL-1.1+",
	"CC-BY-NC-SA-3":    "CC-BY-NC-SA-3.0",
	"CC0":              "CC0-1.0",
	"Zope-2.1":         "ZPL-2.1",
	"LPPL-1.3c":        "LPPL-1.3c",
	"bsl-1.0":          "BSL-1.0",

	// These are not certain.
	"GPL":           "<GPL>",
	"GPL-2.1":       "<GPL-2.1>",
	"LPGL-2.1+":     "<LPGL-2.1-plus>",
	"Apache":        "<Apache>",
	"Artistic":      "<Artistic>",
	"Artistic-1":    "<Artistic-1>",
	"OPL-1+":        "<OPL-1-plus>",
	"BSD-3":         "<BSD-3>",
	"NTP":           "<NTP>",
	"public-domain": "<public-domain>",
	"NOASSERTION":   "<NOASSERTION>",

	"GPL-2+ with Font exception":              "GPL-2.0-or-later WITH Font-exception-2.0",
	"GPL-2+ With LibTool Exception":           "GPL-2.0-or-later WITH Libtool-exception",
	"GPL-2 with Linux-syscall-note exception": "GPL-2.0-only WITH Linux-syscall-note",
	"Apache-2.0 WITH LLVM-exception":          "Apache-2.0 WITH LLVM-exception",
	"GPL-3+ with Autoconf exception":          "<GPL-3-plus-with-Autoconf-exception>",
	"GPL with Classpath exception or ISC":     "ISC OR <GPL-with-Classpath-exception>",
	"GPL-2 with two words exception and ISC":  "ISC AND <GPL-2-with-two-words-exception>",

	"Zlib  OR ISC":                        "ISC OR Zlib",
	"ISC or Zlib and Expat":               "ISC OR (MIT AND Zlib)",
	"ISC or Zlib, and Expat":              "(ISC OR Zlib) AND MIT",
	"Expat, and ISC or Zlib":              "(ISC OR Zlib) AND MIT",
	"Expat and ISC, or Zlib":              "(ISC AND MIT) OR Zlib",
	"Expat, and ISC, and Expat or 0BSD":   "(0BSD OR MIT) AND ISC AND MIT",
	"Expat or MIT":                        "MIT",
	"ISC, or Zlib, and Expat":             "<ISC-or-Zlib-and-Expat>",
	"ISC, Zlib":                           "<ISC-Zlib>",
	"ISC and/or Zlib":                     "<ISC-and-or-Zlib>",
	"(ISC or Zlib) and Expat":             "<ISC-or-Zlib-and-Expat>",
	"ISC or":                              "<ISC-or>",
	"Free to use and to copy, as ISC is.": "<Free-to-use-and-to-copy-as-ISC-is.>",
}

func TestSynopses(t *testing.T) {
	for synopsis, want := range synopses {
		if got := expressionOf(t, header+files(synopsis)); got != want {
			t.Errorf("%s: got %s, want %s", synopsis, got, want)
		}
	}
}

func TestFiles(t *testing.T) {
	const grant = " Permission is hereby granted to use, copy, modify, merge,\n publish, distribute, sublicense, and/or sell copies.\n"
	two := header + files("ISC") + files("GPL-2+")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(two)
	const both = "GPL-2.0-or-later AND ISC"
	for name, c := range map[string]struct{ file, want string }{
		"two stanzas":                {two + files("isc"), both},
		"CRLF and a byte order mark": {"\ufeff" + strings.ReplaceAll(two, "\n", "\r\n"), both},
		"UTF-16":                     {utf16, both},
		"Latin-1":                    {strings.ReplaceAll(two, "someone", "Ren\xe9"), both},
		"spaces between the stanzas": {strings.ReplaceAll(two, "\n\n", "\n \t\n"), both},
		"comments and lower case":    {"# a comment\n\n" + strings.ReplaceAll(two, "License", "# another\nlicense"), both},
		"a license in the header":    {header + "License: ISC\n" + files("GPL-2+"), both},
		"a license that none uses":   {two + "\nLicense: Zlib\n text\n", both},
		"a draft of the format":      {"Format: http://dep.debian.net/deps/dep5\n" + files("ISC"), "ISC"},
		"no synopsis":                {header + files("\n ISC\n is not its name"), "<unnamed>"},

		"Expat's text":            {header + files("MIT") + "\nLicense: mit\n" + grant, "MIT"},
		"X11's text as Expat":     {header + files("Expat\n"+grant+" Except as contained in this notice"), "<Expat>"},
		"another text as MIT":     {header + files("MIT") + "\nLicense: MIT\n Do as you like.\n", "<MIT>"},
		"one name with two texts": {header + files("other\n one") + files("other\n two"), "<other> AND <other>"},

		"no file":                 {"", ""},
		"prose":                   {"This package was debianized.\n\nLicense: GPL-2+\n", ""},
		"no header":               {files("ISC"), ""},
		"a later format":          {strings.Replace(two, "1.0", "2.0", 1), ""},
		"only a header":           {header, ""},
		"a line with no field":    {two + "stray text\n", ""},
		"files with no license":   {two + "\nFiles: src/*\nCopyright: someone\n", ""},
		"no line between stanzas": {header + files("ISC") + files("Zlib")[1:], ""},
	} {
		if got := expressionOf(t, c.file); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestACustomLicenseHasItsText(t *testing.T) {
	for body, want := range map[string]string{
		files("own\n first\n .\n   indented\n\n last"):                                      "first\n\n  indented\n\nlast",
		files("ISC or own") + "\nLicense: Own\n shared\n":                                   "shared",
		files("own\n a notice") + "\nLicense: own\n shared\n":                               "a notice\n\nshared",
		files("own\n at its first use") + files("ISC and own"):                              "at its first use",
		files("GPL-2 with own exception\n the exception") + "\nLicense: GPL-2\n the GPL\n":  "the exception",
		files("own and/or other") + "\nLicense: own\n one\n\nLicense: other\n two\n":        "one\n\ntwo",
		files("GPL-2 with own exception") + "\nLicense: GPL-2 with own exception\n whole\n": "whole",
	} {
		if got := FromCopyright(header + body).Custom; len(got) != 1 || got[0].Text != want {
			t.Errorf("%q: got %q, want the text %q", body, got, want)
		}
	}
}

func FuzzFromCopyright(f *testing.F) {
	for synopsis := range synopses {
		f.Add(files(synopsis) + "\nLicense: " + synopsis + "\n text\n")
	}
	f.Fuzz(func(t *testing.T, body string) { expressionOf(t, header+body) })
}
