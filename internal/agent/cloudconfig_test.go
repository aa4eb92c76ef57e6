package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const clusterAPIJoin = `## template: jinja
#cloud-config
write_files:
- {path: /etc/hosts, append: true, content: "192.0.2.1 appended\n"}
- {path: /etc/kubernetes/pki/extra.crt, content: extra}
- path: /run/kubeadm/kubeadm-join-config.yaml
  permissions: '0600'
  content: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: JoinConfiguration
    discovery: {bootstrapToken: {token: $TOKEN}}
    nodeRegistration: {name: 'capi-{{ ds.meta_data.local_ipv4 }}'}
bootcmd: [boot]
runcmd:
- pre
- kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml && echo success > /run/cluster-api/bootstrap-success.complete
- post
`

// kubeadmMachine has a shell whose commands are words, and a kubeadm that refuses to run over its own traces.
type kubeadmMachine struct {
	*machine
	ran []string
	// killAt and failAt name the command, or the part of kubeadm, before which the agent is killed or kubeadm fails.
	killAt, failAt string
	kill           context.CancelFunc
}

const joinInScript = "#cloud-config\nruncmd: [/opt/join.sh]\n"

func newKubeadmMachine(t *testing.T, config string) *kubeadmMachine {
	m := &kubeadmMachine{machine: newMachine(t)}
	m.bake(manifests.Component{Name: "mounter"})
	m.configure(config)
	m.kubelet = func() {}
	m.commands["systemctl start"] = func(host.Command) error { return nil }
	m.commands["kubeadm reset"] = func(host.Command) error {
		m.ran = append(m.ran, "reset")
		return errors.Join(m.files.RemoveAll("/etc/kubernetes"), m.files.RemoveAll(kubeletDir+"/pki"), m.files.RemoveAll(kubeadmFlagsFile))
	}
	m.commands["/bin/sh"] = func(c host.Command) error {
		for _, line := range strings.Split(m.files.Text(c.Argv[1]), "\n")[1:] {
			words := strings.Fields(line)[:1]
			if words[0] == "kubeadm" {
				words = []string{"kubeadm", "kubelet-start", "tls-bootstrap", "success"}
			}
			for _, word := range words {
				if word == m.killAt {
					m.kill()
					return errors.New("signal: killed")
				}
				if word == m.failAt || word == "kubeadm" && m.files.Exists(kubeadmFlagsFile) {
					fmt.Fprintf(c.Stderr, "error: %s with %s\n%s", word, testSecret, strings.Repeat("noise\n", 9))
					break
				}
				m.do(word)
			}
		}
		return nil
	}
	return m
}

func (m *kubeadmMachine) do(word string) {
	switch word {
	case "kubelet-start":
		m.write(kubeadmFlagsFile, "")
		m.write(kubeletConfigFile, "")
	case "tls-bootstrap":
		m.write(kubeletCert, "")
		m.write("/etc/kubernetes/kubelet.conf", "")
	case "success":
		m.write(successFile, "success\n")
	default:
		m.ran = append(m.ran, word)
	}
}

func (m *kubeadmMachine) try(killAt, failAt string) error {
	var ctx context.Context
	ctx, m.kill = context.WithCancel(m.t.Context())
	defer m.kill()
	m.killAt, m.failAt = killAt, failAt
	return runSteps(ctx, m.options(), quick, steps)
}

func (m *kubeadmMachine) wantRan(want string) {
	m.t.Helper()
	if got := strings.Join(m.ran, " "); got != want {
		m.t.Errorf("ran %q, want %q", got, want)
	}
}

// scriptedMachine is a hardened machine with the mounter, on which runcmd has the effect of script.
func scriptedMachine(t *testing.T, config string, script func(*kubeadmMachine) error) *kubeadmMachine {
	m := newKubeadmMachine(t, config)
	m.write(paths.KubeletDropIns+"/50-hardened.conf", "podPidsLimit: 4096\n")
	m.allow("systemctl stop", "systemctl daemon-reload")
	m.commands["/bin/sh"] = func(host.Command) error {
		m.ran = append(m.ran, "runcmd")
		return script(m)
	}
	return m
}

func joins(m *kubeadmMachine) error {
	m.do("kubelet-start")
	m.do("tls-bootstrap")
	return nil
}

func doesNothing(*kubeadmMachine) error { return nil }

