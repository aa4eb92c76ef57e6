package license

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/github/go-spdx/v2/spdxexp/spdxlicenses"
)

// spdxID returns a term as SPDX writes it, or "" unless that is certain.
func spdxID(t term, text string) string {
	id := licenseID(strings.ToLower(t.name), text)
	if id == "" || t.exception == "" {
		return id
	}
	if exception := exceptionID(strings.ToLower(t.exception)); exception != "" {
		return id + " WITH " + exception
	}
	return ""
}

// special has the names that follow no rule. Debian's Artistic-1 is often Perl's variant,
// and its OPL is the Open Publication License where SPDX's is the Open Public License.
var special = map[string]string{
	"0bsd": "0BSD", "cc0": "CC0-1.0", "w3c": "W3C", "artistic-2": "Artistic-2.0", "artistic-1.0": "", "opl-1.0": "",
}

var numbered = regexp.MustCompile(`-\d`)

// family matches the standard short names that take a version, in which trailing zeros are optional. A name without
// its version does not match. The format says that it means the lowest, but packages use it for any.
var family = regexp.MustCompile(
	`^(apache|cc-by(?:-nc)?(?:-sa|-nd)?|cc0|cddl|cpl|efl|[al]?gpl|gfdl(?:-niv)?|lppl|mpl|python|qpl|zope)-(\d+)(\.\d+)?(?:\.0)*$`)

func licenseID(name, text string) string {
	name, orLater := strings.CutSuffix(name, "+")
	m := family.FindStringSubmatch(name)
	if m == nil {
		return withLater(otherID(name, text), orLater)
	}
	version, grant := m[2]+cmp.Or(m[3], ".0"), "-only"
	if orLater {
		grant = "-or-later"
	}
	switch m[1] {
	case "gpl", "lgpl", "agpl", "gfdl":
		return listed(m[1] + "-" + version + grant)
	case "gfdl-niv":
		return listed("gfdl-" + version + "-no-invariants" + grant)
	case "zope":
		return withLater(listed("zpl-"+version), orLater)
	}
	return withLater(listed(m[1]+"-"+version), orLater)
}

func withLater(id string, orLater bool) string {
	if id == "" || !orLater || strings.HasSuffix(id, "-or-later") {
		return id
	}
	return id + "+"
}

// listed returns an identifier in SPDX's own case, or "" if it is not on the list or is deprecated.
func listed(name string) string {
	if ok, id := spdxlicenses.IsActiveLicense(name); ok {
		return id
	}
	return ""
}

// otherID identifies a name outside the families. Each file may choose such names freely, so one that SPDX
// lists too counts only if its text fits, or if it has a version number, as BSL-1.0 does and NTP does not.
func otherID(name, text string) string {
	if short, ok := shortLicenses[name]; ok {
		if !short.fits(text) {
			return ""
		}
		return short.id
	}
	if id, ok := special[name]; ok {
		return id
	}
	if !numbered.MatchString(name) {
		return ""
	}
	return listed(name)
}

// exceptions are those that have one text, under another name than SPDX's.
var exceptions = map[string]string{"font": "Font-exception-2.0", "classpath": "Classpath-exception-2.0", "bison-2.2": "Bison-exception-2.2"}

func exceptionID(words string) string {
	keyword := strings.TrimSuffix(words, " exception")
	for _, name := range []string{exceptions[keyword], keyword, keyword + "-exception"} {
		if ok, id := spdxlicenses.IsException(name); ok {
			return id
		}
	}
	return ""
}
