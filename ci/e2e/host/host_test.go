//go:build e2e && slow && linux

// Package host tests users, trust, the proxy, registries, hooks, the watchdog,
// the logs archive and the reboot, and that killing the agent changes none of it.
package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

const recipeFormat = `name: node
base: {packages: [%s]}
kubernetes: {version: %s}
containerd: {version: %[3]s}
runc: {version: %[3]s}
files:
  - path: /etc/systemd/system/nodebake-watchdog.service.d/test.conf
    content: "[Service]\nExecStart=\nExecStart=/usr/bin/nodebake-agent watchdog --patience 24s\n"
`

// killers stand in for programs that the agent runs, and kill it once before and once after each call.
const killers = `  - path: /etc/systemd/system/nodebake-agent.service.d/test.conf
    content: "[Service]\nEnvironment=PATH=/opt/killers:/usr/local/bin:/usr/sbin:/usr/bin\n"
  - path: /opt/killers/killer
    mode: "0755"
    content: |
      #!/bin/bash
      if [[ ! -e /var/lib/killed-$1 ]]; then
        : >/var/lib/killed-$1
        kill -KILL $2
        exit 1
      fi
  - path: /opt/killers/useradd
    mode: "0755"
    content: |
      #!/bin/bash -e
      killer before-useradd $PPID
      /usr/sbin/useradd "$@"
      killer after-useradd $PPID
  - path: /opt/killers/systemctl
    mode: "0755"
    content: |
      #!/bin/bash -e
      [[ $2 != reboot ]] || killer before-reboot $PPID
      /usr/bin/systemctl "$@"
      [[ $* != "stop containerd"* ]] || killer after-stopping-containerd $PPID
      [[ $* != "restart kubelet"* ]] || killer after-starting-kubelet $PPID
`

const ssh = "ssh -q -i /etc/test/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes "

// state lists the files in the agent's directories that are not as the image has
// them, and any temporary file. It leaves out those that differ between two
// machines or lines of containerd, and the signs of the reboot.
const state = `find /etc /home /usr/local/share /var/lib/nodebake /var/lib/kubelet/config.yaml -type f \
	\( -newer /usr/share/nodebake/manifest.json -o -name '.nodebake-*' \) -printf '%p %u:%g %m\n' |
	grep -vE '^/etc/(machine-id|ssh/ssh_host|audit/|ld.so.cache|\.updated|udev/|kubernetes/kubelet.conf)|/rebooted-from' | sort |
	while read -r file rest; do
		case $file in */status.json | */baseline.mtree | */node-config | */zz-nodebake-credentials.toml | /etc/*shadow*) sum= ;;
			*/identity.json | */provision.complete | */nodebake-merged.toml) sum= ;; # the two images have other versions
			*) sum=$file ;; esac
		echo "$file $rest"; [[ -z $sum ]] || echo "$sum" >&3
	done 3>/run/summed; xargs md5sum </run/summed`

type lab struct {
	cluster *harness.Cluster
	outside *outside
	config  manifests.NodeConfig
}

func newLab(t *testing.T) *lab {
	l := &lab{cluster: harness.StartCluster(t)}
	l.outside = newOutside(t, l.cluster.Join.Server)
	keyFile := filepath.Join(t.TempDir(), "key")
	testenv.Output(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keyFile)
	key, err := os.ReadFile(keyFile)
	must(t, err)

	c := l.cluster.NodeConfig("n1")
	c.Cluster.Server = l.outside.server
	c.Proxy = manifests.Proxy{HTTP: l.outside.proxy, HTTPS: l.outside.proxy}
	c.TrustedCAs = []string{l.outside.otherCA}
	c.Registries = []manifests.Registry{
		{Host: "origin.test", Mirrors: []string{"https://other.test", "https://mirror.test:5000"}, Username: "origin", Password: originPassword},
		{Host: "mirror.test:5000", CA: l.outside.mirrorCA, Username: "mirror", Password: mirrorPassword},
	}
	c.Users = []manifests.User{{Name: "o.ps", Sudo: true, SSHKeys: []string{testenv.Output(t, "ssh-keygen", "-y", "-f", keyFile)}}}
	c.Files = []manifests.NodeFile{{Path: "/etc/test/key", Content: string(key)}}
	const killMe = "! type killer || killer in-hook-%s $PPID"
	c.Hooks.BeforeKubelet = []string{
		`echo before $(systemctl is-active kubelet) $(grep '"node"' $NODEBAKE_FACTS) $(curl -sS https://other.test 2>&1) >>/var/lib/hooks
		echo "through $HTTPS_PROXY"; cat /etc/test/key
		systemctl start ssh; ` + ssh + `-tt o.ps@localhost <<<exit >/var/lib/login 2>&1 || true`,
		fmt.Sprintf(killMe, "before"),
	}
	c.Hooks.AfterKubelet = []string{"#!/bin/sh\necho after $(systemctl is-active kubelet) >>/var/lib/hooks", fmt.Sprintf(killMe, "after")}
	l.config = c
	return l
}