func TestClusterAPINode(t *testing.T) {
	m := newKubeadmMachine(t, clusterAPIJoin)
	before, opts := m.snapshot(), m.options()
	opts.Host.Plan = &m.output
	must(t, m.run(opts))
	if diff := changes(before, m.snapshot()); diff != "" {
		t.Errorf("a dry run changed:%s", diff)
	}
	m.provision()
	m.provision()
	m.wantRan("boot pre kubeadm post")
	m.wantNoSecrets(nil)
	const flags = `KUBELET_NODEBAKE_ARGS="--node-ip=%s --experimental-mounter-path=` + paths.Mounter + `"`
	if s := m.status(); s.Node != "capi-10.0.2.15" || s.Role != "worker" || m.files.Text(kubeletEnv) != fmt.Sprintf(flags, "10.0.2.15") {
		t.Errorf("kubelet has %s, and the status is %+v", m.files.Text(kubeletEnv), s)
	}

	m.boot("boot-2")
	m.remove(fwCfg)
	m.nics = func() []host.Interface { return []host.Interface{nic(2, "eth0", "10.0.2.99")} }
	m.provision()
	m.wantRan("boot pre kubeadm post boot")
	if len(m.mounted) == 0 || !slices.Contains(m.calls, "systemctl start kubelet.service") || m.files.Text(kubeletEnv) != fmt.Sprintf(flags, "10.0.2.99") {
		t.Errorf("a later boot did %q, and gave kubelet %s", m.calls, m.files.Text(kubeletEnv))
	}
}

func TestRuncmdAfterAKill(t *testing.T) {
	for _, c := range []struct {
		killAt string
		reboot bool
		ran    string
	}{
		{"boot", false, "boot pre kubeadm post"},
		{"kubeadm", false, "boot pre pre kubeadm post"},
		{"tls-bootstrap", false, "boot pre kubeadm reset pre kubeadm post"},
		{"tls-bootstrap", true, "boot pre kubeadm boot reset pre kubeadm post"},
		{"success", false, "boot pre kubeadm post"},
		{"post", false, "boot pre kubeadm post"},
		// The command may be a reboot, which must not repeat for ever.
		{"post", true, "boot pre kubeadm boot"},
	} {
		t.Run(fmt.Sprint(c.killAt, c.reboot), func(t *testing.T) {
			m := newKubeadmMachine(t, clusterAPIJoin)
			if m.try(c.killAt, "") == nil {
				t.Fatal("the run was not cut short")
			}
			if c.reboot {
				m.boot("boot-2")
			}
			must(t, m.try("", ""))
			m.wantRan(c.ran)
			if hosts := m.files.Text("/etc/hosts"); strings.Count(hosts, "appended") != 1 || !strings.Contains(hosts, "localhost") {
				t.Errorf("/etc/hosts has %q", hosts)
			}
			for _, name := range []string{successFile, "/etc/kubernetes/pki/extra.crt", paths.ProvisionComplete} {
				if !m.files.Exists(name) {
					t.Errorf("%s is missing", name)
				}
			}
		})
	}
}

func TestClusterAPINodeKilledAfterAnyStep(t *testing.T) {
	undisturbed := newKubeadmMachine(t, clusterAPIJoin)
	undisturbed.provision()
	for i, last := range steps {
		if last.modes&provision == 0 || !last.when(dialect.Scope{}) || i < stepsThrough("config") {
			continue
		}
		m := newKubeadmMachine(t, clusterAPIJoin)
		must(t, runSteps(t.Context(), m.options(), quick, steps[:i+1]))
		m.provision()
		m.wantRan("boot pre kubeadm post")
		if diff := changes(undisturbed.snapshot(), m.snapshot()); diff != "" {
			t.Errorf("after %s:%s", last.name, diff)
		}
	}
}

func TestFailedKubeadmIsNamedAndEtcdIsKept(t *testing.T) {
	m := newKubeadmMachine(t, clusterAPIJoin)
	err := m.try("", "tls-bootstrap")
	wantFailureAt(t, err, "cloud-config", int(fault.Command))
	wantIn(t, fmt.Sprint(err), successFile, "error: tls-bootstrap")
	m.wantNoSecrets(err)

	m.write(paths.StaticPodDir+"/etcd.yaml", "")
	wantFailureAt(t, m.try("", ""), "cloud-config", int(fault.Command))
	m.wantRan("boot pre kubeadm post")
	m.remove(paths.StaticPodDir + "/etcd.yaml")
	must(t, m.try("", ""))
	m.wantRan("boot pre kubeadm post reset pre kubeadm post")

	m = newKubeadmMachine(t, clusterAPIJoin)
	m.write("/var/lib/etcd/member/snap/db", "someone's")
	_ = m.try("tls-bootstrap", "")
	wantFailureAt(t, m.try("", ""), "cloud-config", int(fault.Command))
	m.wantRan("boot pre kubeadm")
}

