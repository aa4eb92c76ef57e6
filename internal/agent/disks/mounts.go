package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// Mount has the first four fields of an fstab entry. Any but Source may be empty.
// An entry without a Target cancels the earlier ones with its Source.
type Mount struct {
	Source, Target, Type, Options string
	// partition is the N of a Source that was written as DEVICE.N.
	partition string
}

// Check returns an error if no machine could make the mount.
func (m Mount) Check() error {
	switch options := "," + m.Options; {
	case m.Target == "", m.Type == "swap":
		return nil
	case strings.Contains(options, ",password="), strings.Contains(options, ",pass="):
		return errors.New("the options hold a password, which every process could read; put it in a file and name that with credentials=")
	case m.Source == "":
		return errors.New("want a device or another source to mount")
	case !path.IsAbs(m.Target) || path.Clean(m.Target) == "/":
		return errors.New("want a directory to mount on, other than /")
	}
	return nil
}

// setUpMounts puts no entry into fstab for systemd to mount, which would try it before a wiped disk has its file system again.
func (m *Manager) setUpMounts(ctx context.Context, s Setup) error {
	var lines []string
	for _, entry := range s.Mounts {
		if err := entry.Check(); err != nil && !m.Provisioned {
			return fault.New(fault.BadConfig, "%s: %w", entry.Target, err)
		}
		if entry.Type != "swap" && !entry.hasOption("noauto") {
			if err := m.setUpMount(ctx, s, entry); err != nil {
				return err
			}
			continue
		}
		line, err := m.setUpManualEntry(ctx, s, entry)
		if err != nil {
			return err
		}
		lines = append(lines, line)
	}
	if m.Provisioned || len(lines) == 0 {
		return nil
	}
	return m.writeFstab(ctx, lines)
}

func (m *Manager) setUpMount(ctx context.Context, s Setup, entry Mount) error {
	target := path.Clean(entry.Target)
	movable := slices.IndexFunc(movableDirs, func(f movableDir) bool { return f.path == target })
	if movable >= 0 {
		target = stagingDir + "/" + movableDirs[movable].name
	}
	if !m.mounted(target) {
		optional, err := m.mountSource(ctx, s, entry, target)
		if err != nil && optional && ctx.Err() == nil {
			m.warn("mounts: %s is not mounted: %v", entry.Target, err)
			return nil
		}
		if err != nil {
			return err
		}
	}
	if movable < 0 {
		return nil
	}
	return m.moveOnto(ctx, target, movableDirs[movable])
}

func (m Mount) hasOption(option string) bool {
	return slices.Contains(strings.Split(m.options(), ","), option)
}

// options spells Upstart's nobootwait, which older cloud-configs have, as mount knows it.
func (m Mount) options() string {
	options := strings.Split(m.Options, ",")
	if i := slices.Index(options, "nobootwait"); i >= 0 {
		options[i] = "nofail"
	}
	return strings.Join(options, ",")
}

// mountSource mounts entry on target, and also reports whether the node can run without it.
func (m *Manager) mountSource(ctx context.Context, s Setup, entry Mount, target string) (optional bool, err error) {
	source, optional, err := m.findSource(ctx, s, entry)
	if err != nil {
		return optional, err
	}
	if err := m.Host.MkdirAll(target); err != nil {
		return optional, err
	}
	if err := m.Host.Run(ctx, "mount", "--types", entry.Type, "--options", entry.options(), "--source", source, "--target", target); err != nil {
		return optional, fault.Retryable(fault.Storage, "%w", err).WithHint(`check the entry, and the disk with "lsblk --fs"`)
	}
	return optional, nil
}

// moveOnto keeps an empty disk from hiding the cached images or kubelet's identity.
func (m *Manager) moveOnto(ctx context.Context, dir string, f movableDir) error {
	// It is mounted already, so this only makes it private.
	if err := m.Host.Mount(host.Mount{Source: dir, Target: dir}); err != nil {
		return err
	}
	for _, name := range m.Host.Names(dir) {
		if !slices.Contains([]string{"lost+found", f.name, f.name + unfinished}, name) {
			return m.mount(host.Mount{Source: dir, Target: f.path, Shared: true})
		}
	}
	if err := m.fill(ctx, dir, []movableDir{f}); err != nil {
		return err
	}
	return m.bind(ctx, dir, []movableDir{f})
}

// diskName tells a disk from the sources that need no waiting for, such as tmpfs, a directory or a server's share.
var diskName = lazyregexp.New(`^(/dev/.+|(sd|vd|xvd|hd)[a-z]+[0-9.]*|(nvme|md|sr)[0-9][0-9np.]*)$`)

// mappingName is a name in EC2's block device mapping that stands for no disk on today's instances.
var mappingName = lazyregexp.New(`^(ami|root|swap|ebs[0-9]+)$`)

// findSource waits for an entry's device, if it has one. The node can run
// without an optional entry: one with nofail, or on an ephemeral disk.
func (m *Manager) findSource(ctx context.Context, s Setup, entry Mount) (source string, optional bool, err error) {
	name, optional := entry.Source, entry.hasOption("nofail")
	tag, value, _ := strings.Cut(name, "=")
	var d device
	switch {
	case slices.Contains([]string{"LABEL", "UUID", "PARTLABEL", "PARTUUID"}, tag):
		value = strings.Trim(value, `"`)
		name = "/dev/disk/by-" + strings.ToLower(tag) + "/" + udevEscape(value)
		optional = optional || tag == "LABEL" && slices.ContainsFunc(s.FileSystems, func(fs FileSystem) bool {
			return fs.Label == value && isEphemeral(fs.Device)
		})
		d, err = m.waitForDevice(ctx, name)
	case isEphemeral(name), mappingName.MatchString(name):
		found, ok := m.namedEphemeral(ctx, name)
		if !ok {
			return "", true, fmt.Errorf("this machine has no %s", name)
		}
		d, optional = found, true
	case diskName.MatchString(name):
		d, err = m.waitForDevice(ctx, name)
	default:
		return name, optional, nil
	}
	if err == nil {
		// As in cloud-init, a disk with partitions stands for its first.
		number := cmp.Or(entry.partition, "1")
		p, ok := m.partitionOf(d, number)
		if ok || entry.partition == "" {
			return p.path(), optional, nil
		}
		err = fault.New(fault.Storage, "%s has no partition %s", name, number)
	}
	if m.Host.DryRun() {
		return name, optional, nil // the partition or the label may be only planned
	}
	return "", optional, err
}

// udevEscape spells a label as udev does in the name of its link.
func udevEscape(label string) string {
	var b strings.Builder
	for _, c := range []byte(label) {
		if c >= 0x80 || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || strings.IndexByte("0123456789#+-.:=@_", c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, `\x%02x`, c)
		}
	}
	return b.String()
}
