package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/version"
)

func (v *verifier) partitions(context.Context) (_ string, err error) {
	if v.table, err = disk.Read(v.file, v.file.Size); err != nil {
		return "", err
	}
	detail := fmt.Sprintf("ESP %d MiB, root %d MiB", v.table.ESP.Size/mib, v.table.Root.Size/mib)
	if v.table.Sealed() {
		detail += fmt.Sprintf(", its hashes %d MiB, state %d MiB", v.table.Hash.Size/mib, v.table.State.Size/mib)
	}
	return detail, nil
}

func (v *verifier) rootFileSystem(ctx context.Context) (string, error) {
	return v.fileSystem(ctx, v.table.Root)
}

// fileSystem checks the ext4 in one partition.
func (v *verifier) fileSystem(ctx context.Context, p disk.Partition) (string, error) {
	volume := v.file.Section(p.Offset, p.Size)
	fsys, err := ext4.Open(volume)
	if errors.Is(err, ext4.ErrUnclean) || err == nil && fsys.WasMounted() {
		return "", errors.New(`this disk has been booted or mounted, so it is no longer the image that was built; on a running node, use "nodebake-agent check"`)
	} else if err != nil {
		return "", err
	}
	var found findings
	entries, err := ext4.Check(ctx, volume, p.Size, found.add)
	return fmt.Sprintf("%d entries, %d MiB used; all metadata is sound, and free space is zeros", entries, fsys.Used()/mib), found.unless(err)
}

func (v *verifier) bootRecords(ctx context.Context) (string, error) {
	var found findings
	err := v.table.Check(ctx, v.file, v.file.Size, v.ids.ESPSerial, found.add)
	return "the MBR, both GPTs and the ESP's FAT are as written", found.unless(err)
}

func (v *verifier) kernelImage(context.Context) (string, error) {
	raw, err := v.table.ReadUKI(v.file)
	if err != nil {
		return "", err
	}
	m := v.manifest
	uki, err := boot.Check(raw, boot.Origin{ReadFile: v.root.ReadFile, Arch: m.Arch, KernelVersion: m.Kernel})
	if err != nil {
		return "", err
	}
	return "Linux " + uki.KernelVersion + "; the stub, the agent and the modules are the root's", v.commandLine(uki)
}

func (v *verifier) commandLine(uki *boot.Contents) error {
	m, line := v.manifest, uki.CommandLine
	ids, err := v.namedIDs(uki)
	if err != nil {
		return err
	}
	switch want := boot.CommandLineOf(m, ids); {
	case !slices.Contains(strings.Fields(line), "root=PARTUUID="+v.table.Root.UUID):
		return fmt.Errorf("its command line, %q, does not name this disk's root", line)
	case !strings.HasSuffix(line, strings.Join(m.KernelArgs, " ")):
		return fmt.Errorf("its command line, %q, does not end in the manifest's kernelArgs", line)
	case m.Nodebake == version.Release() && line != want: // another release may have other arguments of its own
		return fmt.Errorf("its command line is %q, not %q", line, want)
	}
	return nil
}
