package agent

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/nodebake/nodebake/internal/agent/source/dialect"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/status"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

func multipartOf(parts ...string) string {
	return "Content-Type: multipart/mixed; boundary=b\n\n--b\n\n" + strings.Join(parts, "\n--b\n\n") + "\n--b--\n"
}

func TestEncodingsGiveTheSameNode(t *testing.T) {
	const config = header + "cluster:\n  server: $SERVER\n  ca: $CA\n  token: $TOKEN\nfiles:\n- path: /etc/x\n  content: |\n    a\n    b\n"
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	plain := newMachine(t)
	plain.configure(config)
	plain.provision()
	for name, encode := range map[string]func(string) string{
		"BOM":          func(s string) string { return "\ufeff" + s },
		"CRLF":         crlf,
		"CRLF in MIME": func(s string) string { return crlf(multipartOf(s)) },
		"UTF-16": func(s string) string {
			var b []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + crlf(s))) {
				b = append(b, byte(unit), byte(unit>>8))
			}
			return string(b)
		},
	} {
		m := newMachine(t)
		m.write(fwCfg, encode(m.cluster.expand(config)))
		m.provision()
		m.configure(config)
		if diff := changes(plain.snapshot(), m.snapshot()); diff != "" {
			t.Errorf("%s:%s", name, diff)
		}
	}
}

func TestUserDataThatIsNotActedOn(t *testing.T) {
	const boothook = "#cloud-boothook\n#!/bin/bash\nFILE=/etc/secret-userdata.txt\n" + testSecret
	for data, want := range map[string]string{
		"#!/bin/sh\necho " + testSecret:                                   "runcmd",
		"#include\nhttps://example.com/" + testSecret:                     "--config URL",
		`{"ignition": {"version": "3.1.0"}}`:                              "spec.format",
		multipartOf("#include\nfile:///etc/x", boothook, "#cloud-config"): "insecureSkipSecretsManager",
		multipartOf(header, header):                                       "merge them",
		"runcmd: [" + testSecret + "]":                                    "must be #cloud-config",
		"## template: jinja\n#cloud-config\na: {{ ds.meta_data.tags }}":   "ds.meta_data.tags",
	} {
		m := newMachine(t)
		m.configure(data)
		err := m.run(m.options())
		wantFailureAt(t, err, "config", int(fault.BadConfig))
		wantIn(t, m.files.Text(paths.Status), want)
		m.wantNoSecrets(err)
	}
	for data, want := range map[string]string{
		multipartOf("#!/bin/sh\n", worker): "part 1 of the user data",
		"#cloud-config\npackages: [jq]":    "not acted on: packages",
	} {
		m := newMachine(t)
		m.configure(data)
		m.provision()
		wantIn(t, m.status().Message, want, "base.packages")
	}
}

func TestCloudConfigIsLeftToCloudInit(t *testing.T) {
	m := newMachine(t)
	m.write(manifests.ManifestPath, strings.Replace(m.files.Text(manifests.ManifestPath), `"packages": null`, `"packages": [{"name": "cloud-init"}]`, 1))
	const cloud = "#cloud-config\nwrite_files: [{path: /x}]"
	m.configure(multipartOf(cloud, "#!/bin/sh"))
	m.provision()
	wantIn(t, m.status().Message, "left to cloud-init")
	m.configure(multipartOf(cloud, worker))
	m.provision()
	if s := m.status(); s.State != status.Succeeded || s.Message != "" || m.files.Exists("/x") {
		t.Errorf("beside a node config: %+v", s)
	}
}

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

