package apt

import (
	"bytes"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/manifests"
)

// archive returns one generation of a small distribution. In fields, V stands for the version.
func archive(version string) (packages []fakeapt.Package) {
	for name, fields := range map[string]string{
		"core":              "Essential: yes\nPre-Depends: awk",
		"mawk":              "Provides: awk\nPriority: required",
		"gawk":              "Provides: awk\nPriority: optional",
		"libc":              "Source: glibc",
		"libc-bin":          "Source: glibc\nDepends: libc (= V)",
		"locales":           "Source: glibc",
		"python":            "Multi-Arch: allowed",
		"sudo":              "Depends: libc, python:any",
		"curl":              "Depends: libcurl (= V)",
		"libcurl":           "Depends: libc",
		"kernel":            "Depends: kernel-V",
		"kernel-" + version: "Depends: generator",
		"jq":                "Depends: libjq, libc",
		"libjq":             "",
		"modern":            "Depends: libcurl (>= V)",
		"rival":             "Conflicts: sudo\nProvides: sudo",
	} {
		packages = append(packages, fakeapt.Package{Name: name, Version: version, Fields: strings.ReplaceAll(fields, "V", version)})
	}
	return packages
}

var placeholder = []Control{{Package: "placeholder", Status: "install ok installed", Architecture: "all", Version: "1", Provides: "generator"}}

// changes describes how two results differ: "+a=1" was added, "-a" removed, and "a=2" moved.
func changes(before, after []manifests.LockedPackage) string {
	found := map[string]string{}
	for _, p := range before {
		found[p.Name] = "-" + p.Name
	}
	for _, p := range after {
		switch {
		case slices.Contains(before, p):
			delete(found, p.Name)
		case found[p.Name] != "":
			found[p.Name] = p.Name + "=" + p.Version
		default:
			found[p.Name] = "+" + p.Name + "=" + p.Version
		}
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(found)) {
		words = append(words, found[name])
	}
	return strings.Join(words, " ")
}

