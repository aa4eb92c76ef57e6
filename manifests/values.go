package manifests

import (
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

var (
	modePattern = lazyregexp.New(`^(?:0o|0)?([0-7]{3,4})$`)
	sizePattern = lazyregexp.New(`^([0-9]{1,8}(?:\.[0-9]{1,10})?) ?([MGT])(?:i|iB)?$`)
)

func parseMode(s string) (uint32, bool) {
	m := modePattern.FindStringSubmatch(s)
	if m == nil {
		return 0, false
	}
	n, err := strconv.ParseUint(m[1], 8, 32)
	return uint32(n), err == nil
}

// parseSize accepts only a whole number of MiB, from 1 MiB to 16 TiB.
func parseSize(s string) (int64, bool) {
	m := sizePattern.FindStringSubmatch(s)
	if m == nil {
		return 0, false
	}
	n, err := strconv.ParseFloat(m[1], 64)
	mib := n * float64(int64(1)<<(10*strings.Index("MGT", m[2])))
	if err != nil || mib < 1 || mib > 16<<20 || mib != float64(int64(mib)) {
		return 0, false
	}
	return int64(mib) << 20, true
}

// trimV turns v1.2.3 into 1.2.3.
func trimV(version string) string {
	if len(version) > 1 && version[0] == 'v' && '0' <= version[1] && version[1] <= '9' {
		return version[1:]
	}
	return version
}

// lowerASCII differs from strings.ToLower, which would turn a character such as the Kelvin sign into a valid letter.
func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, s)
}
