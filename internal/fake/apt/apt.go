// Package apt makes packages and signed repositories for tests, with dpkg-deb and gpg.
package apt

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Package describes a package for any architecture.
type Package struct {
	Name, Version string
	// Fields are more lines of its control file.
	Fields string
	// Files maps relative paths to content. DEBIAN/postinst and its like are its scripts.
	Files map[string]string
}

func (p Package) control() string {
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: test\nDescription: test\n", p.Name, p.Version)
	return strings.TrimSpace(control+p.Fields) + "\n"
}

// Build writes the package's file into dir, and returns its path.
func (p Package) Build(t testing.TB, dir string) string {
	t.Helper()
	root := t.TempDir()
	write(t, filepath.Join(root, "DEBIAN/control"), p.control())
	for name, content := range p.Files {
		write(t, filepath.Join(root, name), content)
	}
	run(t, "", "chmod", "-R", "u=rwX,go=rX", root)
	_, version, hasEpoch := strings.Cut(p.Version, ":")
	if !hasEpoch {
		version = p.Version
	}
	file := filepath.Join(dir, p.Name+"_"+version+"_all.deb")
	run(t, "", "env", "SOURCE_DATE_EPOCH=1700000000", "dpkg-deb", "--root-owner-group", "-Zxz", "--build", root, file)
	return file
}

// Repository is a flat repository, whose suite is "/", served on loopback.
type Repository struct {
	URL, Dir string
	// Key is the armored public key that signs it.
	Key []byte

	// home is gpg's directory, which holds the private key.
	home string
}

// NewRepository signs a repository with a new key, and serves it until the test ends.
func NewRepository(t testing.TB, packages ...Package) Repository {
	t.Helper()
	home, err := os.MkdirTemp("", "gpg") //nolint:usetesting // the agent's socket needs a short path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		run(t, "", "gpgconf", "--homedir", home, "--kill", "all")
		_ = os.RemoveAll(home)
	})
	r := Repository{Dir: t.TempDir(), home: home}
	r.gpg(t, "", "--quick-generate-key", "test repository", "ed25519", "sign", "never")
	r.Key = r.gpg(t, "", "--armor", "--export")
	r.Publish(t, packages...)

	server := httptest.NewServer(http.FileServer(http.Dir(r.Dir)))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Private returns the same repository at a URL that wants a user name and password.
func (r Repository) Private(t testing.TB, user, password string) Repository {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if u, p, _ := req.BasicAuth(); u != user || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(r.Dir)).ServeHTTP(w, req)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Publish replaces the index by one of just these packages. The files of earlier ones stay.
func (r Repository) Publish(t testing.TB, packages ...Package) {
	t.Helper()
	var index string
	for _, p := range packages {
		file := p.Build(t, r.Dir)
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		index += fmt.Sprintf("%sFilename: %s\nSize: %d\nSHA256: %x\n\n", p.control(), filepath.Base(file), len(data), sha256.Sum256(data))
	}
	write(t, filepath.Join(r.Dir, "Packages"), index)
	release := fmt.Sprintf("Date: Wed, 01 Jan 2025 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256([]byte(index)), len(index))
	write(t, filepath.Join(r.Dir, "InRelease"), string(r.gpg(t, release, "--clearsign")))
}

func (r Repository) gpg(t testing.TB, stdin string, args ...string) []byte {
	t.Helper()
	return run(t, stdin, "gpg", append([]string{"--homedir", r.home, "--batch", "--passphrase", ""}, args...)...)
}

func write(t testing.TB, path, content string) {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
}

func run(t testing.TB, stdin, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}
