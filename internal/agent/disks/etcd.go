package disks

import (
	"context"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

const (
	etcdDir     = "/var/lib/etcd"
	etcdStaging = stagingDir + "/etcd"
	// lostDataHint is for a member whose data is not where it was.
	lostDataHint = "attach the disk that holds this member's data, or remove the member from etcd and replace the machine"
)

// setUpEtcd puts etcd's directory on a disk, which it formats only if that is blank and the node is new.
func (m *Manager) setUpEtcd(ctx context.Context, name string) error {
	if !m.mounted(etcdDir) && m.Host.Exists(etcdDir+"/member") {
		return fault.New(fault.Storage, "%s on the root's disk holds etcd's data, which %s would hide", etcdDir, name).
			WithHint("move that data to the disk, or leave controlPlane.etcdDisk out")
	}
	if !m.mounted(etcdStaging) {
		if err := m.mountEtcdDisk(ctx, name); err != nil {
			return err
		}
	}
	// A directory of its own, because kubeadm refuses one with lost+found in it.
	source := etcdStaging + "/etcd"
	names := slices.DeleteFunc(m.Host.Names(etcdStaging), func(name string) bool { return name == "lost+found" })
	switch {
	case slices.Contains(names, "member"):
		source = etcdStaging
	case slices.Contains(names, "etcd"), m.Host.DryRun():
	case m.expectsEtcdData():
		return fault.New(fault.Storage, "the etcd disk %s has no data of etcd's", name).WithHint(lostDataHint)
	case len(names) > 0:
		return fault.New(fault.Storage, "the etcd disk %s holds other data, such as %q", name, names[0]).
			WithHint("give etcd a blank disk, or one with its data in the directory etcd")
	default:
		if err := m.Host.MkdirAll(source); err != nil {
			return err
		}
	}
	if len(m.Host.Names(source)) == 0 {
		if err := m.Host.SetOwner(source, -1, -1, 0o700); err != nil {
			return err
		}
	}
	return m.mount(host.Mount{Source: source, Target: etcdDir})
}

func (m *Manager) expectsEtcdData() bool { return m.Provisioned || m.EtcdMember }

func (m *Manager) mountEtcdDisk(ctx context.Context, name string) error {
	d, err := m.waitForDevice(ctx, name)
	if err != nil {
		return err
	}
	refuse := func(reason, hint string) error {
		return fault.New(fault.Storage, "the etcd disk %s %s", name, reason).WithHint(hint)
	}
	const hint = "give etcd a blank persistent disk, or a disk or partition with ext4, XFS or btrfs on it"
	if reason := m.unavailable(d); reason != "" {
		return refuse(reason, hint)
	}
	if slices.Contains(m.ephemeralDisks(), d) {
		return refuse("is wiped when the machine stops", hint)
	}
	c, err := m.probe(ctx, d)
	if err != nil {
		return err
	}
	kind := c.only().Type
	switch {
	case c.blank() && m.expectsEtcdData():
		return refuse("is blank, though this node has used one", lostDataHint)
	case c.blank():
		kind = "ext4"
		if err := m.format(ctx, d.path(), kind, "etcd"); err != nil {
			return err
		}
	case !slices.Contains([]string{"ext4", "xfs", "btrfs"}, kind):
		return refuse(c.String(), hint)
	}
	return m.mount(host.Mount{Source: d.path(), Target: etcdStaging, Type: kind})
}
