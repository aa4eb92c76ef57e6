// Package osv makes up security advisories for tests, in the shape of OSV's dumps.
package osv

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Record is an OSV record. It is written by hand, so that it also checks the product's reading of the schema.
type Record struct {
	ID        string     `json:"id"`
	Modified  string     `json:"modified,omitempty"`
	Withdrawn string     `json:"withdrawn,omitempty"`
	Aliases   []string   `json:"aliases,omitempty"`
	Upstream  []string   `json:"upstream,omitempty"`
	Details   string     `json:"details,omitempty"`
	Severity  []Severity `json:"severity,omitempty"`
	Affected  []Affected `json:"affected"`
}

// Severity is a CVSS vector.
type Severity struct {
	Type  string `json:"type"`
	Score string `json:"score"`
}

// Affected is the affected versions of one package.
type Affected struct {
	Package struct {
		Ecosystem string `json:"ecosystem"`
		Name      string `json:"name"`
	} `json:"package"`
	Ranges            []Range         `json:"ranges,omitempty"`
	Versions          []string        `json:"versions,omitempty"`
	EcosystemSpecific json.RawMessage `json:"ecosystem_specific,omitempty"`
}

// Range has events of one key each.
type Range struct {
	Type   string              `json:"type"`
	Events []map[string]string `json:"events"`
}

// In returns a package with one range. Each event is KIND=VERSION.
func In(ecosystem, name string, events ...string) Affected {
	r := Range{Type: "ECOSYSTEM"}
	if ecosystem == "Go" {
		r.Type = "SEMVER"
	}
	for _, event := range events {
		kind, version, _ := strings.Cut(event, "=")
		r.Events = append(r.Events, map[string]string{kind: version})
	}
	a := Affected{Ranges: []Range{r}}
	a.Package.Ecosystem, a.Package.Name = ecosystem, name
	return a
}

// Until returns a package whose every version before fixed is affected. An empty fixed means that there is no fix yet.
func Until(ecosystem, name, fixed string) Affected {
	if fixed == "" {
		return In(ecosystem, name, "introduced=0")
	}
	return In(ecosystem, name, "introduced=0", "fixed="+fixed)
}

// Debian returns the record of a CVE in a source package of Debian 13.
func Debian(cve, source, fixed string) Record {
	return Record{ID: "DEBIAN-" + cve, Upstream: []string{cve}, Affected: []Affected{Until("Debian:13", source, fixed)}}
}

// JSON returns the record's file.
func (r Record) JSON() []byte {
	data, _ := json.Marshal(r)
	return data
}

// Zip returns a dump.
func Zip(t testing.TB, records ...Record) []byte {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, r := range records {
		member, err := w.Create(r.ID + ".json")
		check(t, err)
		_, err = member.Write(r.JSON())
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

// Dir writes the records into a temporary directory, and returns its path.
func Dir(t testing.TB, records ...Record) string {
	t.Helper()
	dir := t.TempDir()
	for _, r := range records {
		check(t, os.WriteFile(filepath.Join(dir, r.ID+".json"), r.JSON(), 0o644))
	}
	return dir
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
