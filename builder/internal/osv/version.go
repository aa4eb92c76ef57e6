package osv

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/mod/semver"
	debversion "pault.ag/go/debian/version"
)

// scheme is how an ecosystem orders its versions.
type scheme int

const (
	dpkg scheme = iota
	goModule
)

func schemeOf(ecosystem string) scheme {
	if ecosystem == Go {
		return goModule
	}
	return dpkg
}

// Compare orders two versions of a package in an ecosystem.
func Compare(ecosystem, a, b string) int { return schemeOf(ecosystem).compare(a, b) }

// Valid reports whether an ecosystem can order a version.
func Valid(ecosystem, version string) bool { return schemeOf(ecosystem).valid(version) }

// leadingZero matches what GitHub's advisories have in versions such as 19.03.9.
var leadingZero = regexp.MustCompile(`^(v\d+\.)0(\d)`)

// canonical spells a version as the ecosystem's own tools do. OSV leaves out Go's "v".
func (s scheme) canonical(version string) string {
	if s == dpkg || version == "" {
		return version
	}
	return leadingZero.ReplaceAllString("v"+strings.TrimPrefix(version, "v"), "$1$2")
}

func (s scheme) valid(version string) bool {
	if s == goModule {
		return semver.IsValid(s.canonical(version))
	}
	_, err := debversion.Parse(version)
	return err == nil
}

func (s scheme) hash(version string) uint64 { return xxhash.Sum64String(s.canonical(version)) }

// compare takes valid versions.
func (s scheme) compare(a, b string) int {
	switch {
	case a == b:
		return 0
	case a == origin:
		return -1
	case b == origin:
		return 1
	case s == goModule:
		return semver.Compare(s.canonical(a), s.canonical(b))
	}
	x, _ := debversion.Parse(a)
	y, _ := debversion.Parse(b)
	return cmp.Compare(debversion.Compare(x, y), 0)
}

// later returns the later of two versions, either of which may be empty.
func (s scheme) later(a, b string) string {
	if a == "" || b != "" && s.compare(a, b) < 0 {
		return b
	}
	return a
}
