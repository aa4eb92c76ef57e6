package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/cleanup"
	"github.com/nodebake/nodebake/internal/retry"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// These tests give the agent text that looks like something it is not, or that hides what it does.

// scriptedMachine is a hardened machine with the mounter, on which runcmd has the effect of script.
func scriptedMachine(t *testing.T, config string, script func(*kubeadmMachine) error) *kubeadmMachine {
	m := newKubeadmMachine(t, config)
	m.write(paths.KubeletDropIns+"/50-hardened.conf", "podPidsLimit: 4096\n")
	m.allow("systemctl stop", "systemctl daemon-reload")
	m.programs["/bin/sh"] = func(host.Command) error {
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

const joinInScript = "#cloud-config\nruncmd: [/opt/join.sh]\n"

func TestImageFlagsWhateverTheCloudConfigSays(t *testing.T) {
	const note = "write_files: [{path: /opt/note, content: 'multus --multus-kubeconfig-dir=/x # no node-ip, cloud-provider or experimental-mounter-path'}]\n"
	for name, config := range map[string]string{
		"flags' names in a file": "#cloud-config\nruncmd: [kubeadm join]\n" + note,
		"kubeadm in a script":    joinInScript,
		"kubeadm left to a unit": "#cloud-config\nhostname: a\n",
	} {
		t.Run(name, func(t *testing.T) {
			m := scriptedMachine(t, config, joins)
			flags := []string{"--config-dir=" + paths.KubeletDropIns, "--node-ip=10.0.2.15", "--experimental-mounter-path=" + paths.Mounter}
			m.provision()
			wantIn(t, m.files.Text(kubeletEnv), flags...)

			must(t, joins(m))
			m.boot("boot-2")
			m.provision()
			wantIn(t, m.files.Text(kubeletEnv), flags...)
			wantIn(t, strings.Join(m.calls, "\n"), "systemctl start kubelet.service")
		})
	}
}

func TestCloudConfigAddsTheFirstDropIn(t *testing.T) {
	m := scriptedMachine(t, "#cloud-config\nruncmd: [kubeadm join]\nwrite_files: [{path: "+paths.KubeletDropIns+"/own.conf}]", joins)
	m.remove(paths.KubeletDropIns)
	m.provision()
	wantIn(t, m.files.Text(kubeletEnv), "--config-dir=")
}

func TestCleanupFollowsTheMachine(t *testing.T) {
	m := scriptedMachine(t, "#cloud-config\nruncmd: [kubeadm version]\n", doesNothing)
	m.provision()
	if m.files.Exists(cleanupPlan) {
		t.Fatalf("a machine that is no node removes %s", m.files.Text(cleanupPlan))
	}

	// Someone picks another version and joins by hand.
	must(t, m.files.Symlink(paths.KubernetesDir+"/1.33.4", paths.KubernetesLink))
	must(t, joins(m))
	m.boot("boot-2")
	m.provision()
	must(t, cleanup.Run(t.Context(), m.options().Host))
	if left := m.files.Names(paths.KubernetesDir); !slices.Equal(left, []string{"1.33.4"}) {
		t.Errorf("the versions left are %q, want the one in use", left)
	}
}

func TestJoinInAScriptStartsTheCleanup(t *testing.T) {
	m := scriptedMachine(t, joinInScript, joins)
	m.provision()
	wantIn(t, m.files.Text(cleanupPlan), "1.33.4")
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
	m.programs["systemctl start"] = func(host.Command) error { return errors.New("exit status 1") }
	m.provision()
	m.wantRan("runcmd")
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

func TestJoiningMemberRegistersWithItsTaint(t *testing.T) {
	for kubeadmConfig, want := range map[string]bool{
		"": true,
		"# keep the default taints\nkind: JoinConfiguration":                  true,
		"kind: JoinConfiguration\npatches: {directory: /etc/no-taints}":       true,
		"kind: JoinConfiguration\nnodeRegistration: {taints: null}":           true,
		"kind: JoinConfiguration\nnodeRegistration: {taints: []}":             false,
		"kind: JoinConfiguration\nnodeRegistration: {taints: [{key: other}]}": false,
	} {
		m := newMember(t)
		m.configure(worker + fmt.Sprintf("role: %s\ncontrolPlane: {kubeadmConfig: %q}\n", manifests.RoleControlPlaneJoin, kubeadmConfig))
		opts := m.options()
		opts.Host.System = nil
		must(t, m.run(opts))
		if got := strings.Contains(m.files.Text(kubeletConfigFile), "node-role.kubernetes.io/control-plane"); got != want {
			t.Errorf("%q: the Node has the taint: %v, want %v", kubeadmConfig, got, want)
		}
	}
}

func TestControlPlaneComesFromItsOwnImages(t *testing.T) {
	m := newFirstMember(t)
	manifest, err := manifests.ParseManifest([]byte(m.files.Text(manifests.ManifestPath)))
	must(t, err)
	manifest.Images = []manifests.CachedImage{
		{Ref: "a.example/nested-clusters/kube-apiserver:v1.34.3"},
		{Ref: "r.example/k8s/kube-apiserver:v1.34.3", NeededBy: []string{manifests.NeededByControlPlane + "1.34.3"}},
	}
	m.write(manifests.ManifestPath, string(indentJSON(manifest)))
	m.provision()
	wantIn(t, m.files.Text(kubeadmConfigFile), `"imageRepository": "r.example/k8s"`)
}

func TestPrintedCommandsFailWhateverTheyAreCalled(t *testing.T) {
	m := newMachine(t)
	m.configure(header + "role: standalone\nusers: [{name: chrony-admin}]\n")
	var printed strings.Builder
	opts := m.options()
	opts.Target, opts.Output = TargetCloudInit, &printed
	must(t, printCloudConfig(t.Context(), opts, quick))
	wantIn(t, printed.String(), "useradd")
	for line := range strings.Lines(printed.String()) {
		if strings.Contains(line, "chrony-admin") && strings.Contains(line, "|| true") {
			t.Errorf("its failure is ignored: %s", line)
		}
	}
}

func TestCommentAboutRequireBaked(t *testing.T) {
	m := newStockMachine(t)
	m.configure(worker + "# requireBaked is left at its default\nmisspelt: 1\n")
	wantFailureAt(t, m.run(m.options()), "manifest", int(fault.NoManifest))
}

func TestCommentAboutKubeEnvsUnit(t *testing.T) {
	m := newMachine(t)
	const config = "#cloud-config\n# In the place of kube-node-installation.service.\nwrite_files: [{path: /own}]\n"
	must(t, m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: config, Attributes: map[string]string{"kube-env": "KUBERNETES_MASTER_NAME: x"}}))))
	if !m.files.Exists("/own") {
		t.Error("the cloud-config was ignored")
	}
}

