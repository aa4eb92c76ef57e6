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
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
)

// setUpMount mounts an entry of a cloud-config's mounts. None goes into fstab,
// where it would be tried before a wiped disk has its file system again.
func (m *Manager) setUpMount(ctx context.Context, c *cloudconfig.Config, fields []string) error {
	fields = append(slices.Clone(fields), "", "", "", "")
	spec, target, kind, options := fields[0], fields[1], cmp.Or(fields[2], "auto"), cmp.Or(fields[3], "defaults")
	has := func(option string) bool { return slices.Contains(strings.Split(options, ","), option) }
	switch {
	case target == "": // cloud-init's way to drop one of its default mounts
		return nil
	case kind == "swap", has("noauto"):
		m.warn("mounts: %s is not mounted: swap and noauto are not supported", spec)
		return nil
	case strings.Contains(","+options, ",password="), strings.Contains(","+options, ",pass="):
		return fault.New(fault.BadConfig, "the options for %s hold a password, which every process could read", target).
			WithHint("put it in a file and name that with credentials=")
	case !path.IsAbs(target) || path.Clean(target) == "/":
		return fault.New(fault.BadConfig, "want a folder to mount %s on, not %q", spec, target)
	}
	target = path.Clean(target)
	moved := slices.DeleteFunc(folders(), func(f folder) bool { return f.path != target })
	if len(moved) > 0 {
		target = stagingDir + "/" + moved[0].name
	}
	if !m.mounted(target) {
		source, optional, err := m.findSource(ctx, c, spec, has("nofail"))
		if err == nil {
			err = m.Host.MkdirAll(target)
		}
		if err == nil {
			if err = m.Host.Run(ctx, "mount", "--types", kind, "--options", options, "--source", source, "--target", target); err != nil {
				err = fault.Retryable(fault.Storage, "%w", err).WithHint("check the entry, and the disk with \"lsblk --fs\"")
			}
		}
		if err != nil && optional && ctx.Err() == nil {
			m.warn("mounts: %s is not mounted: %v", fields[1], err)
			return nil
		}
		if err != nil {
			return err
		}
	}
	if len(moved) == 0 {
		return nil
	}
	return m.moveOnto(ctx, target, moved[0])
}

// moveOnto keeps an empty disk from hiding the cached images or kubelet's identity.
func (m *Manager) moveOnto(ctx context.Context, dir string, f folder) error {
	// It is mounted already, so this only makes it private.
	if err := m.Host.Mount(host.Mount{Source: dir, Target: dir}); err != nil {
		return err
	}
	for _, name := range m.Host.Names(dir) {
		if !slices.Contains([]string{"lost+found", f.name, f.name + unfinished}, name) {
			return m.mount(host.Mount{Source: dir, Target: f.path, Shared: true})
		}
	}
	if err := m.fill(ctx, dir, []folder{f}); err != nil {
		return err
	}
	return m.bind(ctx, dir, []folder{f})
}

// diskName tells a disk from the sources that need no waiting for, such as tmpfs, a folder or a server's share.
var diskName = regexp.MustCompile(`^(/dev/.+|(sd|vd|xvd|hd)[a-z]+[0-9.]*|(nvme|md|sr)[0-9][0-9np.]*)$`)

// findSource waits for an entry's device, if it has one. The node can do
// without an optional entry: one with nofail, or on an ephemeral disk.
func (m *Manager) findSource(ctx context.Context, c *cloudconfig.Config, spec string, nofail bool) (source string, optional bool, err error) {
	name, partition := splitDevice(spec)
	tag, value, _ := strings.Cut(spec, "=")
	switch {
	case slices.Contains([]string{"LABEL", "UUID", "PARTLABEL", "PARTUUID"}, tag):
		name, partition = "/dev/disk/by-"+strings.ToLower(tag)+"/"+udevEscape(strings.Trim(value, `"`)), ""
		nofail = nofail || tag == "LABEL" && slices.ContainsFunc(c.FSSetup, func(fs cloudconfig.FileSystem) bool {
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
	d, err := m.awaitDevice(ctx, name)
	if err != nil && m.Host.DryRun() {
		return name, nofail, nil // the label of a file system that is only planned
	}
	if err == nil && partition != "" {
		var ok bool
		if d, ok = m.partitionOf(d, partition); !ok {
			err = fault.New(fault.Storage, "%s has no partition %s", name, partition)
		}
	}
	return d.path(), nofail, err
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
