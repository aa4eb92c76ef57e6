package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// FileSystem is a file system to make.
type FileSystem struct {
	Device, Label string
	// Type is such as ext4. With a Command it may be empty.
	Type string
	// Partition is a number, "auto", "any", "none" or "".
	Partition string
	// ExtraOpts are arguments for mkfs.
	ExtraOpts []string
	// Command, if set, is a line of shell that runs instead of mkfs. It may hold %(device)s, %(filesystem)s, %(label)s and %%.
	Command string
}

var fileSystemType = lazyregexp.New(`^[\w.-]+$`)

// Check returns an error if no machine could make the file system.
func (fs FileSystem) Check() error {
	switch {
	case fs.Device == "" || fs.Type == "" && fs.Command == "":
		return errors.New("want a device and a filesystem")
	case fs.Type != "" && !fileSystemType.MatchString(fs.Type):
		return errors.New("want a filesystem such as ext4")
	case fs.Command == "":
		return nil
	case strings.Contains(fs.command("", ""), "%"):
		return errors.New("cmd: want each % to be part of %(device)s, %(filesystem)s, %(label)s or %%")
	case !strings.Contains(fs.Command, "%(device)s") && !strings.Contains(fs.Command, fs.Device):
		return errors.New("cmd: want it to name the device, as %(device)s, since only that one is known to be blank")
	}
	return nil
}

// command fills in Command, with percent for each %%.
func (fs FileSystem) command(device, percent string) string {
	label := strings.ReplaceAll(fs.Label, "%", percent)
	return strings.NewReplacer("%%", percent, "%(device)s", device, "%(filesystem)s", fs.Type, "%(label)s", label).Replace(fs.Command)
}

// hasType reports whether s is the kind of file system that fs asks for.
func (fs FileSystem) hasType(s signature) bool {
	return s.Type != "" && (fs.Type == "" || s.Type == fs.Type || s.Type == "vfat" && isFAT(fs.Type))
}

func isFAT(kind string) bool { return kind == "vfat" || kind == "fat" || kind == "msdos" }

// hasLabel allows for mkfs, which cuts a label that is too long.
func (fs FileSystem) hasLabel(s signature) bool {
	const extLabel, swapLabel = 16, 15
	cut := len(s.Label) == extLabel || s.Type == "swap" && len(s.Label) == swapLabel
	return s.Label == fs.Label || cut && strings.HasPrefix(fs.Label, s.Label)
}

// setUpFileSystem formats the first blank device among those that fs allows, unless one of them has the file system.
func (m *Manager) setUpFileSystem(ctx context.Context, fs FileSystem) error {
	if fs.Command == "" {
		if err := m.requireTool(fs.Type); err != nil {
			return err
		}
	}
	disk, ok, err := m.toPrepare(ctx, fs.Device)
	if !ok {
		return err
	}
	choices := m.choices(disk, fs.Partition)
	if len(choices) == 0 {
		if m.Host.Planned("format partition %s of %s, if disk_setup has made it", fs.Partition, fs.Device) {
			return nil
		}
		return fault.New(fault.Storage, "%s has no partition %s", fs.Device, fs.Partition).WithHint("add it to disk_setup")
	}
	fresh, err := m.asDelivered(ctx, disk)
	if err != nil {
		return err
	}
	var usable []device
	var held content
	for _, d := range choices {
		held, err = m.probe(ctx, d)
		if err != nil {
			return err
		}
		switch found := held.only(); {
		case held.blank(), found == unaskedSwap, m.isUnfinishedXFS(d, held):
			usable = append(usable, d)
		case fs.hasType(found) && (fs.hasLabel(found) || fs.Partition != "auto" && !fresh):
			if fs.Label != "" && fs.Command == "" && !fs.hasLabel(found) {
				m.warn("fs_setup: %s has %s already, and keeps its label %q", d.path(), found.Type, found.Label)
			}
			return nil
		case fresh && len(held.partitions) == 0:
			usable = append(usable, d)
		}
	}
	if len(usable) == 0 {
		m.warn("fs_setup: %s %s, so it is not formatted, whatever overwrite and replace_fs say", fs.Device, held)
		return nil
	}
	if reason := m.unavailable(usable[0]); reason != "" {
		m.warn("fs_setup: %s %s, so it is not formatted", usable[0].path(), reason)
		return nil
	}
	if fs.Command != "" {
		return m.runFormatCommand(ctx, fs, usable[0])
	}
	return m.format(ctx, usable[0].path(), fs.Type, fs.Label, fs.ExtraOpts...)
}

// choices returns the devices that an entry's partition allows, in order.
func (m *Manager) choices(disk device, partition string) []device {
	if isNumber(partition) && partition != "0" {
		p, ok := m.partitionOf(disk, partition)
		if !ok {
			return nil
		}
		return []device{p}
	}
	// The kernel shows an extended partition as a sector or two.
	partitions := slices.DeleteFunc(m.partitions(disk), func(p device) bool { return m.size(p) <= 4096 })
	if len(partitions) == 0 || partition == "none" {
		return []device{disk}
	}
	slices.SortFunc(partitions, func(a, b device) int { return cmp.Compare(m.number(a.sys+"/partition"), m.number(b.sys+"/partition")) })
	return partitions
}

// isUnfinishedXFS recognises what a killed mkfs.xfs leaves. Unlike the other tools it writes
// its signature first, with a flag that it clears last. Linux mounts none that has the flag.
func (m *Manager) isUnfinishedXFS(d device, held content) bool {
	const inProgress = 126 // sb_inprogress in the superblock
	if held.only().Type != "xfs" || len(held.holders) > 0 {
		return false
	}
	f, err := m.Host.Open(d.path())
	if err != nil {
		return false
	}
	defer f.Close()
	superblock := make([]byte, inProgress+1)
	_, err = io.ReadFull(f, superblock)
	return err == nil && string(superblock[:4]) == "XFSB" && superblock[inProgress] == 1
}

// runFormatCommand keeps the command out of the arguments, since it may hold a passphrase.
func (m *Manager) runFormatCommand(ctx context.Context, fs FileSystem, d device) error {
	var stderr strings.Builder
	err := m.Host.Exec(ctx, host.Command{
		Argv: []string{"sh", "-c", `eval "$FS_SETUP_CMD"`}, Env: []string{"FS_SETUP_CMD=" + fs.command(d.path(), "%")}, Stderr: &stderr,
	})
	if err != nil {
		return fmt.Errorf("the cmd for %s: %w: %.500s", d.path(), err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return nil
}