func TestNoResetOfEtcdAfterAReboot(t *testing.T) {
	m := newKubeadmMachine(t, strings.Replace(clusterAPIJoin, "    discovery:", "    controlPlane: {}\n    discovery:", 1))
	_ = m.try("success", "")
	m.write(paths.StaticPodDir+"/etcd.yaml", "")
	m.write("/var/lib/etcd/member/wal", "a voting member's")
	m.boot("boot-2")
	_ = m.try("", "")
	if slices.Contains(m.ran, "reset") {
		t.Errorf("ran %q", m.ran)
	}
}

func TestCloudFileOwner(t *testing.T) {
	m := newMachine(t)
	m.configure("#cloud-config\nwrite_files: [{path: /x, owner: 'me:us', permissions: '0640'}]")
	wantFailureAt(t, m.run(m.options()), "cloud-config", int(fault.Account))
	m.write("/etc/passwd", fmt.Sprintf("me:x:%d:1::/:\n", os.Getuid()))
	m.write("/etc/group", fmt.Sprintf("us:x:%d:\n", os.Getgid()))
	m.provision()
	wantIn(t, m.snapshot()["/x"], "-rw-r-----")
}

func TestCloudConfigUsers(t *testing.T) {
	m := newHostMachine(t, `#cloud-config
ssh_authorized_keys: [key 1]
users:
  - {name: capi, groups: docker, shell: /bin/sh, passwd: $6$hunter, lock_passwd: false, sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [key 2]}
`)
	var fed string
	for _, command := range []string{"groupadd", "chpasswd", "visudo"} {
		m.commands[command] = func(c host.Command) error {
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

func TestCertificateKeyInOutput(t *testing.T) {
	key := strings.Repeat("ab12", 16)
	m := newMachine(t)
	m.allow("systemctl start")
	m.configure("#cloud-config\nruncmd: [x]")
	m.commands["/bin/sh"] = func(c host.Command) error {
		fmt.Fprintf(c.Stdout, "[upload-certs] Using certificate key:\n%s\n", key)
		return fmt.Errorf("exit status 1")
	}
	_ = m.run(m.options())
	if log, status := strings.Contains(m.output.String(), key), strings.Contains(m.files.Text(paths.Status), key); log || status {
		t.Errorf("the key is in the log: %v, in the status: %v", log, status)
	}
}

func TestJoinInAScriptIsNotRepeatedAfterAKill(t *testing.T) {
	for name, config := range map[string]string{
		"plain":       joinInScript,
		"Cluster API": joinInScript + "write_files: [{path: /run/cluster-api/placeholder}]\n",
	} {
		t.Run(name, func(t *testing.T) {
			m := scriptedMachine(t, config, func(m *kubeadmMachine) error {
				m.kill()
				return errors.Join(joins(m), context.Canceled)
			})
			if m.try("", "") == nil {
				t.Fatal("the run was not cut short")
			}
			must(t, m.try("", ""))
			m.wantRan("runcmd")
		})
	}
}

func TestSuccessFileDecidesOnlyWhereItIsWritten(t *testing.T) {
	for _, command := range []string{
		"true # unlike Cluster API, no > " + successFile,
		"echo 'there is no > " + successFile + "'",
		"rm -f " + successFile,
	} {
		m := scriptedMachine(t, fmt.Sprintf("#cloud-config\nruncmd: [%q]\n", command), doesNothing)
		if err := m.try("", ""); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}

	// A baked script made the directory for the file, and its kubeadm failed.
	m := scriptedMachine(t, joinInScript, func(m *kubeadmMachine) error { return m.files.MkdirAll("/run/cluster-api") })
	wantFailureAt(t, m.try("", ""), "cloud-config", int(fault.Command))
}

func TestKubeadmIsNotAmongTheCommandsAfterIt(t *testing.T) {
	m := newKubeadmMachine(t, strings.Replace(clusterAPIJoin, "- pre\n", "- pre -f "+successFile+"\n", 1))
	if m.try("post", "") == nil {
		t.Fatal("the run was not cut short")
	}
	must(t, m.try("", ""))
	m.wantRan("boot pre kubeadm post")
	if rest := m.files.Text(runDir + "/runcmd-rest"); strings.Contains(rest, "kubeadm") {
		t.Errorf("after the kill it ran:\n%s", rest)
	}
}

func TestOtherProgramsDocumentsAreNotKubeadms(t *testing.T) {
	m := scriptedMachine(t, `#cloud-config
write_files:
- path: /etc/other.yaml
  content: |
    # Not to be confused with kubeadm.k8s.io/v1beta4.
    apiVersion: example.com/v1
    kind: ClusterConfiguration
    kubernetesVersion: v1.20.0
`, doesNothing)
	m.provision()
}
