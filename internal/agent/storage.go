package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/nodebake/nodebake/internal/agent/disks"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/manifests"
)

// storageReady holds a digest of what was asked for.
const storageReady = dropin.StorageReady

// storageRequest is what the user data asks of the disks.
type storageRequest struct {
	Ephemeral *manifests.Ephemeral
	EtcdDisk  string
	// Cloud has only the keys that are about disks.
	Cloud *cloudconfig.Config
}

func (a *agent) storageRequest() (r storageRequest) {
	if a.config != nil {
		r.Ephemeral, r.EtcdDisk = a.config.Storage.Ephemeral, a.config.ControlPlane.EtcdDisk
	}
	if c := a.input.cloud; c != nil && len(c.DiskSetup)+len(c.FSSetup)+len(c.Mounts) > 0 {
		r.Cloud = &cloudconfig.Config{DiskSetup: c.DiskSetup, FSSetup: c.FSSetup, Mounts: c.Mounts}
	}
	return r
}

func (a *agent) diskManager() *disks.Manager {
	return &disks.Manager{
		Host: a.Host, Platform: a.platform.Name, Provisioned: a.mode == restore, Poll: a.pace.poll, Patience: a.pace.patience,
		Warn: func(message string) { a.notice("Storage: " + message + ".") },
	}
}

// prepareStorage mounts the node's disks, and only then lets containerd and kubelet start.
func (a *agent) prepareStorage(ctx context.Context) error {
	r := a.storageRequest()
	if r == (storageRequest{}) {
		return a.removeStorageGates(ctx)
	}
	m := a.diskManager()
	if r.Ephemeral != nil && a.mode != restore {
		e := r.Ephemeral.WithDefaults()
		if err := cmp.Or(m.Require(e.Layout), m.Require(e.Filesystem)); err != nil {
			return err
		}
	}
	if !a.Host.Running() {
		m.Warn("no disk is prepared, because the root is a folder")
		return nil
	}
	// Once they may run, their folders stay where they are, even if a missing disk turns up.
	if digest := fmt.Sprintf("%x", sha256.Sum256(indentJSON(r))); a.Host.Text(storageReady) != digest {
		if err := a.holdForStorage(ctx); err != nil {
			return err
		}
		if err := mountDisks(ctx, m, r); err != nil {
			if f := fault.From(err); f.Code != fault.Other {
				return err
			}
			return fault.New(fault.Storage, "%w", err).WithHint("look at the disks with \"lsblk --fs\" and \"dmesg\"")
		}
		if err := a.Host.WriteFile(storageReady, []byte(digest+"\n"), 0o644); err != nil {
			return err
		}
	}
	start := []string{"start", "--no-block", "containerd.service"}
	if r.Cloud != nil {
		// No later step starts a kubelet that kubeadm configured outside runcmd. Any other stays idle.
		start = append(start, "kubelet.service")
	}
	return a.systemctlForStorage(ctx, start...)
}

func mountDisks(ctx context.Context, m *disks.Manager, r storageRequest) error {
	if r.Cloud != nil {
		return m.CloudConfig(ctx, r.Cloud)
	}
	// First, so that it is in use should storage.ephemeral know it by another name.
	if r.EtcdDisk != "" {
		// A member has its data from then on, though a later step may keep provisioning from ending.
		etcd := *m
		etcd.Provisioned = m.Provisioned || m.Host.Exists(kubeadmDone)
		if err := etcd.Etcd(ctx, r.EtcdDisk); err != nil {
			return err
		}
	}
	if r.Ephemeral != nil {
		return m.Ephemeral(ctx, *r.Ephemeral)
	}
	return nil
}

// holdForStorage stops containerd and kubelet, and keeps them from starting before their mounts from now on.
func (a *agent) holdForStorage(ctx context.Context) error {
	gated := true
	for _, gate := range dropin.StorageGates() {
		gated = gated && a.Host.Exists(gate.Path)
	}
	if gated && a.mode == restore {
		return nil // so neither has started
	}
	if err := a.Host.RemoveAll(storageReady); err != nil {
		return err
	}
	for _, gate := range dropin.StorageGates() {
		if err := a.Host.WriteFile(gate.Path, []byte(gate.Text), 0o644); err != nil {
			return err
		}
	}
	if err := a.systemctlForStorage(ctx, "daemon-reload"); err != nil {
		return err
	}
	return a.systemctlForStorage(ctx, "stop", "kubelet.service", "containerd.service")
}

// removeStorageGates is for a node that is provisioned again, now without disks.
func (a *agent) removeStorageGates(ctx context.Context) error {
	for _, gate := range dropin.StorageGates() {
		if !a.Host.Exists(gate.Path) {
			continue
		}
		if err := a.Host.RemoveAll(gate.Path); err != nil {
			return err
		}
		if err := a.systemctlForStorage(ctx, "daemon-reload"); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) systemctlForStorage(ctx context.Context, args ...string) error {
	if err := a.Host.Run(ctx, append([]string{"systemctl"}, args...)...); err != nil {
		return fault.Retryable(fault.Unit, "%w", err).WithHint("read \"journalctl -u containerd -u kubelet\"")
	}
	return nil
}

// keepKubeletFiles moves to the root what provisioning has written into a folder that a stop may wipe.
func (a *agent) keepKubeletFiles(ctx context.Context) error {
	if a.storageRequest() == (storageRequest{}) {
		return nil
	}
	return a.diskManager().KeepKubeletFiles(ctx)
}
