package diff

import (
	"cmp"
	"regexp"
	"strings"

	"golang.org/x/mod/semver"
	"pault.ag/go/debian/version"
)

// versionScheme says how versions are ordered. If two items have different schemes, the later one in this list applies.
type versionScheme int

const (
	unordered versionScheme = iota
	semverScheme
	debianScheme
)

// dottedNumbers matches the start of a version, as opposed to a tag such as "latest" or a commit's hash.
var dottedNumbers = regexp.MustCompile(`^v?\d+\.\d+`)

// compareVersions returns 0 for versions that are equal, and for those that have no order.
func compareVersions(scheme versionScheme, a, b string) int {
	switch scheme {
	case unordered:
		return 0
	case semverScheme:
		a, b = strings.TrimPrefix(a, "v"), strings.TrimPrefix(b, "v")
		if semver.IsValid("v"+a) && semver.IsValid("v"+b) {
			return compareSemver("v"+a, "v"+b)
		}
		// Debian's rules also work for versions such as 1.27-alpine and 2025.01.3.
		if !dottedNumbers.MatchString(a) || !dottedNumbers.MatchString(b) {
			return 0
		}
	}
	x, errA := version.Parse(a)
	y, errB := version.Parse(b)
	if errA != nil || errB != nil {
		return 0
	}
	return cmp.Compare(version.Compare(x, y), 0)
}

// compareSemver orders two suffixes of one release as dpkg would: semantic versioning puts r10 before r9.
func compareSemver(a, b string) int {
	x, y := semver.Prerelease(a), semver.Prerelease(b)
	if x == "" || y == "" || strings.TrimSuffix(semver.Canonical(a), x) != strings.TrimSuffix(semver.Canonical(b), y) {
		return semver.Compare(a, b)
	}
	return cmp.Compare(version.Compare(version.Version{Version: x}, version.Version{Version: y}), 0)
}
