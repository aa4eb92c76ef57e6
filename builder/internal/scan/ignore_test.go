package scan

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/source/sourcetest"
)

// ignored returns the IDs that a file covers late on 2027-03-31, and its warnings.
func ignored(t *testing.T, text string) (ids, warnings string) {
	t.Helper()
	r := &Report{Findings: []Finding{
		{ID: "DEBIAN-CVE-1", Aliases: []string{"CVE-1", "DSA-1-1"}, Package: "sudo"},
		{ID: "DEBIAN-CVE-2", Aliases: []string{"CVE-2", "DSA-1-1"}, Package: "sudo"},
		{ID: "DSA-2-1", Aliases: []string{"CVE-3", "CVE-4", "DEBIAN-CVE-3", "DEBIAN-CVE-4"}, Package: "linux"},
		{ID: "GO-1", Aliases: []string{"CVE-1", "GHSA-a"}, Package: "stdlib"},
	}}
	file, err := ReadIgnoreFile(sourcetest.Save(t, "ignore.yaml", []byte(text)))
	check(t, err)
	var log strings.Builder
	file.Apply(r, time.Date(2027, 4, 1, 1, 0, 0, 0, time.FixedZone("", 2*3600)), slog.New(slog.NewTextHandler(&log, nil)))
	for _, f := range r.Findings {
		if f.Ignored != nil {
			ids += " " + f.ID
		}
	}
	return strings.TrimSpace(ids), log.String()
}

func TestIgnore(t *testing.T) {
	for entries, want := range map[string]string{
		"id: CVE-1":                 "DEBIAN-CVE-1 GO-1",
		"id: cve-1, package: sudo":  "DEBIAN-CVE-1",
		"id: DEBIAN-CVE-2":          "DEBIAN-CVE-2",
		"id: DSA-1-1":               "DEBIAN-CVE-1 DEBIAN-CVE-2",
		"id: GHSA-a":                "GO-1",
		"package: linux":            "DSA-2-1",
		"id: CVE-3":                 "",
		"id: CVE-3; id: CVE-4":      "DSA-2-1",
		"id: CVE-2, package: linux": "",
	} {
		text := "\ufeffignore:\r\n"
		for entry := range strings.SplitSeq(entries, ";") {
			text += "  - {reason: because, expires: 2027-03-31, " + entry + "}\r\n"
		}
		if got, _ := ignored(t, text); got != want {
			t.Errorf("%s: got %q, want %q", entries, got, want)
		}
	}
	ids, warnings := ignored(t, "ignore:\n- {id: CVE-1, reason: r, expires: 2027-03-30}\n- {id: CVE-9, reason: r, expires: 2030-01-01}\n")
	if ids != "" || !strings.Contains(warnings, "yaml:2: this entry expired on 2027-03-30") || !strings.Contains(warnings, "yaml:3: this entry matches no") {
		t.Errorf("got %q and %s", ids, warnings)
	}
	for _, empty := range []string{"", "# nothing yet\n", "ignore:\n", "ignore: []\n"} {
		if ids, warnings := ignored(t, empty); ids+warnings != "" {
			t.Errorf("%q: got %q and %s", empty, ids, warnings)
		}
	}
}

func TestTheDocumentedIgnoreFile(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/scan.md")
	check(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	file, err := ReadIgnoreFile(sourcetest.Save(t, "ignore.yaml", []byte(example)))
	check(t, err)
	if len(file.entries) != 2 {
		t.Errorf("got %+v", file.entries)
	}
}

func TestMistakesInAnIgnoreFile(t *testing.T) {
	for text, want := range map[string]string{
		"ignore:\n- {id: A, expires: 2027-01-01}":              ":2:3: ignore[0].reason: say why",
		"ignore:\n- {id: A, reason: r}":                        ":2:3: ignore[0].expires: give the last day",
		"ignore:\n- {id: A, reason: r, expires: 01/02/2027}":   "ignore[0].expires: give the last day",
		"ignore:\n- {id: A, reason: r, expires: 2027-02-30}":   "ignore[0].expires: give the last day",
		"ignore:\n- {id: ' ', reason: r, expires: 2027-01-01}": "ignore[0].id: name an advisory",
		"ignore:\n- {id: A, reason: r, expire: 2027-01-01}":    `"expires"`,
		"CVE-2027-1\nCVE-2027-2\n":                             ":1:1: ",
	} {
		_, err := ReadIgnoreFile(sourcetest.Save(t, "ignore.yaml", []byte(text)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
