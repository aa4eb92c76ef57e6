package agent

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/hooks"

	"github.com/pelletier/go-toml/v2"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/logs"
	"github.com/nodebake/nodebake/internal/agent/status"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	testSSHKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	// Every secret in hostConfig holds "hunter".
	hostConfig = worker + `node: {name: n1}
users: [{name: ops, sudo: true, sshKeys: [` + testSSHKey + `]}]
trustedCAs: [$CA, $CA]
proxy: {https: "http://me:hunter%2F$1@proxy.test:3128", noProxy: [.corp.test]}
registries:
  - {host: docker.io, mirrors: ["https://z.test:5000", "http://plain.test", "https://a.test/v2/hub"], ca: $CA, username: me, password: "hunter'2\""}
  - {host: "z.test:5000", ca: $CA, username: you, password: hunter3}
files: [{path: /etc/x, content: hunter4}]
kubelet: {config: {staticPodURLHeader: {X-Mine: [hunter5]}}}
hooks: {beforeKubelet: [echo hunter6 >/dev/null], afterKubelet: ["#!/bin/sh -u\necho $HTTPS_PROXY hunter3"]}
`
)

// newHostMachine has the baked settings for containerd, and runs hooks for real.
func newHostMachine(t *testing.T, config string) *machine {
	m := newMachine(t)
	baked, err := os.ReadFile("../../layers/containerd.toml")
	must(t, err)
	m.write(containerd.DefaultsPath, string(baked))
	m.write(containerd.ConfigPath, string(baked))
	m.write(caBundle, "others")
	m.configure(config)
	m.programs["systemctl stop"] = func(host.Command) error { return nil }
	m.allow("containerd")
	m.programs["systemctl --no-block"] = m.programs["systemctl stop"]
	m.programs["useradd"] = func(c host.Command) error {
		name := c.Argv[len(c.Argv)-1]
		m.write("/etc/passwd", fmt.Sprintf("%s\n%s:x:%d:%d::/home/%[2]s:/bin/bash\n", m.files.Text("/etc/passwd"), name, os.Getuid(), os.Getgid()))
		return nil
	}
	m.programs["/bin/bash"] = func(c host.Command) error {
		cmd := exec.CommandContext(t.Context(), c.Argv[0], c.Argv[1], m.files.Root+c.Argv[2])
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = m.files.Root, c.Env, c.Stdout, c.Stderr
		return cmd.Run()
	}
	m.programs["/bin/sh"] = m.programs["/bin/bash"]
	return m
}

func (m *machine) countCalls(prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(m.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) }))
}

