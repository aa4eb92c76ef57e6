// Package apt resolves and downloads Debian packages with the host's apt, in a
// private state folder, and reads .deb files.
package apt

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/build/distro"
)

// The names of Debian's own archives. A third-party repository is named by its URL.
const (
	Debian         = "debian"
	DebianSecurity = "debian-security"
)

// IsDebian reports whether a repository's name is that of one of Debian's own archives.
func IsDebian(repository string) bool { return repository == Debian || repository == DebianSecurity }

const snapshotURL = "https://snapshot.debian.org"

// Config says where packages come from.
type Config struct {
	Release, Arch string
	Components    []string
	// Mirror is Debian's archive. If it is empty, Sources finds one.
	Mirror       string
	Security     bool
	Repositories []Source
}

// Source is an apt repository.
type Source struct {
	// Name says which repository a package is from, whatever mirror served it.
	Name       string
	URL        string
	Suites     []string
	Components []string
	// Key is the signer's public key, armored or binary; nil stands for Debian's.
	Key []byte
}

// Sources lists Debian's archives, at the mirror that this host should use, and then the others.
func (c Config) Sources(ctx context.Context) []Source {
	main, security := c.Mirror, ""
	if main == "" {
		main = os.Getenv("NODEBAKE_APT_MIRROR")
	}
	if main == "" {
		out, _ := exec.CommandContext(ctx, "apt-get", "indextargets", "--no-release-info",
			"--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)").Output()
		main, security = findDebian(string(out))
	}
	if main == "" {
		main = snapshotURL + "/archive/debian/" + time.Now().UTC().Format("20060102T150405Z")
	}
	main = strings.TrimRight(main, "/")
	if chosen := os.Getenv("NODEBAKE_APT_SECURITY_MIRROR"); chosen != "" {
		security = chosen
	} else if security == "" {
		security = securityBeside(main)
	}
	sources := []Source{{Name: Debian, URL: main, Suites: []string{c.Release, c.Release + "-updates"}, Components: c.Components}}
	if c.Security {
		sources = append(sources, Source{Name: DebianSecurity, URL: security, Suites: []string{c.Release + "-security"}, Components: c.Components})
	}
	sources = append(sources, c.Repositories...)
	for i := range sources {
		sources[i].URL = strings.TrimRight(sources[i].URL, "/")
	}
	return sources
}

// findDebian picks Debian's archives from the host's sources, given as lines of
// URL, suite and component. Vendors name their suites after Debian's too, but
// have no "-updates" suite, and seldom a URL that ends in /debian.
func findDebian(targets string) (main, security string) {
	releases := []string{"bullseye", "bookworm", "trixie", "forky", "duke", "sid", "oldstable", "stable", "testing", "unstable"}
	var likely string
	for line := range strings.Lines(targets) {
		f := strings.Fields(line)
		if len(f) != 3 || f[2] != "main" {
			continue
		}
		release, pocket, _ := strings.Cut(f[1], "-")
		switch {
		case !slices.Contains(releases, release):
		case pocket == "updates" && main == "":
			main = f[0]
		case pocket == "security" && security == "":
			security = f[0]
		case pocket == "" && likely == "" && !strings.HasSuffix(release, "stable") && strings.HasSuffix(f[0], "/debian/"):
			likely = f[0]
		}
	}
	if main == "" {
		main = likely
	}
	return main, security
}

// securityBeside returns where mirrors usually keep the security archive.
func securityBeside(main string) string {
	if before, after, ok := strings.Cut(main, "/archive/debian/"); ok {
		return before + "/archive/debian-security/" + after
	}
	return main + "-security"
}

// SourcesList renders sources in apt's deb822 format. keyPath says where each one's key is.
func SourcesList(sources []Source, keyPath func(i int) string) []byte {
	var out []byte
	for i, s := range sources {
		out = fmt.Appendf(out, "Types: deb\nURIs: %s\nSuites: %s\nSigned-By: %s\n", s.URL, strings.Join(s.Suites, " "), keyPath(i))
		if len(s.Components) > 0 {
			out = fmt.Appendf(out, "Components: %s\n", strings.Join(s.Components, " "))
		}
		if strings.Contains(s.URL, "/archive/debian") { // a snapshot's Release file expires within days
			out = append(out, "Check-Valid-Until: no\n"...)
		}
		out = append(out, '\n')
	}
	return out
}

// PublicURL returns a URL without its user name, password and final slash.
func PublicURL(raw string) string {
	if u, err := url.Parse(raw); err == nil && u.User != nil {
		u.User = nil
		raw = u.String()
	}
	return strings.TrimRight(raw, "/")
}

// KeyExtension returns the ending by which apt tells an armored key file from a binary one.
func KeyExtension(key []byte) string {
	if strings.Contains(string(key), "-----BEGIN PGP PUBLIC KEY BLOCK-----") {
		return ".asc"
	}
	return ".gpg"
}

// PlaceholderPackage is an empty package that the build makes up. It is in dpkg's database, and in no lock.
const PlaceholderPackage = "nodebake-placeholder"

// DefaultConfig is that of a recipe which sets nothing but its architecture.
func DefaultConfig(arch string) Config {
	return Config{Release: distro.Default().Name, Arch: arch, Components: []string{"main"}, Security: true}
}
