package agent

import (
	"errors"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/status"
	"github.com/nodebake/nodebake/internal/spec/containerd"
)

const brokenFragment = "[{path: /etc/containerd/conf.d/50-x.toml, content: '[plugins'}]\n"

func TestBrokenContainerdFragmentIsNamed(t *testing.T) {
	for config, code := range map[string]fault.Code{
		worker + "files: " + brokenFragment:                               fault.BadConfig,
		"#cloud-config\nruncmd: [exit 1]\nwrite_files: " + brokenFragment: fault.Command,
	} {
		m := newHostMachine(t, config)
		m.allow("systemctl start")
		m.programs["/bin/sh"] = func(host.Command) error { return errors.New("exit status 1") }
		f, ok := errors.AsType[*status.Failure](m.run(m.options()))
		if !ok || f.ExitCode != int(code) || slices.Contains(m.calls, "systemctl restart kubelet.service") {
			t.Fatalf("got %v after %q, want code %d and no kubelet", f, m.calls, code)
		}
		wantIn(t, f.Cause, "/etc/containerd/conf.d/50-x.toml: line 1")
	}
}

func TestLoginsAreMergedForAUnitThatDoesNotMerge(t *testing.T) {
	m := newHostMachine(t, worker+"registries: [{host: a.test, username: me, password: hunter2}]\n")
	must(t, m.files.RemoveAll(containerd.DefaultsPath))
	m.provision()
	wantIn(t, m.files.Text(containerd.MergedLink), "hunter2", "SystemdCgroup = true")
}
