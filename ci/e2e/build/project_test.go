//go:build e2e && linux

// Package build tests the builder as its users run it, short of booting the
// result. It uses the host's Debian mirror, the offline mirror and servers on loopback.
package build

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// stock is the start of a recipe whose base is the stock worker's, which the shared cache soon has.
const stock = "name: node\nbase: {}\nkubernetes: {version: " + harness.Kubernetes + "}\n"

// project is a directory with a recipe.
type project struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T, recipe string) project {
	p := project{t, filepath.Join(t.TempDir(), "my project")}
	p.write("nodebake.yaml", recipe)
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

func (p project) write(name, content string) {
	p.t.Helper()
	must(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	must(p.t, os.WriteFile(p.path(name), []byte(content), 0o644))
}

func (p project) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(p.path(name))
	must(p.t, err)
	return string(data)
}

// shell returns a command that runs a script in the project, under the programs
// in wrap, with nodebake on its PATH and set to use the offline mirror and the shared cache.
func (p project) shell(script string, wrap ...string) *exec.Cmd {
	args := append(slices.Clone(wrap), "bash", "-euc", script)
	cmd := exec.CommandContext(p.t.Context(), args[0], args[1:]...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "PATH="+testenv.Path(p.t, "bin")+":"+os.Getenv("PATH"), "NODEBAKE_MIRROR_ONLY=1",
		"NODEBAKE_MIRROR="+testenv.Path(p.t, ".tools/mirror"), "NODEBAKE_CACHE="+testenv.Path(p.t, ".tools")+"/cache")
	// Where a test allows origins, they are its own. This dead proxy, which apt ignores, keeps it so.
	cmd.Env = append(cmd.Env, "HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=none.invalid")
	return cmd
}

func (p project) try(script string, wrap ...string) testenv.Result {
	p.t.Helper()
	cmd := p.shell(script, wrap...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(p.t, err)
	}
	return testenv.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// sh runs a script that should succeed, and returns its output.
func (p project) sh(script string, wrap ...string) string {
	p.t.Helper()
	r := p.try(script, wrap...)
	if r.ExitCode != 0 {
		p.t.Fatalf("%s: %v", script, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// build runs a script that ends in "nodebake build --json", and returns whether each layer was cached.
func (p project) build(script string, wrap ...string) map[string]bool {
	p.t.Helper()
	var report struct {
		Layers []struct {
			Name   string
			Cached bool
		}
	}
	must(p.t, json.Unmarshal([]byte(p.sh(script, wrap...)), &report))
	cached := map[string]bool{}
	for _, l := range report.Layers {
		cached[l.Name] = l.Cached
	}
	return cached
}

// unshare returns the command that runs another as root in new namespaces.
func unshare(flags ...string) []string {
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-root-user", "--map-auto")
	}
	return append([]string{"unshare"}, flags...)
}

func wantAll(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in:\n%s", part, got)
		}
	}
}