func TestKindOfUserDataIgnoresItsComments(t *testing.T) {
	for _, data := range []string{
		"Content-Type: text/cloud-config\n\n# Replaces our apiVersion: nodebake/v1 file.\nhostname: a\n",
		multipartOf("#cloud-boothook\n#!/bin/sh\n# We keep no secret-userdata here.\n", "#cloud-config\nhostname: a"),
		`{"role": "standalone", "node": {"hostname": "a"}, "kubelet": {"config": {"healthzPort": $HEALTH}}, "registries": [], "files": [{"path": "/x", "content": '"ignition": {'}]}`,
	} {
		m := newMachine(t)
		m.configure(data)
		opts := m.options()
		opts.Host.System, opts.Config = nil, m.files.Root+fwCfg
		if err := m.run(opts); err != nil || m.files.Text("/etc/hostname") != "a" {
			t.Errorf("%q: %v", data, err)
		}
	}
}

func TestRoutesWaitForAJoinInAScript(t *testing.T) {
	m := scriptedMachine(t, "", func(m *kubeadmMachine) error {
		if m.files.Exists(routesEnv) {
			t.Error("the load balancer's address leads to this machine, which has no API server yet")
		}
		return joins(m)
	})
	must(t, m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: joinInScript}))))
	wantIn(t, strings.Join(m.calls, "\n"), routesUnit)
}

func TestRoutesDoNotWaitForAnInitInAScript(t *testing.T) {
	m := scriptedMachine(t, "", func(m *kubeadmMachine) error {
		m.write("/etc/kubernetes/super-admin.conf", "")
		// kubeadm waits for its own API server, through the load balancer.
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for !m.files.Exists(routesEnv) {
			if err := retry.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
		return nil
	})
	must(t, m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: joinInScript}))))
}

func TestCredentialProviderNamedMounter(t *testing.T) {
	m := newWorker(t)
	m.bake(manifests.Component{Name: "mounter", Path: paths.CredentialProviderDir + "/mounter"})
	m.provision()
	if env := m.files.Text(kubeletEnv); strings.Contains(env, paths.Mounter) {
		t.Errorf("the image has no mounter, but kubelet gets %s", env)
	}
}
