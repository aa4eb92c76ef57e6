// Package disks formats and mounts a node's other disks.
//
// It keeps no record of what it has done. Each decision comes from what sysfs
// and the disks' own signatures say, so any run can follow any other, however
// that one ended and whatever became of the disks in between.
package disks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

// stagingDir holds the mounts that exist only to be bound elsewhere.
const stagingDir = "/run/nodebake/disks"

// Manager works on the disks of one running machine.
type Manager struct {
	Host *host.Host
	// Platform says which disks are ephemeral: aws, azure or gce. Others have none.
	Platform string
	// Provisioned is set on later boots. Then a blank disk that should hold data is
	// not formatted, and the node does without ephemeral disks that do not work.
	Provisioned bool
	// Patience is how long to wait for a disk, and Poll how often to look.
	Poll, Patience time.Duration
	// Warn hears of what was asked for and is not done.
	Warn func(message string)
}

func (m *Manager) warn(format string, args ...any) { m.Warn(fmt.Sprintf(format, args...)) }

// await reports whether done came to hold within Patience.
func (m *Manager) await(ctx context.Context, done func() bool) bool {
	for deadline := time.Now().Add(m.Patience); !done(); {
		if m.Host.DryRun() || time.Now().After(deadline) {
			return false
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(m.Poll):
		}
	}
	return true
}

// awaitDevice waits for a disk that the node cannot do without.
func (m *Manager) awaitDevice(ctx context.Context, name string) (device, error) {
	var d device
	if !m.await(ctx, func() (ok bool) { d, ok = m.lookUp(name); return ok }) {
		return d, fault.Retryable(fault.Storage, "there is no disk %s", name).
			WithHint("attach it, or find its name with \"ls -l /dev/disk/by-id\"")
	}
	return d, nil
}

// settle lets udev finish naming disks and assembling arrays. A queue that stays
// busy is no reason to stop: the tools refuse a disk that is held.
func (m *Manager) settle(ctx context.Context) {
	_, _ = m.Host.System.Run(ctx, "udevadm", "settle", "--timeout=60")
}

func (m *Manager) mount(mount host.Mount) error {
	if err := m.Host.MkdirAll(mount.Target); err != nil {
		return err
	}
	return m.Host.Mount(mount)
}

// Require returns a fault if the image lacks the tool for a layout or file system.
func (m *Manager) Require(kind string) error {
	program, pkg := "mkfs."+kind, "the package that has it"
	switch kind {
	case "single":
		return nil
	case "raid0":
		program, pkg = "mdadm", "mdadm"
	case "lvm":
		program, pkg = "lvm", "lvm2"
	case "ext2", "ext3", "ext4":
		pkg = "e2fsprogs"
	case "xfs":
		pkg = "xfsprogs"
	case "btrfs":
		pkg = "btrfs-progs"
	}
	if m.Host.Exists("/usr/sbin/"+program) || m.Host.Exists("/usr/bin/"+program) {
		return nil
	}
	return fault.New(fault.Storage, "%s needs %s, which this image does not have", kind, program).
		WithHint("add " + pkg + " to base.packages in the recipe and build the image again")
}

// format makes a file system. The caller has judged what is on the device.
func (m *Manager) format(ctx context.Context, path, kind, label string, options ...string) error {
	argv := []string{"mkfs." + kind}
	switch {
	case strings.HasPrefix(kind, "ext"):
		argv = append(argv, "-q", "-F")
	case slices.Contains([]string{"xfs", "btrfs"}, kind):
		argv = append(argv, "-q", "-f")
	}
	if label != "" {
		argv = append(argv, "-L", label)
	}
	return m.Host.Run(ctx, append(append(argv, options...), path)...)
}