func localDeb(t *testing.T, p fakeapt.Package) []*Deb {
	t.Helper()
	deb, err := OpenDeb(p.Build(t, t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	return []*Deb{deb}
}

func TestPinsStayUnlessTheyMustMove(t *testing.T) {
	const usual = "sudo curl kernel libc-bin locales"
	r := fakeapt.NewRepository(t, archive("1")...)
	early := testClient(t, r, fetch.Options{})
	locked := func(packages string, debs []*Deb) []manifests.LockedPackage {
		return resolve(t, early, Request{Packages: strings.Fields(packages), Debs: debs, Installed: placeholder})
	}
	own := func(name, fields string) []*Deb {
		return localDeb(t, fakeapt.Package{Name: name, Version: "1", Fields: fields})
	}
	first := locked(usual, nil)
	tests := map[string]struct {
		packages string
		req      Request
		want     string
	}{
		"nothing":                            {usual, Request{}, ""},
		"update one":                         {usual, Request{Update: []string{"sudo"}}, "sudo=2"},
		"update one that needs another":      {usual, Request{Update: []string{"curl"}}, "curl=2 libcurl=2"},
		"update one that another is tied to": {usual, Request{Update: []string{"libc"}}, "libc=2 libc-bin=2"},
		"update the kernel":                  {usual, Request{Update: []string{"kernel"}}, "kernel=2 -kernel-1 +kernel-2=2"},
		"add one":                            {usual + " jq", Request{}, "+jq=2 +libjq=2"},
		"add one that needs a newer library": {usual + " modern", Request{}, "curl=2 libcurl=2 +modern=2"},
		"add another provider":               {usual + " gawk", Request{}, "+gawk=2"},
		"name one that was there":            {usual + " libcurl awk", Request{}, ""},
		"remove one":                         {"sudo kernel libc-bin locales", Request{Removed: []string{"curl"}}, "-curl -libcurl"},
		"remove one that another needs":      {usual, Request{Removed: []string{"libcurl"}}, ""},
		"remove the only provider":           {usual, Request{Pins: locked(usual+" gawk", nil), Removed: []string{"gawk"}}, "-gawk +mawk=2"},
		"replace one by its rival":           {"rival curl kernel libc-bin locales", Request{Removed: []string{"sudo"}}, "-python +rival=2 -sudo"},
		"pin one to what it is":              {"sudo=1 curl kernel libc-bin locales", Request{Update: []string{"sudo"}}, ""},
		"pin one to another version":         {"sudo curl=2 kernel libc-bin locales", Request{}, "curl=2 libcurl=2"},
		"a file with a new need":             {usual, Request{Debs: own("own", "Depends: libjq, curl")}, "+libjq=2"},
		"a file that has lost a need":        {usual, Request{Pins: locked(usual, own("own", "Depends: jq")), Debs: own("own", "")}, "-jq -libjq"},
		"a file in the place of a pin":       {usual, Request{Debs: own("libcurl", "")}, "-libcurl"},
		"a file that stays":                  {usual, Request{Pins: locked(usual, own("python", "Multi-Arch: allowed")), Debs: own("python", "Multi-Arch: allowed")}, ""},
		"a file that has gone":               {usual, Request{Pins: locked(usual, own("python", "Multi-Arch: allowed"))}, "+python=2"},
		"update all but two that are pinned": {"sudo curl=1 kernel=1 libc-bin locales", Request{UpdateAll: true}, "core=2 libc=2 libc-bin=2 locales=2 mawk=2 python=2 sudo=2"},
	}
	for index, packages := range map[string][]fakeapt.Package{"lists both": slices.Concat(archive("1"), archive("2")), "has dropped the pins": archive("2")} {
		r.Publish(t, packages...)
		c := testClient(t, r, fetch.Options{})
		for name, test := range tests {
			t.Run("the index "+index+"/"+name, func(t *testing.T) {
				req := test.req
				req.Packages, req.Installed = strings.Fields(test.packages), placeholder
				if req.Pins == nil {
					req.Pins = first
				}
				if got := changes(req.Pins, resolve(t, c, req)); got != test.want {
					t.Errorf("got %q, want %q", got, test.want)
				}
			})
		}
		for packages, want := range map[string]string{usual + " rival": "sudo", "curl=1 modern": "libcurl", "sudo=9": "sudo has no version 9"} {
			_, err := c.Resolve(t.Context(), Request{Packages: strings.Fields(packages), Installed: placeholder, Pins: first})
			wantError(t, err, want)
		}
	}
}

func TestPinningAnOlderVersionTakesWhatItNeeds(t *testing.T) {
	c := testClient(t, fakeapt.NewRepository(t, slices.Concat(archive("1"), archive("2"))...), fetch.Options{})
	first := resolve(t, c, Request{Packages: []string{"curl", "sudo", "libc-bin"}})
	for _, pins := range [][]manifests.LockedPackage{first, nil} {
		if got := changes(first, resolve(t, c, Request{Packages: []string{"curl=1", "sudo", "libc=1", "libc-bin"}, Pins: pins})); got != "curl=1 libc=1 libc-bin=1 libcurl=1" {
			t.Errorf("from %d pins: got %q", len(pins), got)
		}
	}
}

func TestPinsWhoseFilesHaveChangedOrGone(t *testing.T) {
	r := fakeapt.NewRepository(t, archive("1")...)
	req := Request{Packages: []string{"curl", "sudo", "locales"}}
	req.Pins = resolve(t, testClient(t, r, fetch.Options{}), req)
	for _, name := range []string{"curl", "sudo", "mawk"} {
		if err := os.Remove(filepath.Join(r.Dir, name+"_1_all.deb")); err != nil {
			t.Fatal(err)
		}
	}
	rebuilt := fakeapt.Package{Name: "locales", Version: "1", Files: map[string]string{"new": "content"}}
	r.Publish(t, append(slices.DeleteFunc(archive("2"), func(p fakeapt.Package) bool { return p.Name == "locales" }), rebuilt)...)
	var log bytes.Buffer
	c := testClient(t, r, fetch.Options{Log: slog.New(slog.NewTextHandler(&log, nil))})

	req.Update = []string{"sudo", "locales"}
	if got := changes(req.Pins, resolve(t, c, req)); got != "locales=1 sudo=2" || !strings.Contains(log.String(), `: curl mawk"`) {
		t.Errorf("got %q, and the log %s", got, &log)
	}

	// Where the recipe has changed a repository's suite, a pin that it does not list may be from the other suite.
	r.Publish(t, slices.Concat(archive("2"), []fakeapt.Package{{Name: "python", Version: "1", Fields: "Multi-Arch: allowed"}})...)
	got := changes(req.Pins, resolve(t, testClient(t, r, fetch.Options{}), Request{Packages: req.Packages, Listed: req.Pins}))
	if got != "core=2 curl=2 libc=2 libcurl=2 locales=2 mawk=2 sudo=2" {
		t.Errorf("got %q", got)
	}
}
