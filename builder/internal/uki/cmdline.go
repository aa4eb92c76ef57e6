package uki

import (
	"debug/pe"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/nodebake/nodebake/internal/initrd"
)

// maxCommandLine is COMMAND_LINE_SIZE on x86 and arm64, less the final NUL.
const maxCommandLine = 2047

// architecture is what differs in booting from one CPU to another.
type architecture struct {
	stub    string // systemd's, in stubDir
	machine uint16 // in a PE header
	args    []string
}

func architectureOf(name string) (architecture, error) {
	switch name {
	case "amd64":
		return architecture{"linuxx64.efi.stub", pe.IMAGE_FILE_MACHINE_AMD64, []string{
			// QEMU and all three clouds record the first serial port, at whatever speed.
			"console=ttyS0,115200n8",
			// The check panics if the host takes the CPU away while it runs.
			"no_timer_check",
		}}, nil
	case "arm64":
		// The serial port's name differs between clouds. Without console=, the
		// kernel takes the one that the firmware names.
		return architecture{"linuxaa64.efi.stub", pe.IMAGE_FILE_MACHINE_ARM64, nil}, nil
	}
	return architecture{}, fmt.Errorf("no way to boot is known for the architecture %q", name)
}

// CommandLine returns the kernel's command line. The extra words come last,
// where they override ours. An unknown architecture is reported by UKI.
func CommandLine(arch, rootPartUUID string, extra []string) string {
	return commandLine(arch, []string{"root=PARTUUID=" + rootPartUUID, "rw"}, extra)
}

// SealedCommandLine is CommandLine for a verified root.
func SealedCommandLine(arch, rootPartUUID, rootHash, statePartUUID string, extra []string) string {
	return commandLine(arch, []string{
		"root=PARTUUID=" + rootPartUUID, "ro", initrd.RootHashParameter + "=" + rootHash, initrd.StateParameter + "=" + statePartUUID,
		// Seeing the hash, systemd would set dm-verity up a second time.
		"systemd.verity=no",
	}, extra)
}

func commandLine(arch string, root, extra []string) string {
	a, _ := architectureOf(arch)
	args := slices.Concat(root, a.args)
	args = append(args,
		// A serial console is slow. Errors, panics and failed units still reach it.
		"quiet",
		// Reboot after a panic, which is also how the initramfs gives up.
		"panic=10",
		// Network disks can stall for longer than the default 30 s. Azure asks for this value.
		"nvme_core.io_timeout=240",
	)
	return strings.Join(append(args, extra...), " ")
}

// checkCommandLine refuses what the stub or the kernel would cut short without a word.
func checkCommandLine(line string) error {
	switch {
	case len(line) > maxCommandLine:
		return fmt.Errorf("the kernel's command line is %d bytes long, and the limit is %d: shorten base.kernelArgs", len(line), maxCommandLine)
	case strings.ContainsFunc(line, unicode.IsControl):
		return fmt.Errorf("the kernel's command line %q holds a control character: remove it from base.kernelArgs", line)
	case strings.Count(line, `"`)%2 != 0:
		return fmt.Errorf("the kernel's command line %q has an unclosed quote: close it in base.kernelArgs", line)
	}
	return nil
}