func TestHost(t *testing.T) {
	plain := harness.Build(t, fmt.Sprintf(recipeFormat, "", harness.OlderKubernetes, manifests.VersionDistro))
	deadly := harness.Build(t, fmt.Sprintf(recipeFormat, "auditd", harness.Kubernetes, manifests.VersionAuto)+killers)
	l := newLab(t)

	var undisturbed []string
	t.Run("undisturbed, with Debian's containerd", func(t *testing.T) {
		g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: plain.Raw, Size: 10 << 30}}, FwCfg: harness.FwCfg(t, l.config)})
		l.checkNode(t, g)
		undisturbed = strings.Split(g.Sh(t, state), "\n")
		t.Run("logs", func(t *testing.T) { checkLogs(t, g) })
		t.Run("watchdog", func(t *testing.T) { checkWatchdog(t, g) })
	})
	l.cluster.Kubectl(t, "delete", "node", "n1", "--ignore-not-found")

	t.Run("killed and rebooted, with upstream's", func(t *testing.T) {
		l.config.Reboot = true
		machine := vm.Config{
			Disks: []vm.Disk{{Image: deadly.Raw, Size: 10 << 30, Overlay: filepath.Join(t.TempDir(), "disk")}},
			FwCfg: harness.FwCfg(t, l.config),
		}
		awaitReboot(t, harness.Boot(t, machine))
		g := harness.Boot(t, machine)
		l.checkNode(t, g)
		t.Run("killed", func(t *testing.T) {
			g.Expect(t, "cd /var/lib; echo killed-* | sed s/killed-//g",
				"after-starting-kubelet after-stopping-containerd after-useradd before-reboot before-useradd in-hook-after in-hook-before")
			g.Expect(t, "journalctl -u nodebake-agent | grep -c 'Main process exited, code=killed, status=9/KILL'", "7")
		})
		t.Run("same state", func(t *testing.T) {
			got := strings.Split(g.Sh(t, state), "\n")
			if !slices.Contains(undisturbed, "/home/o.ps/.ssh/authorized_keys o.ps:o.ps 600") {
				t.Fatalf("there is nothing to compare with: %q", undisturbed)
			}
			for _, line := range slices.Concat(got, undisturbed) {
				if slices.Contains(got, line) != slices.Contains(undisturbed, line) {
					t.Errorf("only one machine has %q (the killed one: %t)", line, slices.Contains(got, line))
				}
			}
		})
		// The baseline lists each machine's own files, so it is held against those.
		t.Run("no drift", func(t *testing.T) { g.Sh(t, "nodebake-agent check --quick") })
		t.Run("no second reboot", func(t *testing.T) {
			g.Expect(t, "journalctl --boot -u nodebake-agent | grep -c rebooting || true; timeout 60 systemctl is-system-running --wait || systemctl --failed", "0\nrunning")
		})
		t.Run("auditd", func(t *testing.T) {
			g.Expect(t, "systemctl is-active auditd; grep -aq 'key=\"kubernetes\"' /var/log/audit/audit.log && auditctl -l | grep -c /etc/kubernetes", "active\n1")
		})
	})
}

func awaitReboot(t *testing.T, g *harness.Guest) {
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute)
	defer cancel()
	for {
		r, err := g.Run(ctx, "sleep 3; grep -s -A3 '\"failure\"' /var/lib/nodebake/status.json && grep '\"state\": \"failed\"' /var/lib/nodebake/status.json")
		if err != nil && !strings.Contains(g.ConsoleTail(10), "Restarting system") {
			t.Fatalf("the guest did not reboot: %v", err)
		}
		if err != nil {
			return
		}
		if r.ExitCode == 0 && strings.Contains(r.Output, `"failed"`) {
			t.Fatalf("the agent failed: %s", r.Output)
		}
	}
}

