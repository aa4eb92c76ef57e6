package agent

import (
	"errors"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/status"
)

const brokenFragment = "[{path: /etc/containerd/conf.d/50-x.toml, content: '[plugins'}]\n"

func TestBrokenContainerdFragmentIsNamed(t *testing.T) {
	for config, code := range map[string]fault.Code{
		worker + "files: " + brokenFragment:                               fault.BadConfig,
		"#cloud-config\nruncmd: [exit 1]\nwrite_files: " + brokenFragment: fault.Command,
	} {
		m := newHostMachine(t, config)
		m.allow("systemctl start")
		m.commands["/bin/sh"] = func(host.Command) error { return errors.New("exit status 1") }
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

func TestFilesReachContainerdAndSystemd(t *testing.T) {
	m := newMachine(t)
	m.allow("systemctl stop", "systemctl daemon-reload")
	m.configure(worker + "files: [{path: /etc/containerd/conf.d/50-x.toml, content: 'version = 2'}, {path: /etc/systemd/system/kubelet.service.d/x.conf, content: '[Service]'}]\n")
	m.provision()
	for _, want := range []string{"systemctl stop containerd.service", "systemctl daemon-reload"} {
		if !slices.Contains(m.calls, want) {
			t.Errorf("no %q in %q", want, m.calls)
		}
	}
}

func TestContainerdRestartsForItsOwnFilesOnly(t *testing.T) {
	for name, want := range map[string]bool{
		"/etc/containerd/conf.d/50-own.toml":                true,
		"/etc/systemd/system/containerd.service.d/own.conf": true,
		proxyEnvFile:                             true,
		"/opt/backup/etc/containerd/config.toml": false,
		"/opt/backup/etc/systemd/system/containerd.service.bak": false,
	} {
		m := scriptedMachine(t, joinInScript+"write_files: [{path: "+name+"}]\n", joins)
		m.provision()
		stop, start := slices.Index(m.calls, "systemctl stop containerd.service"), slices.Index(m.calls, "systemctl start containerd.service")
		if got := stop >= 0 && start > stop; got != want || !want && slices.Contains(m.calls, "systemctl daemon-reload") {
			t.Errorf("for %s the agent ran %q", name, m.calls)
		}
	}
}

func TestRuncmdMayCompleteContainerdsConfiguration(t *testing.T) {
	m := scriptedMachine(t, joinInScript+"write_files: [{path: /etc/containerd/conf.d/50-own.toml}]\n", joins)
	m.commands["systemctl start"] = func(host.Command) error { return errors.New("exit status 1") }
	m.provision()
	m.wantRan("runcmd")
}
