//go:build e2e

// Package packer tests the plugin under the real Packer.
package packer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) {
	// Isolate gives an ordinary user one id, and these tests start sandboxes, which need many.
	if os.Geteuid() != 0 {
		args := append([]string{"env", "unshare", "--map-auto", "--map-root-user", "--"}, os.Args...)
		err := syscall.Exec("/usr/bin/env", args, os.Environ())
		fmt.Fprintln(os.Stderr, "become root of a user namespace:", err)
		os.Exit(1)
	}
	harness.Isolate(m)
}

// project is a directory with a template, and a Packer that has only this plugin.
type project struct {
	t   *testing.T
	dir string
	env []string
}

func newProject(t *testing.T) *project {
	t.Helper()
	testenv.ForbidMetadata(t)
	// The plugins' sockets go here, so its path must be short.
	home, err := os.MkdirTemp("", "") //nolint:usetesting // see above
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	p := &project{t: t, dir: t.TempDir(), env: []string{
		"CHECKPOINT_DISABLE=1", "PACKER_NO_COLOR=1", "HOME=" + home, "TMPDIR=" + home,
		"PACKER_CONFIG_DIR=" + home, "PACKER_PLUGIN_PATH=" + home + "/plugins",
		"PATH=" + testenv.Path(t, "bin") + ":" + os.Getenv("PATH"), "NODEBAKE_AGENT=",
		"NODEBAKE_CACHE=" + testenv.Path(t, ".tools/cache"), "NODEBAKE_MIRROR=" + testenv.Path(t, ".tools/mirror"), "NODEBAKE_MIRROR_ONLY=1",
	}}
	p.succeeds("plugins", "install", "--path", testenv.Path(t, "bin/packer-plugin-nodebake"), "github.com/nodebake/nodebake")
	return p
}

// withRecipe has the CLI build a recipe, and gives the project that recipe and its lock.
// The cache then holds all that a build needs, which matters where there is no network.
func (p *project) withRecipe(recipe string) harness.Image {
	p.t.Helper()
	image := harness.Build(p.t, recipe)
	lock, err := os.ReadFile(filepath.Join(image.Raw, "../../nodebake.lock"))
	must(p.t, err)
	p.write("nodebake.yaml", recipe)
	p.write("nodebake.lock", string(lock))
	return image
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) {
	p.t.Helper()
	must(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	must(p.t, os.WriteFile(p.path(name), []byte(content), 0o644))
}

func (p *project) read(name string) string {
	p.t.Helper()
	content, err := os.ReadFile(p.path(name))
	must(p.t, err)
	return string(content)
}

// template writes a build of nodebake.yaml into "out", with more settings and with steps.
func (p *project) template(settings, steps string) {
	p.t.Helper()
	p.write("main.pkr.hcl", `source "nodebake" "test" {
  recipe           = "nodebake.yaml"
  output_directory = "out"
  `+settings+`
}
build {
  sources = ["source.nodebake.test"]
  `+steps+`
}
`)
}

// files lists the files under a directory of the project.
func (p *project) files(dir string) (names []string) {
	p.t.Helper()
	must(p.t, fs.WalkDir(os.DirFS(p.path(dir)), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), testenv.Path(p.t, ".tools/packer-[0-9]*/bin/packer"), args...)
	cmd.Dir, cmd.Env = p.dir, slices.Concat(os.Environ(), p.env)
	// Packer's first process passes no interrupt on: like a terminal, a test signals the group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (p *project) succeeds(args ...string) string {
	p.t.Helper()
	out, err := p.command(args...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("packer %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func (p *project) fails(args ...string) string {
	p.t.Helper()
	out, err := p.command(args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		p.t.Fatalf("packer %v should exit with 1: %v\n%s", args, err, out)
	}
	return string(out)
}

// manifestEntry is what Packer's manifest post-processor records of a build.
type manifestEntry struct {
	ArtifactID string                  `json:"artifact_id"`
	Files      []struct{ Name string } `json:"files"`
	Data       map[string]string       `json:"custom_data"`
}

func (p *project) lastBuild() manifestEntry {
	p.t.Helper()
	var manifest struct{ Builds []manifestEntry }
	must(p.t, json.Unmarshal([]byte(p.read("packer-manifest.json")), &manifest))
	return manifest.Builds[len(manifest.Builds)-1]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func sha256sum(t *testing.T, file string) string {
	t.Helper()
	return testenv.Output(t, "openssl", "sha256", "-r", file)[:64]
}
