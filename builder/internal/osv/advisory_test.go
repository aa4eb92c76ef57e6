package osv

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/internal/testenv"
)

const trixie = "Debian:13"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// advisoryOf returns what a record says about the package of its first item.
func advisoryOf(t *testing.T, r fakeosv.Record) *Advisory {
	t.Helper()
	r.ID = "X-1"
	p := Package(r.Affected[0].Package)
	records, err := parseFile(string(r.JSON()), map[Package]bool{p: true})
	check(t, err)
	return records[0].advisories[0]
}

// verdict is "no", "yes" for a version with no fix, or the version with the fix.
func verdict(a *Advisory, version string) string {
	fixed, affected := a.Affects(version, "amd64")
	switch {
	case !affected:
		return "no" + fixed
	case fixed == "":
		return "yes"
	}
	return fixed
}

func TestRanges(t *testing.T) {
	for _, c := range []struct{ ecosystem, events, versions, want string }{
		{trixie, "introduced=0 fixed=1.2-3", "0~1 1.2-2 1.2-3~deb13u1 1.2-3 1.2-3+b1 1:0.1-1", "1.2-3 1.2-3 1.2-3 no no no"},
		{trixie, "introduced=0 fixed=1:1.0-1", "9.9-9 1:0.9-1 1:1.0-1", "1:1.0-1 1:1.0-1 no"},
		{trixie, "introduced=0", "0~1 99:99", "yes yes"},
		// This is how Debian says that a release never had the flaw.
		{trixie, "introduced=0 fixed=0", "0~1 1", "no no"},
		{trixie, "introduced=2 last_affected=3", "1 2 3 3.1", "no yes yes no"},
		{trixie, "introduced=0 fixed=<unfixed>", "1", "yes"},
		{trixie, "introduced=? fixed=2", "1 2", "2 no"},
		{Go, "introduced=0 fixed=1.6.38 introduced=1.7.0-beta.0 fixed=1.7.27", "v1.6.9 v1.6.38 v1.7.0-rc.1 v1.7.9 v1.7.27", "v1.6.38 no v1.7.27 v1.7.27 no"},
		{Go, "fixed=2.0.0 introduced=1.5.0 fixed=1.1.0 introduced=1.0.0", "v0.9.0 v1.0.0 v1.2.0 v1.5.0", "no v1.1.0 no v2.0.0"},
		{Go, "introduced=0 fixed=1.0.0 introduced=1.0.0 fixed=2.0.0", "v1.0.0", "v2.0.0"},
		{Go, "introduced=0 fixed=0.0.0-20220314234659-1baeb1ce4c0b", "v0.0.0-20210101000000-aaaaaaaaaaaa v0.1.0", "v0.0.0-20220314234659-1baeb1ce4c0b no"},
		{Go, "introduced=0 fixed=19.03.9", "v19.3.8+incompatible v19.3.9+incompatible", "v19.3.9 no"},
	} {
		a := advisoryOf(t, fakeosv.Record{Affected: []fakeosv.Affected{fakeosv.In(c.ecosystem, "p", strings.Fields(c.events)...)}})
		var got []string
		for version := range strings.FieldsSeq(c.versions) {
			got = append(got, verdict(a, version))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s on %s: got %v, want %s", c.events, c.versions, got, c.want)
		}
	}
}

