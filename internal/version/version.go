// Package version names the release that a program belongs to.
package version

import "strings"

// StampPrefix starts the stamp; a semicolon ends it.
const StampPrefix = "nodebake-release:"

// Stamp is linked whole into every program that calls Release, so that a build can
// tell an agent's release without running it. It is a variable so that the compiler cannot fold it away.
var Stamp = StampPrefix + "0.2.0;"

// Release returns the release number, such as "0.1.0".
func Release() string {
	return strings.TrimSuffix(strings.TrimPrefix(Stamp, StampPrefix), ";")
}
