package diff

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestDebianOrderIsDpkgs(t *testing.T) {
	t.Parallel()
	versions := strings.Fields(`1.0 1.0-0 0:1.0 1.00 1.0~rc1 1.0~~ 1.0a 1.0+b1 1.0-1 1.0-1+deb13u1
		1.0-1~bpo13+1 1.0-1.1 1:0.1 10:0 2:9 1.7.24~ds1-6+b4 1.7.24~ds1-6+deb13u1 6.12.9+deb13-cloud-amd64
		6.12.48+deb13-cloud-amd64 20250419 99999999999999999999 100000000000000000000`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		v := "1"
		for range random.IntN(5) {
			v += []string{".", "~", "+", "a", "Z", "0", "9", "10", "-1"}[random.IntN(9)]
		}
		versions = append(versions, v)
	}
	// If dpkg agrees on every two neighbours, it agrees on the whole order.
	slices.SortFunc(versions, func(a, b string) int { return compareVersions(debianScheme, a, b) })
	for i, b := range versions[1:] {
		relation := []string{"lt", "eq", "gt"}[1+compareVersions(debianScheme, versions[i], b)]
		out, err := exec.CommandContext(t.Context(), "dpkg", "--compare-versions", versions[i], relation, b).CombinedOutput()
		if err != nil {
			t.Errorf("dpkg denies that %s %s %s: %v %s", versions[i], relation, b, err, out)
		}
	}
}

func TestVersionsArePairedAndOrdered(t *testing.T) {
	for _, c := range []struct {
		scheme         versionScheme
		from, to, want string
	}{
		{semverScheme, "1.9.0", "1.10.0", "1.9.0 upgraded 1.10.0"},
		{semverScheme, "v1.35.0", "v1.35.0-rc.1", "v1.35.0 downgraded v1.35.0-rc.1"},
		{semverScheme, "1.25.3-debian-12-r9", "1.25.3-debian-12-r10", "1.25.3-debian-12-r9 upgraded 1.25.3-debian-12-r10"},
		{semverScheme, "1.25.4-r0", "1.25.3-r10", "1.25.4-r0 downgraded 1.25.3-r10"},
		{semverScheme, "v1.35.0-beta.10", "v1.35.0-rc.1", "v1.35.0-beta.10 upgraded v1.35.0-rc.1"},
		{debianScheme, "1.35.0", "1.35.0-1", "1.35.0 upgraded 1.35.0-1"},
		{semverScheme, "1.9-alpine", "1.27-alpine", "1.9-alpine upgraded 1.27-alpine"},
		{semverScheme, "3fa9c2", "9b1c00", "3fa9c2 changed 9b1c00"},
		{semverScheme, "latest", "1.0", "latest changed 1.0"},
		{debianScheme, "1.0", "0:1.0", "1.0 changed 0:1.0"},
		{unordered, "1", "2", "1 changed 2"},
		{debianScheme, "1@a", "1@b", "1 rebuilt 1"},
		{debianScheme, "1@a", "1", ""},
		{semverScheme, "1@a 1@b", "1@b 1@a", ""},
		{semverScheme, "1.34.3 1.33.4", "1.35.0 1.34.3", "1.33.4 upgraded 1.35.0"},
		{semverScheme, "1.34.3", "1.35.0 1.34.4", "1.34.3 upgraded 1.34.4, - added 1.35.0"},
		{semverScheme, "1.33.4 1.34.3", "1.34.4", "1.34.3 upgraded 1.34.4, 1.33.4 removed -"},
	} {
		items := func(list string) []item {
			return itemsOf(strings.Fields(list), func(text string) item {
				version, digest, _ := strings.Cut(text, "@")
				return item{version: version, digest: digest, scheme: c.scheme}
			})
		}
		var got []string
		for _, change := range compareItems("", items(c.from), items(c.to)) {
			got = append(got, fmt.Sprintf("%s %s %s", cmp.Or(change.From, "-"), change.Kind, cmp.Or(change.To, "-")))
		}
		if got := strings.Join(got, ", "); got != c.want {
			t.Errorf("%s to %s: got %q, want %q", c.from, c.to, got, c.want)
		}
	}
}