func TestHostSettings(t *testing.T) {
	m := newHostMachine(t, hostConfig)
	m.write(containerd.HostsDir+"/docker.io/hosts.toml", "[host.'https://own.test']\n")
	m.provision()

	wantIn(t, m.files.Text("/home/ops/.ssh/authorized_keys"), testSSHKey)
	wantIn(t, m.files.Text("/etc/sudoers.d/nodebake-config-ops"), "NOPASSWD")
	if bundle := m.files.Text(caBundle); bundle != "others\n"+m.files.Text(localCAs+"/nodebake-0.crt") {
		t.Errorf("the bundle is:\n%s", bundle)
	}
	wantIn(t, m.files.Text(proxyEnvFile), `https_proxy="http://me:hunter%2F\$1@proxy.test:3128"`, "169.254.169.254,", ",.cluster.local,n1,10.0.2.15,.corp.test\"")
	hosts := strings.ReplaceAll(m.files.Text(containerd.HostsDir+"/docker.io/hosts.toml"), " # nodebake: the node config's registries", "")
	if got, want := hosts, `ca = ['/etc/containerd/certs.d/docker.io/nodebake-ca.crt']
[host."https://z.test:5000"]
capabilities = ['pull', 'resolve']
ca = ['/etc/containerd/certs.d/docker.io/nodebake-ca.crt', '/etc/containerd/certs.d/z.test:5000/nodebake-ca.crt']
[host."http://plain.test"]
capabilities = ['pull', 'resolve']
[host."https://a.test/v2/hub"]
capabilities = ['pull', 'resolve']
override_path = true
ca = ['/etc/containerd/certs.d/docker.io/nodebake-ca.crt']
[host.'https://own.test']`; got != want {
		t.Errorf("hosts.toml is:\n%s", got)
	}
	var logins object
	must(t, toml.Unmarshal([]byte(m.files.Text(containerd.LoginsPath)), &logins))
	wantIn(t, fmt.Sprint(logins),
		`configs:map[registry-1.docker.io:map[auth:map[password:hunter'2" username:me]] z.test:5000:map[auth:map[password:hunter3 username:you]]]`)

	var facts hooks.NodeInfo
	must(t, json.Unmarshal([]byte(m.files.Text(hookFactsFile)), &facts))
	if facts.Node != "n1" || fmt.Sprint(facts.Addresses) != "[10.0.2.15]" || facts.Role != "worker" || facts.Kubernetes != "1.34.3" {
		t.Errorf("the facts are %+v", facts)
	}
	before, kubelet := slices.Index(m.calls, "/bin/bash -e "+hookDir+"/beforeKubelet-0"), slices.Index(m.calls, "systemctl restart kubelet.service")
	if before < 0 || kubelet < before || slices.Index(m.calls, "/bin/sh -u "+hookDir+"/afterKubelet-0") < kubelet {
		t.Errorf("the order is %q", m.calls)
	}
	wantIn(t, m.output.String(), "http://[redacted]@proxy.test:3128 [redacted]")
	seen := m.output.String() + strings.Join(m.calls, "\n") + m.files.Text(paths.Status)
	for name, file := range m.snapshot() {
		if name != fwCfg && !strings.HasPrefix(file, "-rw-------") {
			seen += "\n" + name + " " + file
		}
	}
	for line := range strings.Lines(seen) {
		if strings.Contains(line, "hunter") {
			t.Errorf("a secret shows in %s", line)
		}
	}

	m.boot("boot-2")
	m.provision()
	if m.countCalls("systemctl stop") > 0 {
		t.Errorf("containerd is stopped on a later boot: %q", m.calls)
	}
	m.boot("boot-3")
	m.nics = func() []host.Interface { return []host.Interface{nic(2, "eth0", "10.0.2.99")} }
	m.provision()
	wantIn(t, m.files.Text(proxyEnvFile), ",n1,10.0.2.99,")
}

func TestHostSettingsInADryRunAndAFolder(t *testing.T) {
	m := newHostMachine(t, hostConfig+"reboot: true\n")
	before, opts := m.snapshot(), m.options()
	opts.Host.Plan = &m.output
	must(t, m.run(opts))
	if diff := changes(before, m.snapshot()); diff != "" || len(m.calls) > 0 || strings.Contains(m.output.String(), "hunter") {
		t.Errorf("a dry run did %q, changed:%s\nand printed:\n%s", m.calls, diff, &m.output)
	}
	wantIn(t, m.output.String(), "run useradd", "write /home/ops/.ssh/authorized_keys", "beforeKubelet-0", "reboot")

	opts.Host = m.files
	must(t, m.run(opts))
	wantIn(t, m.output.String(), "is not created in a directory", "hooks are not run")
	if m.files.Exists(hookDir) || !m.files.Exists(proxyEnvFile) {
		t.Errorf("a run on a folder changed:%s", changes(before, m.snapshot()))
	}
}