func newKubeadmMachine(t *testing.T, config string) *kubeadmMachine {
	m := &kubeadmMachine{machine: newMachine(t)}
	m.bake(manifests.Component{Name: "mounter"})
	m.configure(config)
	m.kubelet = func() {}
	m.programs["systemctl start"] = func(host.Command) error { return nil }
	m.programs["kubeadm reset"] = func(host.Command) error {
		m.ran = append(m.ran, "reset")
		return errors.Join(m.files.RemoveAll("/etc/kubernetes"), m.files.RemoveAll(kubeletDir+"/pki"), m.files.RemoveAll(kubeadmFlagsFile))
	}
	m.programs["/bin/sh"] = func(c host.Command) error {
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

func TestCloudFileOwner(t *testing.T) {
	m := newMachine(t)
	m.configure("#cloud-config\nwrite_files: [{path: /x, owner: 'me:us', permissions: '0640'}]")
	wantFailureAt(t, m.run(m.options()), "cloud-config", int(fault.Account))
	m.write("/etc/passwd", fmt.Sprintf("me:x:%d:1::/:\n", os.Getuid()))
	m.write("/etc/group", fmt.Sprintf("us:x:%d:\n", os.Getgid()))
	m.provision()
	wantIn(t, m.snapshot()["/x"], "-rw-r-----")
}

func TestKubeEnvNode(t *testing.T) {
	m := newMachine(t)
	key := base64.StdEncoding.EncodeToString([]byte("-----BEGIN " + testSecret))
	opts := m.moveTo(fakemetadata.GCE(fakemetadata.Instance{Attributes: map[string]string{
		"kube-env": m.cluster.expand("KUBERNETES_MASTER_NAME: " + strings.TrimPrefix(m.cluster.api.URL, "https://") +
			"\nCA_CERT: $CA\nKUBELET_CERT: $CA\nKUBELET_KEY: " + key + "\nKUBELET_ARGS: --v=2 --hostname-override=n1\nENABLE_X: 'true'"),
		"kubelet-config": "maxPods: 7",
	}}))
	m.kubelet = func() {}
	wantFailureAt(t, m.run(opts), "cloud-config", int(fault.NotRegistered))
	m.kubelet = func() {
		must(t, m.files.WriteFile(kubeletCert, m.cluster.issue("n1"), 0o600))
		m.cluster.register("n1", m.files.BootID())
	}
	must(t, m.run(opts))
	env := m.files.Text(kubeletEnv)
	wantIn(t, env, "--hostname-override=n1", "--v=2", "--bootstrap-kubeconfig=/var/lib/kubelet/bootstrap-kubeconfig")
	wantIn(t, m.files.Text(kubeletConfigFile), `"maxPods": 7`, "/etc/srv/kubernetes/pki/ca-certificates.crt")
	wantIn(t, m.files.Text("/var/lib/kubelet/bootstrap-kubeconfig"), m.cluster.api.URL, "/etc/srv/kubernetes/pki/kubelet.key")
	wantIn(t, m.status().Message, "ENABLE_X")
	m.wantNoSecrets(nil)

	m.boot("boot-2")
	must(t, m.run(opts))
	if again := m.files.Text(kubeletEnv); again != env || !slices.Contains(m.calls, "systemctl start kubelet.service") {
		t.Errorf("a later boot did %q, and gave kubelet %s", m.calls, again)
	}
}

// runPrinted carries out the commands of a printed cloud-config.
func (m *machine) runPrinted(c host.Command) error {
	for _, line := range strings.Split(m.files.Text(c.Argv[1]), "\n")[2:] {
		var argv []string
		for _, word := range regexp.MustCompile(`'([^']*)'`).FindAllStringSubmatch(line, -1) {
			argv = append(argv, word[1])
		}
		last, err := argv[len(argv)-1], error(nil)
		switch argv[0] {
		case "ln":
			_ = os.Remove(filepath.Join(m.files.Root, last))
			err = os.Symlink(argv[3], filepath.Join(m.files.Root, last))
		case "mkdir":
			err = m.files.MkdirAll(last)
		case "rm":
			err = m.files.RemoveAll(last)
		case "install":
			mode, _ := strconv.ParseUint(argv[3], 8, 32)
			var data []byte
			if data, err = m.files.ReadFile(argv[5]); err == nil {
				err = m.files.WriteFile(last, data, fs.FileMode(mode))
			}
		case "mountpoint":
			m.mounted[last] = true
		case "hostname":
			err = m.SetHostname(last)
		default:
			_, err = m.Run(m.t.Context(), argv...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestTargetCloudInitGivesTheSameFiles(t *testing.T) {
	direct, m := newWorker(t), newWorker(t)
	direct.provision()
	var printed bytes.Buffer
	before, opts := m.snapshot(), m.options()
	opts.Target, opts.Output = TargetCloudInit, &printed
	must(t, printCloudConfig(t.Context(), opts, quick))
	if diff := changes(before, m.snapshot()); diff != "" || len(m.calls) > 0 {
		t.Fatalf("printing did %q and changed:%s", m.calls, diff)
	}
	m.wantNoSecrets(nil)

	m.write(fwCfg, printed.String())
	m.programs["/bin/sh"] = m.runPrinted
	m.allow("systemctl start")
	m.provision()
	want, got := direct.snapshot(), m.snapshot()
	for _, name := range []string{fwCfg, runcmdStateFile, runDir + "/runcmd", dropin.AfterAgent().Path} {
		delete(want, name)
		delete(got, name)
	}
	if diff := changes(want, got); diff != "" || !maps.Equal(m.mounted, direct.mounted) {
		t.Errorf("the mounts are %v, and the files differ:%s\n%s", m.mounted, diff, &printed)
	}
	m.boot("boot-2")
	m.provision()
	if env := m.files.Text(kubeletEnv); env != direct.files.Text(kubeletEnv) {
		t.Errorf("a later boot gave kubelet %s", env)
	}
}

func TestTargetCloudInitRefusesWhatItCannotPrint(t *testing.T) {
	for _, config := range []string{"#cloud-config", header + "role: control-plane-init\ncontrolPlane: {endpoint: \"192.0.2.1:6443\"}"} {
		m := newMachine(t)
		m.configure(config)
		wantFailureAt(t, printCloudConfig(t.Context(), m.options(), quick), "config", int(fault.Usage))
	}
}