func (l *lab) checkNode(t *testing.T, g *harness.Guest) {
	t.Log(g.Sh(t, "timeout 150 nodebake-agent status --wait || { nodebake-agent status; exit 1; }"))
	l.cluster.AwaitReady(t, "n1", g)
	t.Run("hooks ran once, with the instance metadata, the proxy and the CA", func(t *testing.T) {
		g.Expect(t, "cat /var/lib/hooks", "before inactive \"node\": \"n1\", hello\nafter active")
	})
	t.Run("SSH, sudo and the login message", func(t *testing.T) {
		if got := g.Sh(t, "cat /var/lib/login"); !strings.Contains(got, "provisioning is under way") {
			t.Errorf("a login during provisioning says:\n%s", got)
		}
		g.AwaitUnits(t)
		got := g.Sh(t, "visudo -cq; sshd -t; "+ssh+"-tt o.ps@localhost <<<'sudo -n id; exit'")
		if !strings.Contains(got, "uid=0(root)") || strings.Contains(got, "nodebake:") {
			t.Errorf("a login afterwards says:\n%s", got)
		}
	})
	t.Run("pull and proxy", func(t *testing.T) {
		if r := g.Try(t, "crictl pull origin.test/app:1"); r.ExitCode != 0 {
			t.Error(r.Output)
		}
		seen := l.outside.take()
		for event, want := range map[string]bool{
			"tunnel to " + strings.TrimPrefix(l.outside.server, "https://"): true, "first mirror": true, "pull": true,
			"not through the proxy": false, "another's password": false,
		} {
			if seen[event] > 0 != want {
				t.Errorf("%s: want %t in %v", event, want, seen)
			}
		}
		t.Log(seen)
	})
	t.Run("containerd keeps its other settings", func(t *testing.T) {
		g.Expect(t, "containerd config dump 2>/dev/null | grep -c 'SystemdCgroup = true'", "1")
	})
	t.Run("no secret in the journal or the units", func(t *testing.T) {
		g.Expect(t, "{ journalctl; systemctl show kubelet containerd; } | grep -F -e "+secret+" -e \"$(sed -n 3p /etc/test/key)\" | cut -c-300 || true", "")
	})
}

func checkLogs(t *testing.T, g *harness.Guest) {
	g.Expect(t, `cd /root
		systemd-run -q --wait --unit=nodebake-leak /bin/sh -c 'cat /etc/nodebake/proxy.env /etc/test/key; echo `+harness.Token+`; grep password /etc/containerd/conf.d/*; sleep 1'
		journalctl --sync; journalctl -u nodebake-leak | grep -c `+secret+` >/dev/null
		archive=$(nodebake-agent logs); stat -c %a $archive; tar xf $archive; cd ${archive%.tar.gz}; cat missing.txt
		grep -rF -e `+secret+` -e `+harness.Token[7:]+` -e "$(sed -n 3p /etc/test/key)" . | cut -c-300 || true
		grep -q 'step done' journal/agent.txt && grep -q redacted journal/agent.txt && grep -q 'Linux version' journal/kernel.txt &&
			grep -q 'containerd successfully booted' journal/containerd.txt && grep -q 'Started kubelet' journal/kubelet.txt &&
			grep -q `+vm.GuestAddress+` state/addresses.txt && grep -q vda state/disks.txt && grep -q origin.test node-config.json && echo whole`, "600\nwhole")
}

func checkWatchdog(t *testing.T, g *harness.Guest) {
	const runs = "systemctl show --value -p MainPID containerd kubelet | xargs"
	g.Expect(t, "until systemctl -q is-active nodebake-watchdog; do sleep 1; done; journalctl -u nodebake-watchdog | grep -c restarting || true", "0")
	before := strings.Fields(g.Sh(t, runs))
	g.Sh(t, "systemctl kill --kill-whom=main --signal=STOP containerd kubelet")
	harness.Eventually(t, "both to be restarted", func() error {
		now := strings.Fields(g.Sh(t, "sleep 3; "+runs))
		if slices.ContainsFunc(now, func(pid string) bool { return pid == "0" || slices.Contains(before, pid) }) {
			return fmt.Errorf("they were %s and are %s", before, now)
		}
		return nil
	})
	g.Expect(t, "curl -s --retry 30 --retry-delay 1 --retry-connrefused 127.0.0.1:10248/healthz; echo; crictl pods -q; journalctl -u nodebake-watchdog | grep -c restarting", "ok\n2")
}
