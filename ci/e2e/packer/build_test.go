//go:build e2e

package packer

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestWithoutProvisionersTheDiskIsTheCLIs(t *testing.T) {
	p := newProject(t)
	image := p.withRecipe(harness.Stock(t, "minimal"))
	testenv.Output(t, "openssl", "genpkey", "-algorithm", "ed25519", "-out", p.path("key.pem"))
	p.template("offline = true\nlocked = true\ncyclonedx = true\nprovenance = true\nprovenance_key = \"key.pem\"\nchecksums = true", `post-processor "manifest" {
		custom_data = {
			digest = build.Digest, kubernetes = build.KubernetesVersion, kernel = build.KernelVersion
			image = build.ImagePath, containerd = build.ContainerdVersion
		}
	}`)
	p.write("out/minimal.raw", "earlier")
	p.write("out/notes", "unrelated")
	mentions(t, p.fails("build", "."), "out/minimal.raw exists; pass -force")
	equal(t, "the earlier disk", p.read("out/minimal.raw"), "earlier")

	if out := p.succeeds("build", "-force", "."); strings.Contains(out, "provision:") {
		t.Errorf("a sandbox was started:\n%s", out)
	}
	testenv.Output(t, "cmp", image.Raw, p.path("out/minimal.raw"))
	equal(t, "the output directory", p.files("out"),
		"[SHA256SUMS minimal.cdx.json minimal.manifest.json minimal.provenance.dsse.json minimal.provenance.json minimal.raw minimal.spdx.json notes]")
	built, digest := p.lastBuild(), sha256sum(t, image.Raw)
	equal(t, "the artifact's files", built.Files,
		"[{out/minimal.raw} {out/minimal.manifest.json} {out/minimal.spdx.json} {out/minimal.cdx.json} {out/minimal.provenance.json} "+
			"{out/minimal.provenance.dsse.json} {out/SHA256SUMS}]")
	mentions(t, p.read("out/SHA256SUMS"), digest+"  minimal.raw\n")
	equal(t, "the artifact's ID", built.ArtifactID, digest)
	want := map[string]string{"digest": digest, "kubernetes": harness.Kubernetes, "kernel": image.Manifest.Kernel, "image": "out/minimal.raw"}
	for _, c := range image.Manifest.Components {
		if c.Name == "containerd" {
			want["containerd"] = c.Version
		}
	}
	equal(t, "the build variables", built.Data, want)
}

// marked returns a name for a file that a test's provisioner makes, and a check
// that neither an output nor a sandbox with that file is left.
func marked(p *project) (mark string, nothingLeft func()) {
	mark = "mark-" + filepath.Base(filepath.Dir(p.dir))
	return mark, func() {
		p.t.Helper()
		if _, err := os.Stat(p.path("out")); err == nil {
			p.t.Errorf("the output directory exists, with %v", p.files("out"))
		}
		left, _ := filepath.Glob(filepath.Join(testenv.Path(p.t, ".tools/cache"), "*/tmp/*/*", mark))
		equal(p.t, "sandboxes left", left, "[]")
	}
}

func TestAFailingProvisionerLeavesNothing(t *testing.T) {
	p := newProject(t)
	p.withRecipe(harness.Stock(t, "minimal"))
	mark, nothingLeft := marked(p)
	p.template("", `provisioner "shell" { inline = ["touch /`+mark+`", "echo why >/var/log/setup", "echo it broke >&2", "exit 7"] }
		provisioner "shell" { inline = ["echo too far"] }
		error-cleanup-provisioner "file" {
			direction   = "download"
			source      = "/var/log/setup"
			destination = "setup.log"
		}`)
	out := p.fails("build", ".")
	mentions(t, out, "it broke", "non-zero exit status: 7", "no artifacts were created")
	equal(t, "the next provisioner ran", strings.Contains(out, "too far"), false)
	equal(t, "the downloaded log", p.read("setup.log"), "why\n")
	nothingLeft()
}

func TestACancelledBuildLeavesNothing(t *testing.T) {
	p := newProject(t)
	p.withRecipe(harness.Stock(t, "minimal"))
	mark, nothingLeft := marked(p)
	p.template("", `provisioner "shell" { inline = ["touch /`+mark+`", "sleep 10000 &", "echo waiting", "wait"] }`)
	cmd := p.command("build", ".")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	var out strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(stdout, &out)); lines.Scan(); {
		if strings.HasSuffix(lines.Text(), ": waiting") {
			running, _ := filepath.Glob(filepath.Join(testenv.Path(t, ".tools/cache"), "*/tmp/*/*", mark))
			equal(t, "sandboxes while it runs", len(running), 1)
			must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
		}
	}
	_ = cmd.Wait()
	equal(t, "the exit status", cmd.ProcessState.ExitCode(), 1)
	mentions(t, out.String(), "Cleanly cancelled builds")
	nothingLeft()
}
