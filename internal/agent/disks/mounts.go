package disks

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

// setUpMount mounts one entry. None goes into fstab, where it
// would be tried before a wiped disk has its file system again.
func (m *Manager) setUpMount(ctx context.Context, s Setup, entry Mount) error {
	switch {
	case entry.Target == "": // cloud-init's way to drop one of its default mounts
		return nil
	case entry.Type == "swap", entry.hasOption("noauto"):
		m.warn("mounts: %s is not mounted: swap and noauto are not supported", entry.Source)
		return nil
	case strings.Contains(","+entry.Options, ",password="), strings.Contains(","+entry.Options, ",pass="):
		return fault.New(fault.BadConfig, "the options for %s hold a password, which every process could read", entry.Target).
			WithHint("put it in a file and name that with credentials=")
	case !path.IsAbs(entry.Target) || path.Clean(entry.Target) == "/":
		return fault.New(fault.BadConfig, "want a directory to mount %s on, not %q", entry.Source, entry.Target)
	}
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
	return slices.Contains(strings.Split(m.Options, ","), option)
}

// mountSource mounts entry on target, and also reports whether the node can run without it.
func (m *Manager) mountSource(ctx context.Context, s Setup, entry Mount, target string) (optional bool, err error) {
	source, optional, err := m.findSource(ctx, s, entry.Source, entry.hasOption("nofail"))
	if err != nil {
		return optional, err
	}
	if err := m.Host.MkdirAll(target); err != nil {
		return optional, err
	}
	kind, options := cmp.Or(entry.Type, "auto"), cmp.Or(entry.Options, "defaults")
	if err := m.Host.Run(ctx, "mount", "--types", kind, "--options", options, "--source", source, "--target", target); err != nil {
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
var diskName = regexp.MustCompile(`^(/dev/.+|(sd|vd|xvd|hd)[a-z]+[0-9.]*|(nvme|md|sr)[0-9][0-9np.]*)$`)

// findSource waits for an entry's device, if it has one. The node can run
// without an optional entry: one with nofail, or on an ephemeral disk.
func (m *Manager) findSource(ctx context.Context, s Setup, spec string, nofail bool) (source string, optional bool, err error) {
	name, partition := splitDevice(spec)
	tag, value, _ := strings.Cut(spec, "=")
	switch {
	case slices.Contains([]string{"LABEL", "UUID", "PARTLABEL", "PARTUUID"}, tag):
		name, partition = "/dev/disk/by-"+strings.ToLower(tag)+"/"+udevEscape(strings.Trim(value, `"`)), ""
		nofail = nofail || tag == "LABEL" && slices.ContainsFunc(s.FileSystems, func(fs FileSystem) bool {
			on, _ := splitDevice(fs.Device)
			return fs.Label == value && on == ephemeralAlias
		})
	case name == ephemeralAlias:
		disk, ok := m.firstEphemeral(ctx)
		if ok {
			disk, ok = m.partitionOf(disk, cmp.Or(partition, "1"))
		}
		if !ok {
			return "", true, fmt.Errorf("this machine has no %s", spec)
		}
		return disk.path(), true, nil
	case !diskName.MatchString(spec):
		return spec, nofail, nil
	}
	d, err := m.waitForDevice(ctx, name)
	if err != nil && m.Host.DryRun() {
		return name, nofail, nil // the label of a file system that is only planned
	}
	if err != nil || partition == "" {
		return d.path(), nofail, err
	}
	d, ok := m.partitionOf(d, partition)
	if !ok {
		return "", nofail, fault.New(fault.Storage, "%s has no partition %s", name, partition)
	}
	return d.path(), nofail, nil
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
