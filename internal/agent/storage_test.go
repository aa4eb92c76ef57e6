package agent

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
)

func newMachineWithStorage(t *testing.T, ephemeral string) *machine {
	m := newMachine(t)
	m.configure(worker + "storage: {ephemeral: " + ephemeral + "}\n")
	m.write("/usr/sbin/mdadm", "")
	m.write("/usr/sbin/mkfs.ext4", "")
	for _, verb := range []string{"stop", "start", "daemon-reload"} {
		m.commands["systemctl "+verb] = func(host.Command) error { return nil }
	}
	return m
}

func TestUnitsWaitForStorage(t *testing.T) {
	m := newMachineWithStorage(t, "{disks: auto}")
	m.kubelet = func() {
		if m.files.Exists(dropin.StorageGates()[1].Path) && !m.files.Exists(storageReady) {
			t.Error("systemd would not have started kubelet")
		}
		m.joinAsKubeletDoes()
	}
	m.provision()
	wantIn(t, strings.Join(m.calls, "\n"), "systemctl stop kubelet.service containerd.service")
	for _, gate := range dropin.StorageGates() {
		wantIn(t, m.files.Text(gate.Path), "ConditionPathExists="+storageReady)
	}

	m.boot("boot-2")
	m.provision()
	wantIn(t, m.status().Restore.Message, "stay on the root's disk")
	if slices.Contains(m.calls, "systemctl daemon-reload") || !slices.Contains(m.calls, "systemctl start --no-block containerd.service") {
		t.Errorf("a later boot did %q", m.calls)
	}

	m.boot("boot-3")
	m.remove(paths.ProvisionComplete)
	m.configure(worker)
	m.provision()
	if slices.ContainsFunc(dropin.StorageGates(), func(gate dropin.File) bool { return m.files.Exists(gate.Path) }) {
		t.Error("the units still wait for disks that the config no longer has")
	}
}

func TestStorageErrors(t *testing.T) {
	for ephemeral, want := range map[string]string{
		"{disks: auto, layout: lvm}":       "add lvm2 to base.packages",
		"{disks: auto, filesystem: xfs}":   "add xfsprogs to base.packages",
		"{disks: auto, filesystem: btrfs}": "add btrfs-progs to base.packages",
		"{disks: /dev/sdz}":                "/dev/sdz is not there",
	} {
		m := newMachineWithStorage(t, ephemeral)
		var f *status.Failure
		if err := m.run(m.options()); !errors.As(err, &f) || f.ExitCode != int(fault.Storage) || m.files.Exists(storageReady) {
			t.Fatalf("%s gave %v", ephemeral, err)
		}
		wantIn(t, f.Cause+f.Hint, want)
	}
}
