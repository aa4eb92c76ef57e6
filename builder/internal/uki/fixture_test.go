package uki

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

const (
	kernelVersion = "6.12.0-test"
	moduleDir     = "/usr/lib/modules/" + kernelVersion + "/"
	stubPath      = stubDir + "/linuxx64.efi.stub"
	partUUID      = "0b6c1f0e-58a2-4c57-9d31-7e4f2a9c8b10"
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func run(t *testing.T, stdin []byte, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdin, cmd.Stderr, cmd.Env = bytes.NewReader(stdin), &stderr, append(os.Environ(), "LC_ALL=C")
	out, err := cmd.Output()
	if err != nil || strings.Contains(strings.ToLower(stderr.String()), "warning") {
		t.Fatalf("%s %q: %v\n%s%s", name, args, err, out, &stderr)
	}
	return string(out)
}

func noise(seed byte, size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return string(b)
}

// newStub returns a PE binary of one section, which edit may alter.
func newStub(t testing.TB, edit func(*peHeaders)) string {
	t.Helper()
	h := peHeaders{
		Signature: [4]byte{'P', 'E'},
		File: pe.FileHeader{
			Machine: pe.IMAGE_FILE_MACHINE_AMD64, NumberOfSections: 1, SizeOfOptionalHeader: 240,
			Characteristics: pe.IMAGE_FILE_EXECUTABLE_IMAGE,
		},
		Optional: pe.OptionalHeader64{
			Magic: pe32Plus, AddressOfEntryPoint: 0x1000, SectionAlignment: 0x1000, FileAlignment: 0x200,
			SizeOfImage: 0x2000, SizeOfHeaders: 0x400, Subsystem: pe.IMAGE_SUBSYSTEM_EFI_APPLICATION, NumberOfRvaAndSizes: 16,
		},
	}
	edit(&h)
	stub := []byte(strings.Repeat("\x00", 0x400) + noise(0, 0x200))
	must(binary.Encode(stub, binary.LittleEndian, struct {
		DOS  dosHeader
		PE   peHeaders
		Text pe.SectionHeader32
	}{dosHeader{Magic: [2]byte{'M', 'Z'}, PEOffset: 64}, h, pe.SectionHeader32{
		Name: [8]byte{'.', 't', 'e', 'x', 't'}, VirtualAddress: 0x1000, VirtualSize: 0x200,
		PointerToRawData: 0x400, SizeOfRawData: 0x200, Characteristics: pe.IMAGE_SCN_CNT_CODE | pe.IMAGE_SCN_MEM_READ,
	}}))(t)
	return string(stub)
}

// files is a root file system: content by path.
type files map[string]string

// newFiles has a kernel with most of its drivers as modules.
func newFiles(t *testing.T) files {
	t.Helper()
	f := files{
		stubPath:                         newStub(t, func(*peHeaders) {}),
		"/boot/vmlinuz-" + kernelVersion: noise(1, 1<<20+3),
		"/usr/lib/os-release":            "ID=debian\n",
		moduleDir + "modules.builtin":    "kernel/virtio_pci.ko\nkernel/nvme.ko\n",
		moduleDir + "modules.dep": `kernel/ext4.ko: kernel/jbd2.ko
kernel/jbd2.ko:
kernel/crc32c-intel.ko:
kernel/crc32c_generic.ko:
kernel/virtio_blk.ko.xz:
kernel/scsi_common.ko.zst:
kernel/scsi_mod.ko.gz: kernel/scsi_common.ko.zst
kernel/sd_mod.ko: kernel/scsi_mod.ko.gz kernel/scsi_common.ko.zst
kernel/virtio_scsi.ko: kernel/scsi_common.ko.zst kernel/scsi_mod.ko.gz
kernel/hv_vmbus.ko:
kernel/hv_storvsc.ko: kernel/hv_vmbus.ko kernel/scsi_mod.ko.gz kernel/scsi_common.ko.zst
kernel/pci-hyperv.ko: kernel/hv_vmbus.ko
kernel/xen-blkfront.ko:
kernel/early.ko:
kernel/late.ko: kernel/xen-blkfront.ko
kernel/nfs.ko:
`,
		moduleDir + "modules.softdep": `# A comment.
softdep xen-blkfront nfs pre: some-alias absent post: late
softdep absent pre: nfs
`,
		moduleDir + "modules.alias": `# A comment.
alias fs-ext4 ext4
alias crc32c crc32c_intel
alias crc32c crc32c_generic
alias virtio:d00000002v* virtio_blk
alias virtio:d00000008v* virtio_scsi
alias scsi:t-0x00* sd_mod
alias scsi:t-0x0e* sd_mod
alias acpi*:VMBUS:* hv_vmbus
alias vmbus:01 hv_storvsc
alias vmbus:02 pci_hyperv
alias xen:vbd xen_blkfront
alias some_alias early
alias fs-nfs nfs
`,
	}
	for line := range strings.Lines(f[moduleDir+"modules.dep"]) {
		p, _, _ := strings.Cut(line, ":")
		content := "\x7fELF" + moduleName(p)
		for suffix, tool := range map[string]string{".xz": "xz", ".zst": "zstd", ".gz": "gzip"} {
			if strings.HasSuffix(p, suffix) {
				content = run(t, []byte(content), tool, "-c")
			}
		}
		f[moduleDir+p] = content
	}
	return f
}

func (f files) replace(p, from, to string) { f[p] = strings.ReplaceAll(f[p], from, to) }

func (f files) input(t *testing.T) Input {
	t.Helper()
	b := tree.NewBuilder()
	for p, content := range f {
		if err := b.Add(tree.NewFile(p, 0o644, []byte(content))); err != nil {
			t.Fatal(err)
		}
	}
	return Input{
		Root: must(tree.Merge(tree.Layer{Name: "base", Tree: b.Tree()}))(t), Arch: "amd64",
		KernelVersion: kernelVersion, CommandLine: writableCommandLine("amd64", partUUID, nil), Agent: []byte("the agent"),
	}
}

func newCache(t *testing.T) *cache.Cache {
	t.Helper()
	c := must(cache.Open(t.TempDir()))(t)
	t.Cleanup(func() { c.Close() })
	return c
}

// archiveOf returns the initramfs without its compression.
func archiveOf(t *testing.T, c *Contents) []byte {
	t.Helper()
	return []byte(run(t, c.Initramfs, "gzip", "-d"))
}

func build(t *testing.T, in Input) []byte {
	t.Helper()
	return must(Build(t.Context(), newCache(t), in))(t)
}