func TestHostSettingsSurviveAKill(t *testing.T) {
	undisturbed := newHostMachine(t, hostConfig+"reboot: true\n")
	undisturbed.provision()
	m := newHostMachine(t, hostConfig+"reboot: true\n")
	for i := range steps {
		wantIn(t, fmt.Sprint(runSteps(t.Context(), m.options(), quick, killedAfter(i))), "killed")
	}
	m.provision()
	// Each machine has a cluster of its own, and so another CA.
	files := m.snapshot()
	for name, want := range undisturbed.snapshot() {
		if got := files[name]; got != want && !strings.Contains(got, "-----BEGIN") {
			t.Errorf("%s is\n%s\nwant\n%s", name, got, want)
		}
	}
	for _, once := range []string{"useradd", "/bin/bash", "/bin/sh", "systemctl --no-block reboot"} {
		if n := m.countCalls(once); n != 1 {
			t.Errorf("%s ran %d times", once, n)
		}
	}
	// Killed between asking for the reboot and getting it, the agent asks again; after it, never.
	m.provision()
	if m.countCalls("systemctl --no-block reboot") != 2 {
		t.Error("the reboot was forgotten before it happened")
	}
	m.boot("boot-2")
	m.provision()
	m.provision()
	if m.countCalls("systemctl --no-block reboot") != 0 {
		t.Error("the machine reboots again")
	}
}

func TestFailingHook(t *testing.T) {
	m := newHostMachine(t, worker+`hooks:
  beforeKubelet:
    - echo ran >>first
    - |
      for i in 1 2 3 4 5 6 7 8; do echo line $i; done
      printf '%020000d\n'
      printf -- '-----BEGIN PRIVATE KEY-----\nhunter\n-----END PRIVATE KEY-----\n'
      printf 'no such %s' $TOKEN >&2
      test -f mended
      echo goes on
`)
	wantIn(t, LoginMessage(m.files), "has not started")
	var failure *status.Failure
	if err := m.run(m.options()); !errors.As(err, &failure) || failure.ExitCode != int(fault.Hook) || m.files.Exists(kubeletEnv) {
		t.Fatalf("got %v", err)
	}
	wantIn(t, failure.Cause, "hooks.beforeKubelet[1]: exit status 1; its last output:\n  line 7\n  line 8\n  (a line that is too long to show)\n  [redacted]\n  no such abcdef.[redacted]")
	wantIn(t, LoginMessage(m.files), "BROKEN", "hooks.beforeKubelet[1]", "nodebake-agent status")
	var table strings.Builder
	s := m.status()
	for i := range s.Steps {
		s.Steps[i].Seconds = 0
	}
	must(t, s.WriteTable(&table, false))
	wantIn(t, table.String(), "before-kubelet  failed", fmt.Sprintf("(%d quick)", len(s.Steps)-1))
	must(t, s.WriteTable(&table, true))
	wantIn(t, table.String(), "kubelet-config")
	if strings.Contains(m.output.String(), "hunter") {
		t.Errorf("a key is in the log:\n%s", &m.output)
	}

	m.write("/mended", "")
	m.kubelet = func() {
		wantIn(t, LoginMessage(m.files), "under way")
		m.joinAsKubeletDoes()
	}
	m.provision()
	if got := m.files.Text("/first") + LoginMessage(m.files); got != "ran" {
		t.Errorf("the first hook and the login message give %q", got)
	}
}

func TestPlatformKeysWorkWithBrokenUserData(t *testing.T) {
	m := newHostMachine(t, "{broken")
	all := slices.Clone(steps)
	all[stepsThrough("facts")-1].run = func(r *run, _ context.Context) error {
		r.metadata.SSHKeys = map[string][]string{"": {"key 1"}, "../bad": {"key 2"}, "zoe": {"key 3"}}
		return nil
	}
	wantIn(t, fmt.Sprint(runSteps(t.Context(), m.options(), quick, all)), "step config failed")
	wantIn(t, m.files.Text("/home/nodebake/.ssh/authorized_keys")+m.files.Text("/home/zoe/.ssh/authorized_keys"), "key 1key 3")
	wantIn(t, m.files.Text("/etc/sudoers.d/nodebake-platform-nodebake"), "NOPASSWD")
	wantIn(t, m.output.String(), "are not installed")
}

