// Package uki builds, signs, reads and checks what firmware starts: a unified kernel image (UKI) of
// systemd's stub, the kernel, its command line and our initramfs.
package uki

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/arch"
)

const stubDir = "/usr/lib/systemd/boot/efi"

func kernelPath(version string) string { return "/boot/vmlinuz-" + version }

func modulesDir(version string) string { return path.Join("/usr/lib/modules", version) }

// osReleasePath returns the one of the two places that counts; see os-release(5).
func osReleasePath(readFile func(string) ([]byte, error)) string {
	if _, err := readFile("/etc/os-release"); errors.Is(err, fs.ErrNotExist) {
		return "/usr/lib/os-release"
	}
	return "/etc/os-release"
}

// Section names, from the UAPI Group's Unified Kernel Image specification.
const (
	sectionKernel      = ".linux"
	sectionInitramfs   = ".initrd"
	sectionOSRelease   = ".osrel"
	sectionVersion     = ".uname"
	sectionCommandLine = ".cmdline"
)

// Input is what a UKI is made from.
type Input struct {
	// Root gives the kernel, its modules with depmod's files, the stub, os-release and any CPU microcode.
	Root          *tree.View
	Arch          string // Debian's name
	KernelVersion string // as uname -r prints it
	CommandLine   string
	Agent         []byte // becomes /init
	// Sealed adds the modules that a verified root needs.
	Sealed bool
}

// Build returns an unsigned UKI. Command lines of one length
// give images of one size, which differ only in the command line and the checksum.
func Build(ctx context.Context, c *cache.Cache, in Input) ([]byte, error) {
	a, err := arch.Lookup(in.Arch)
	if err != nil {
		return nil, err
	}
	if err := validateCommandLine(in.CommandLine); err != nil {
		return nil, err
	}
	if len(in.Agent) == 0 {
		return nil, errors.New("build the initramfs: the agent is empty")
	}
	stubPath := path.Join(stubDir, a.Stub)
	stub, err := readRequired(in.Root, stubPath, "it comes with the package systemd-boot-efi")
	if err != nil {
		return nil, err
	}
	kernel, err := readRequired(in.Root, kernelPath(in.KernelVersion), "check base.kernel")
	if err != nil {
		return nil, err
	}
	kernel, err = bootableKernel(kernel)
	if err != nil {
		return nil, err
	}
	osRelease, err := readRequired(in.Root, osReleasePath(in.Root.ReadFile), "it comes with the package base-files")
	if err != nil {
		return nil, err
	}
	archive, err := initramfs(ctx, c, in)
	if err != nil {
		return nil, fmt.Errorf("build the initramfs: %w", err)
	}
	microcode, err := originOf(in).microcodeArchive()
	if err != nil {
		return nil, err
	}
	// Least changeable first, so that a section that grows moves little. The kernel
	// need not be last: the stub only runs it in place if it is older than 5.8.
	image, err := appendSections(stub, a.PE, []section{
		{sectionKernel, kernel},
		{sectionVersion, []byte(in.KernelVersion)},
		{sectionInitramfs, slices.Concat(microcode, archive, emptyListArchive)},
		{sectionOSRelease, osRelease},
		{sectionCommandLine, []byte(in.CommandLine)},
	})
	if err != nil {
		return nil, fmt.Errorf("build the UKI from %s: %w", stubPath, err)
	}
	return image, nil
}

func originOf(in Input) Origin {
	fileNames := func(dir string) (names []string) {
		for _, e := range in.Root.ReadDir(dir) {
			names = append(names, path.Base(e.Path))
		}
		return names
	}
	return Origin{ReadFile: in.Root.ReadFile, FileNames: fileNames, Arch: in.Arch, KernelVersion: in.KernelVersion}
}

// WithCommandLine returns a copy of an image from UKI that has another command line of the same length.
func WithCommandLine(image []byte, line string) ([]byte, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, err
	}
	i := p.find(sectionCommandLine)
	if i < 0 || int(p.sections[i].VirtualSize) != len(line) {
		return nil, fmt.Errorf("the UKI has no command line of %d bytes to replace", len(line))
	}
	image = slices.Clone(image)
	copy(image[p.sections[i].PointerToRawData:], line)
	p.setChecksum(image)
	return image, nil
}

func readRequired(root *tree.View, p, advice string) ([]byte, error) {
	content, err := root.ReadFile(p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the image has no %s: %s", p, advice)
	}
	return content, err
}
