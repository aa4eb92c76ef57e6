// Package osv reads security advisories in the OSV format, and says which versions of a package they affect.
// See https://ossf.github.io/osv-schema/.
package osv

import (
	"strings"
	"time"
)

// Go is the ecosystem of Go modules. A distribution has one for each release, such as "Debian:13".
const Go = "Go"

// Package is what an advisory names: a module, or a distribution's source package.
type Package struct{ Ecosystem, Name string }

// Data describes one source of records.
type Data struct {
	// Name is a path, or a URL without its secrets.
	Name string `json:"name"`
	// SHA256 is the digest of a file. For a directory it is that of the lines which sha256sum prints for its files, sorted by path.
	SHA256  string `json:"sha256"`
	Records int    `json:"records"`
	// Modified is the latest time at which a record was changed. It is zero if none says.
	Modified time.Time `json:"modified,omitzero"`
}

// Database holds the advisories of the packages that Load was asked for.
type Database struct {
	Data       []Data
	advisories map[Package][]*Advisory
	ecosystems map[string]bool
}

// Of returns a package's advisories, sorted by ID.
func (db *Database) Of(p Package) []*Advisory { return db.advisories[p] }

// Covers reports whether any record, for whichever package, is about an ecosystem.
func (db *Database) Covers(ecosystem string) bool { return db.ecosystems[ecosystem] }

// family returns an ecosystem without its release. OSV has a dump for each family.
func family(ecosystem string) string {
	name, _, _ := strings.Cut(ecosystem, ":")
	return name
}
