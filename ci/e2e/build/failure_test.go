//go:build e2e && linux

package build

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

// state lists what a failed build must leave as it was.
const state = `stat -c '%n %i %s %y' out/*; ls -A out "$NODEBAKE_CACHE/v1/tmp"; cat /proc/self/mountinfo`

func TestFailures(t *testing.T) {
	good := newProject(t, stock)
	good.sh("nodebake build")
	lock, before := good.read("nodebake.lock"), good.sh(state)
	reset := func(t *testing.T, recipe string) project {
		p := project{t, good.dir}
		p.write("nodebake.yaml", recipe)
		p.write("nodebake.lock", lock)
		t.Cleanup(func() {
			// The subtest's context has ended by now.
			if after := good.sh(state); after != before {
				t.Errorf("before:\n%s\nafter:\n%s", before, after)
			}
		})
		return p
	}

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "content") }))
	defer server.Close()
	registry := fakeregistry.NewRegistry(t, nil)
	armOnly := registry.Add("arm:1", fakeregistry.Index(fakeregistry.Image("linux/arm64", fakeregistry.Gzip(fakeregistry.File("x", "")))))
	zeros := strings.Repeat("0", 64)
	// Kubernetes' files are pinned and cached by now, so the only origins are this test's.
	const withOrigins = "nodebake build --mirror-only=false"

	for name, test := range map[string]struct {
		recipe, script string
		wrap, want     []string
	}{
		"wrong digest": {
			recipe: stock + fmt.Sprintf(`files: [{path: /x, urls: [%q], sha256: "%s"}]`, server.URL+"/x", zeros), script: withOrigins,
			want: []string{"nodebake.yaml:4:", "files[0]", server.URL + "/x", zeros, "ed7002b439e9ac845f22357d822bac1444730fbdb6016d3ec9432297b9ec9f73"},
		},
		"missing package": {
			recipe: strings.Replace(stock, "{}", "{packages: [jq, no-such-package, socat=0.1]}", 1),
			want:   []string{"nodebake.yaml:2:", "base.packages[1]: no repository has the package no-such-package", "base.packages[2]: package socat has no version 0.1 (it has 1."},
		},
		"missing image": {
			recipe: stock + "images: [" + registry.Host + "/absent:1]", script: withOrigins,
			want: []string{"nodebake.yaml:4:", "images[0]", "/absent:1"},
		},
		"missing platform": {
			recipe: stock + "images: [" + armOnly + "]", script: withOrigins,
			want: []string{"images[0]", "has no linux/amd64 variant (it has linux/arm64)"},
		},
		"missing Kubernetes":    {recipe: strings.Replace(stock, harness.Kubernetes, "1.34.99", 1), want: []string{"nodebake.yaml:3:", "kubelet 1.34.99"}},
		"stale lock":            {recipe: stock + "images: [" + harness.Busybox + "]", script: "nodebake build --locked", want: []string{"images[0]", "the lock does not cover"}},
		"failing script":        {recipe: stock + "run: [{script: 'echo the reason; false | true; echo never'}]", want: []string{"run[0]", "exit status 1", "the reason"}},
		"unknown owner":         {recipe: stock + "files: [{path: /x, content: '', owner: nouser}]", want: []string{"nodebake.yaml:4:", "files[0]", `no user "nouser"`}},
		"file over a directory": {recipe: stock + "files: [{path: /sbin, content: ''}]", want: []string{"nodebake.yaml:4:", "/sbin/NAME"}},
		"baked identity":        {recipe: stock + "files: [{path: /etc/machine-id, content: x}]", want: []string{"nodebake.yaml:4:", "the same on every node"}},
		"another kubelet":       {recipe: stock + "files: [{path: /usr/bin/kubelet, content: x}]", want: []string{"/usr/bin/kubelet must lead to"}},
		"no init":               {recipe: stock + "files: [{path: /usr/lib/systemd/systemd, content: x}]", want: []string{"needs the binary /sbin/init"}},
		"small disk":            {recipe: stock + "disk: {size: 500M}", want: []string{"disk.size", "needs at least"}},
		"another pause": {
			recipe: stock + `files: [{path: /etc/containerd/conf.d/p.toml, content: "plugins.'io.containerd.grpc.v1.cri'.sandbox_image = 'registry.k8s.io/pause:3.9'"}]`,
			want:   []string{"p.toml", "pause:3.9"},
		},
		"full output disk": {
			recipe: stock, wrap: unshare("--mount"), want: []string{"out/node.raw", "the disk is full"},
			script: `mount -t tmpfs -o size=100M tmpfs out; echo previous > out/node.raw
				nodebake build && exit 0; [ "$(ls -A out) $(cat out/node.raw)" = "node.raw previous" ] || exit 9; exit 1`,
		},
		"full cache disk": {
			recipe: stock, wrap: unshare("--mount"), want: []string{"the disk is full"},
			script: `mkdir -p small; mount -t tmpfs -o size=100M tmpfs small
				nodebake build --cache small && exit 0; [ -z "$(ls -A small/v1/tmp)" ] || exit 9; exit 1`,
		},
		"no user namespaces": {
			recipe: stock + "run: [{script: ': needs a sandbox'}]", want: []string{"cannot create a user namespace", "sysctl -w user.max_user_namespaces"},
			// The limit is that of the test's own namespace.
			wrap: []string{"unshare", "--map-root-user"}, script: "echo 0 > /proc/sys/user/max_user_namespaces; nodebake build",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.script == "" {
				test.script = "nodebake build"
			}
			r := reset(t, test.recipe).try(test.script, test.wrap...)
			wantAll(t, r.Stderr, test.want...)
			if r.ExitCode != 1 {
				t.Errorf("want exit status 1, got %v", r)
			}
		})
	}

	const stuck = "run: [{script: 'setsid sleep 1000 & echo stuck; wait'}]"
	for name, test := range map[string]struct{ recipe, at string }{
		"in dpkg":     {strings.Replace(stock, "{}", "{packages: [tree]}", 1), "Setting up"},
		"in a script": {stock + stuck, "stuck"},
	} {
		t.Run("Ctrl-C "+name, func(t *testing.T) {
			stderr, code, processes := signalBuild(reset(t, test.recipe), test.at, syscall.SIGINT)
			wantAll(t, stderr, "interrupted")
			if code != 1 || len(running(processes)) > 0 {
				t.Errorf("exit status %d; still running: %v", code, running(processes))
			}
		})
	}
	t.Run("kill -9", func(t *testing.T) {
		p := reset(t, stock+stuck)
		_, _, processes := signalBuild(p, "stuck", syscall.SIGKILL)
		harness.Eventually(t, "the sandbox to end", func() error {
			if left := running(processes); len(left) > 0 {
				return fmt.Errorf("still running: %v", left)
			}
			return nil
		})
		p.write("nodebake.yaml", stock)
		p.sh("nodebake build -o after && cmp after/node.raw out/node.raw && rm -r after")
	})
}

// signalBuild signals a build's process group, as a terminal does, once its log
// has a line with some text. It returns the rest of the log and the processes that the build had then.
func signalBuild(p project, at string, signal syscall.Signal) (stderr string, code int, processes []string) {
	cmd := p.shell("exec nodebake build --verbose")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StderrPipe()
	must(p.t, err)
	must(p.t, cmd.Start())
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		stderr += lines.Text() + "\n"
		if processes == nil && strings.Contains(lines.Text(), at) {
			processes = descendants(fmt.Sprint(cmd.Process.Pid))
			must(p.t, syscall.Kill(-cmd.Process.Pid, signal))
		}
	}
	_ = cmd.Wait()
	if len(processes) == 0 {
		p.t.Fatalf("the build had no sandbox to interrupt:\n%s", stderr)
	}
	return stderr, cmd.ProcessState.ExitCode(), processes
}

func descendants(pid string) (all []string) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(children)) {
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

// running returns the processes that have not ended. One that waits to be reaped has no command line.
func running(processes []string) []string {
	return slices.DeleteFunc(slices.Clone(processes), func(pid string) bool {
		cmdline, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		return len(cmdline) == 0
	})
}