func TestCloudConfigUsers(t *testing.T) {
	m := newHostMachine(t, `#cloud-config
ssh_authorized_keys: [key 1]
users:
  - {name: capi, groups: docker, shell: /bin/sh, passwd: $6$hunter, lock_passwd: false, sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [key 2]}
`)
	var fed string
	for _, program := range []string{"groupadd", "chpasswd", "visudo"} {
		m.programs[program] = func(c host.Command) error {
			fed += string(c.Stdin)
			return nil
		}
	}
	must(t, runSteps(t.Context(), m.options(), quick, steps[:stepsThrough("users")]))
	wantIn(t, strings.Join(m.calls, "\n"), "groupadd --force docker", "--shell=/bin/sh --groups=docker --user-group capi")
	wantIn(t, fed, "capi:$6$hunter\n\"capi\" ALL=(ALL) NOPASSWD:ALL\n")
	wantIn(t, m.files.Text("/home/nodebake/.ssh/authorized_keys")+m.files.Text("/home/capi/.ssh/authorized_keys"), "key 1key 2")
	wantIn(t, fmt.Sprint(m.files.Names("/etc/sudoers.d")), "[nodebake-config-capi nodebake-default-nodebake]")
}

func TestAuditdOnlyWhereInstalled(t *testing.T) {
	for _, masked := range []bool{false, true} {
		m := newHostMachine(t, worker)
		m.write("/usr/sbin/auditd", "")
		m.programs["systemctl start"], m.programs["augenrules"] = m.programs["systemctl stop"], m.programs["systemctl stop"]
		if masked {
			must(t, m.files.Symlink("/dev/null", "/etc/systemd/system/auditd.service"))
		}
		m.provision()
		if m.files.Exists(auditRulesFile) == masked || slices.Contains(m.calls, "systemctl start auditd.service") == masked {
			t.Errorf("masked is %t, and the agent did %q", masked, m.calls)
		}
	}
}

// journalOf answers every command with the same text.
type journalOf struct {
	host.System
	text string
}

func (j journalOf) Run(context.Context, ...string) (string, error) { return j.text, nil }

func TestLogsHoldNoSecret(t *testing.T) {
	// bWU6aHVudGVyLyQx is the proxy's login as a header has it.
	const leaks = "a line\nhunter/$1 hunter%2F$1 bWU6aHVudGVyLyQx hunter'2\" hunter3 " + testSecret
	for name, c := range map[string]struct{ config, journal, want string }{
		"provisioned": {hostConfig, leaks, "node-config.json"},
		"failed":      {strings.Replace(hostConfig, ">/dev/null", ">/dev/null; false", 1), leaks, "certs.d/docker.io/hosts.toml"},
		"broken":      {hostConfig + "hunter7: [", "a line", "not valid"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newHostMachine(t, c.config)
			if err := m.run(m.options()); (err == nil) != (name == "provisioned") {
				t.Fatal(err)
			}
			m.write(containerd.DropInDir+"/damaged.toml", "hunter8")
			data, err := logs.Pack(t.Context(), &host.Host{Root: m.files.Root, System: journalOf{text: m.output.String() + c.journal}}, "d")
			must(t, err)
			unzipped, err := gzip.NewReader(bytes.NewReader(data))
			must(t, err)
			var all strings.Builder
			for r := tar.NewReader(unzipped); ; {
				header, err := r.Next()
				if err == io.EOF {
					break
				}
				must(t, err)
				text, _ := io.ReadAll(r)
				fmt.Fprintf(&all, "== %s\n%s\n", header.Name, text)
			}
			wantIn(t, all.String(), c.want, "d/files"+paths.Status, "d/files"+manifests.ManifestPath, "d/journal/kubelet.txt", "a line", "damaged.toml: it cannot be parsed")
			for line := range strings.Lines(all.String()) {
				if strings.Contains(line, "hunter") || strings.Contains(line, "bWU6") || strings.Contains(line, testSecret) {
					t.Errorf("a secret is in: %s", line)
				}
			}
		})
	}
}
