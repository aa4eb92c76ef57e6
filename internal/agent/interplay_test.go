package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/account"

	"github.com/nodebake/nodebake/internal/agent/host"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

func (m *machine) allow(programs ...string) {
	for _, p := range programs {
		m.programs[p] = func(host.Command) error { return nil }
	}
}

func TestCertificateKeyInOutput(t *testing.T) {
	key := strings.Repeat("ab12", 16)
	m := newMachine(t)
	m.allow("systemctl start")
	m.configure("#cloud-config\nruncmd: [x]")
	m.programs["/bin/sh"] = func(c host.Command) error {
		fmt.Fprintf(c.Stdout, "[upload-certs] Using certificate key:\n%s\n", key)
		return fmt.Errorf("exit status 1")
	}
	_ = m.run(m.options())
	if log, status := strings.Contains(m.output.String(), key), strings.Contains(m.files.Text(paths.Status), key); log || status {
		t.Errorf("the key is in the log: %v, in the status: %v", log, status)
	}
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

func TestOwnProxyFileSurvivesReboot(t *testing.T) {
	m := newMachine(t)
	m.allow("systemctl stop", "systemctl start")
	m.configure("#cloud-config\nwrite_files: [{path: " + proxyEnvFile + ", content: HTTPS_PROXY=http://p}]")
	m.provision()
	m.boot("boot-2")
	m.provision()
	if !m.files.Exists(proxyEnvFile) {
		t.Error("it was removed")
	}
}

func TestKubeEnvBesideUserData(t *testing.T) {
	const kubeUp = "#cloud-config\nwrite_files: [{path: /etc/systemd/system/kube-node-installation.service, permissions: 0644, owner: root}]"
	for _, data := range []string{"#!/bin/sh\n", kubeUp, "#cloud-config\nhostname: a"} {
		m := newMachine(t)
		m.allow("/bin/sh")
		err := m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: data, Attributes: map[string]string{"kube-env": "KUBERNETES_MASTER_NAME: x"}})))
		if said := m.files.Text(paths.Status); !strings.Contains(said, "kube-env") {
			t.Errorf("%q: kube-env is neither read nor named: %v, %s", data, err, m.status().State)
		}
	}
}

func TestIdleKeepsHostname(t *testing.T) {
	m := newMachine(t)
	opts := m.moveTo(fakemetadata.AWS(fakemetadata.Instance{}))
	must(t, m.run(opts))
	m.write("/etc/hostname", "chosen\n")
	m.boot("boot-2")
	must(t, m.run(opts))
	if got := m.files.Text("/etc/hostname"); got != "chosen" {
		t.Errorf("the machine is now %s", got)
	}
}

func TestPlainCloudConfigRemovesNothing(t *testing.T) {
	m := newMachine(t)
	m.configure("#cloud-config\nhostname: a")
	m.provision()
	if m.files.Exists(cleanupPlan) {
		t.Errorf("it removes %s", m.files.Text(cleanupPlan))
	}
}

func TestRoutesAfterClusterAPIJoin(t *testing.T) {
	config := strings.Replace(clusterAPIJoin, "    kind: JoinConfiguration\n", "    kind: JoinConfiguration\n    controlPlane: {localAPIEndpoint: {}}\n", 1)
	m := newKubeadmMachine(t, "")
	must(t, m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: config}))))
	if routes, join := slices.Index(m.calls, "systemctl start --no-block "+routesUnit), slices.Index(m.calls, "/bin/sh "+runDir+"/runcmd"); routes < join {
		t.Errorf("routes at %d, kubeadm at %d", routes, join)
	}
}

func TestAHookThatRebootsIsGivenUp(t *testing.T) {
	const maxHookBoots = 3
	m, runs := newMachine(t), 0
	m.configure(worker + "hooks: {beforeKubelet: [reboot]}\n")
	m.programs["/bin/bash"] = func(host.Command) error {
		runs++
		return fmt.Errorf("signal: terminated")
	}
	var err error
	for boot := range maxHookBoots + 2 {
		m.boot(fmt.Sprint("boot-", boot))
		err = m.run(m.options())
	}
	wantIn(t, err, "has not finished in 3 boots", "reboot: true")
	if runs != maxHookBoots {
		t.Errorf("the hook ran %d times", runs)
	}
}

func TestAPrintedConfigCreatesEachUserOnce(t *testing.T) {
	m := newMachine(t)
	m.remove(fwCfg)
	m.write("/dev/disk/by-label/cidata", "")
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA "
	m.volume = map[string][]byte{
		"user-data": []byte("role: standalone\nusers: [{name: " + account.DefaultUser + ", sshKeys: [" + key + "of-the-config]}]"),
		"meta-data": []byte("public-keys: {first key: [" + key + "of-the-seed]}"),
	}
	var printed strings.Builder
	opts := m.options()
	opts.Target, opts.Output = TargetCloudInit, &printed
	must(t, printCloudConfig(t.Context(), opts, quick))
	wantIn(t, printed.String(), "of-the-config", "of-the-seed")
	if strings.Count(printed.String(), "useradd") != 1 || strings.Contains(printed.String(), "first key") {
		t.Errorf("want one useradd and two keys in:\n%s", &printed)
	}
}
