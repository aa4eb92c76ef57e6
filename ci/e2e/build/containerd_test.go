//go:build e2e && linux

package build

import (
	"fmt"
	"strings"
	"testing"
)

// "containerd config dump" accepts all of these but the first.
func TestBakedContainerdJudgesItsConfiguration(t *testing.T) {
	const cri = `plugins."io.containerd.grpc.v1.cri".`
	const login = cri + "registry.configs.'r.test'.auth.password = 'hunter2'\n"
	p := newProject(t, stock)
	for name, test := range map[string]struct {
		format, toml string
		want         []string
	}{
		"a wrong type in a file": {
			"files: [{path: /etc/containerd/conf.d/50-x.toml, content: %q}]", cri + "enable_selinux = 'yes'",
			[]string{"/etc/containerd/conf.d/50-x.toml: ", "containerd does not start"},
		},
		"a bad duration in the recipe": {
			"containerd: {config: %q}", login + cri + "stream_idle_timeout = 'soon'",
			[]string{"nodebake.yaml:4:", "containerd.config", `"soon"`},
		},
		"a feature's missing file": {
			"features: {a: {containerd: 'oom_score = 1'}, b: {containerd: %q}}", login + cri + "containerd.runtimes.runc.base_runtime_spec = '/etc/spec.json'",
			[]string{"nodebake.yaml:4:", "features.b.containerd", "/etc/spec.json"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := project{t, p.dir}
			p.write("nodebake.yaml", stock+fmt.Sprintf(test.format, test.toml))
			r := p.try("nodebake build")
			wantAll(t, r.Stderr, test.want...)
			if r.ExitCode != 1 || strings.Contains(r.Stderr, "hunter2") {
				t.Errorf("want exit status 1 and no password, got %v", r)
			}
		})
	}
}

func TestContainerdIsTriedOnceAndWithoutTheMachinesSettings(t *testing.T) {
	p := newProject(t, stock+`containerd:
  config: |
    oom_score = -999
    metrics.address = "192.0.2.1:1338"
    [plugins."io.containerd.grpc.v1.cri"]
    stream_server_address = ""
    registry.mirrors."docker.io".endpoint = ["https://mirror.test"]
    registry.configs."mirror.test".tls.insecure_skip_verify = true
`)
	p.sh("nodebake build")
	// Without a namespace no sandbox can start.
	if r := p.try("echo 0 >/proc/sys/user/max_user_namespaces; nodebake build", "unshare", "--map-root-user"); r.ExitCode != 0 {
		t.Errorf("the rebuild: %v", r)
	}
}