func TestItemsOfARecord(t *testing.T) {
	listed, commits := fakeosv.In(Go, "p", "introduced=2.0.0", "fixed=2.1.0"), fakeosv.In(Go, "p", "introduced=0", "fixed=abcdef")
	listed.Versions, commits.Ranges[0].Type = []string{"1.0.1"}, "GIT"
	limited := func(version, imports string) fakeosv.Affected {
		a := fakeosv.In(Go, "p", "introduced="+version, "last_affected="+version)
		a.EcosystemSpecific = json.RawMessage(`{"imports": ` + imports + `}`)
		return a
	}
	a := advisoryOf(t, fakeosv.Record{Affected: []fakeosv.Affected{
		listed, commits, fakeosv.Until(Go, "other", ""), fakeosv.Until("npm", "p", ""),
		limited("3.0.0", `[{"goos": ["windows"]}]`), limited("4.0.0", `[{"goos": ["windows"]}, {"path": "p/q"}]`),
		limited("5.0.0", `[{"goarch": ["ppc64le"]}]`), limited("6.0.0", `[{"goos": ["linux"], "goarch": ["amd64"]}]`),
	}})
	for version, want := range map[string]string{
		"v1.0.0": "no", "v1.0.1": "yes", "v2.0.5": "v2.1.0", "v3.0.0": "no", "v4.0.0": "yes", "v5.0.0": "no", "v6.0.0": "yes",
	} {
		if got := verdict(a, version); got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}

func TestDebianVersionsAreOrderedAsByDpkg(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	version := func() string {
		return pick("", "", "1:") + pick("1.9", "1.10", "1.10a", "1.010") + pick("", "~rc1", "+dfsg", "+really1.2") +
			pick("", "-1", "-1~deb13u1", "-1+deb13u1", "-1+deb13u10", "-1+b2", "-1.1")
	}
	var script, want strings.Builder
	for range 200 {
		installed, fixed := version(), version()
		fmt.Fprintf(&script, "echo %s %s; if dpkg --compare-versions %[1]s lt %[2]s; then echo %[2]s; else echo no; fi\n", installed, fixed)
		fmt.Fprintf(&want, "%s %s\n%s\n", installed, fixed, verdict(advisoryOf(t, fakeosv.Debian("", "p", fixed)), installed))
	}
	if got := testenv.Output(t, "sh", "-c", "command -v dpkg >/dev/null || exit\n"+script.String()); got != want.String() {
		t.Errorf("dpkg says:\n%s\nnodebake says:\n%s", got, want.String())
	}
}

func TestSeverityAndSummary(t *testing.T) {
	const critical = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"
	for _, c := range []struct{ urgency, vector, want string }{
		{"not yet assigned", critical, "critical"},
		{"unimportant", critical, "unimportant"},
		{"low**", "", "low"},
		{"", "CVSS:3.0/AV:L/AC:L/PR:L/UI:N/S:U/C:N/I:N/A:H", "medium"},
		{"", "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:N/VI:N/VA:H/SC:N/SI:N/SA:N", "high"},
		{"end-of-life", "nonsense", ""},
	} {
		r := fakeosv.Debian("", "linux", "")
		r.Affected[0].EcosystemSpecific = fmt.Appendf(nil, `{"urgency": %q}`, c.urgency)
		r.Severity = []fakeosv.Severity{{Type: "CVSS_V3", Score: c.vector}}
		r.Details = "In the Linux kernel, the following vulnerability has been resolved:\n\nnet: fix a\nleak\n\nThe long story."
		if a := advisoryOf(t, r); a.Severity != c.want || a.Summary != "net: fix a leak" {
			t.Errorf("%v: got %q and %q", c, a.Severity, a.Summary)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(fakeosv.Debian("CVE-1", "p", "1:2-3").JSON())
	f.Add([]byte(`{"vulns": [{"id": "A", "affected": [{"package": {"ecosystem": "Go", "name": "p"}, "versions": ["1"]}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		wanted := map[Package]bool{{trixie, "p"}: true, {Go, "p"}: true}
		records, _ := parseFile(string(data), wanted)
		for _, r := range records {
			for _, a := range r.advisories {
				p := a.of
				version := map[string]string{Go: "v1.0.0"}[p.Ecosystem] + map[string]string{trixie: "1.0"}[p.Ecosystem]
				if fixed, _ := a.Affects(version, "amd64"); !wanted[p] || fixed != "" && Compare(p.Ecosystem, fixed, version) <= 0 {
					t.Errorf("%v %s is fixed in %s", p, version, fixed)
				}
			}
		}
	})
}
