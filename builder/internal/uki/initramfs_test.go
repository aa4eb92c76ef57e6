package uki

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/initrd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

func TestInitramfsSatisfiesCpio(t *testing.T) {
	c := must(Parse(build(t, newFiles(t).input(t))))(t)
	archive := archiveOf(t, c)
	content := map[string]string{"init": "the agent"}
	want := []string{"dev", "dev/console", "init", "modules", "modules/index.json"}
	for name := range strings.FieldsSeq(`crc32c_generic crc32c_intel early ext4 hv_storvsc hv_vmbus jbd2 late
		pci_hyperv scsi_common scsi_mod sd_mod virtio_blk virtio_scsi xen_blkfront`) {
		want = append(want, "modules/"+name+".ko")
		content["modules/"+name+".ko"] = "\x7fELF" + name
	}
	if got := strings.Fields(run(t, archive, "cpio", "-t")); !slices.Equal(got, want) {
		t.Errorf("cpio lists %q, want %q", got, want)
	}
	listing := run(t, archive, "cpio", "-tvn")
	for _, line := range []string{`crw------- +1 0 +0 +5, +1 .* dev/console`, `-rwxr-xr-x +1 0 +0 +9 .* init`,
		`drwxr-xr-x .* modules`} {
		if !regexp.MustCompile(`(?m)^` + line + `$`).MatchString(listing) {
			t.Errorf("no line matches %s in\n%s", line, listing)
		}
	}
	listed := must(c.Files())(t)
	if len(listed) != len(want) {
		t.Errorf("Files gives %d entries, want %d", len(listed), len(want))
	}
	for name, data := range content {
		if got := run(t, archive, "cpio", "-i", "--to-stdout", name); got != data {
			t.Errorf("%s holds %q, want %q", name, got, data)
		}
		if !slices.Contains(listed, File{"/" + name, int64(len(data)), sha256.Sum256([]byte(data))}) {
			t.Errorf("Files lacks %s, or has it wrong", name)
		}
	}
}

func TestIndexHasDependenciesInOrder(t *testing.T) {
	c := must(Parse(build(t, newFiles(t).input(t))))(t)
	archive := archiveOf(t, c)
	var got []initrd.Driver
	if err := json.Unmarshal([]byte(run(t, archive, "cpio", "-i", "--to-stdout", initrd.IndexPath[1:])), &got); err != nil {
		t.Fatal(err)
	}
	driver := func(aliases, modules string) initrd.Driver {
		return initrd.Driver{Aliases: strings.Fields(aliases), Modules: strings.Fields(modules)}
	}
	want := []initrd.Driver{
		driver("fs-ext4", "crc32c_intel crc32c_generic jbd2 ext4"),
		driver("virtio:d00000002v*", "virtio_blk"),
		driver("scsi:t-0x00* scsi:t-0x0e*", "scsi_common scsi_mod sd_mod"),
		driver("virtio:d00000008v*", "scsi_common scsi_mod virtio_scsi"),
		driver("acpi*:VMBUS:*", "hv_vmbus"),
		driver("vmbus:01", "scsi_common scsi_mod hv_vmbus hv_storvsc"),
		driver("vmbus:02", "hv_vmbus pci_hyperv"),
		driver("xen:vbd", "early xen_blkfront late"),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestServerDriversNeedAServersKernel(t *testing.T) {
	f := newFiles(t)
	plain := build(t, f.input(t))
	add := func(name string) {
		f[moduleDir+"modules.dep"] += "kernel/" + name + ".ko: kernel/scsi_common.ko.zst\n"
		f[moduleDir+"modules.alias"] += "alias pci:" + name + " " + name + "\n"
		f[moduleDir+"kernel/"+name+".ko"] = "\x7fELF" + name
	}
	add("mpi3mr")
	if !bytes.Equal(build(t, f.input(t)), plain) {
		t.Error("a driver that Debian's cloud kernel has too changes the UKI")
	}
	add("megaraid_sas")
	f[moduleDir+"modules.softdep"] += "softdep megaraid_sas pre: early\n"
	index := run(t, archiveOf(t, must(Parse(build(t, f.input(t))))(t)), "cpio", "-i", "--to-stdout", initrd.IndexPath[1:])
	want := `{"aliases":["pci:megaraid_sas"],"modules":["early","scsi_common","megaraid_sas"],"server":true},` +
		`{"aliases":["pci:mpi3mr"],"modules":["scsi_common","mpi3mr"],"server":true}]`
	if !strings.HasSuffix(index, want) {
		t.Errorf("the index is %s, want it to end in %s", index, want)
	}
}

func TestMicrocodeComesFirstAndUncompressed(t *testing.T) {
	const intel, amd = "/usr/lib/firmware/intel-ucode/", "/usr/lib/firmware/amd-ucode/"
	f := newFiles(t)
	f[paths.Agent] = "the agent"
	plain := must(Parse(build(t, f.input(t))))(t).Initramfs
	f[intel+"06-55-04"], f[intel+"06-4f-01.initramfs"] = "skylake", "broadwell"
	f[amd+"microcode_amd_fam19h.bin"], f[amd+"README"] = "zen", "text"
	image := build(t, f.input(t))

	early, ok := bytes.CutSuffix(must(Check(image, f.origin(t)))(t).Initramfs, plain)
	if !ok {
		t.Fatal("the main archive does not follow the microcode")
	}
	for name, want := range map[string]string{"GenuineIntel.bin": "broadwellskylake", "AuthenticAMD.bin": "zen"} {
		if got := run(t, early, "cpio", "-i", "--to-stdout", "kernel/x86/microcode/"+name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	if at := bytes.Index(early, []byte("broadwell")); at%16 != 0 {
		t.Errorf("Intel's microcode starts at byte %d", at)
	}
	f[intel+"06-55-04"] = "newer"
	_, err := Check(image, f.origin(t))
	wantError(t, err, `GenuineIntel.bin" in its initramfs is not`)
}

func TestInitramfsIsCachedByItsInputs(t *testing.T) {
	c, f := newCache(t), newFiles(t)
	check := func(change string, in Input, entries int) {
		t.Helper()
		if !bytes.Equal(must(Build(t.Context(), c, in))(t), build(t, in)) {
			t.Errorf("%s: the cache changes the result", change)
		}
		if got := len(must(os.ReadDir(c.Path("trees")))(t)); got != entries {
			t.Errorf("%s: the cache has %d entries, want %d", change, got, entries)
		}
	}
	check("first build", f.input(t), 1)
	f[moduleDir+"kernel/nfs.ko"] += "x"
	in := f.input(t)
	in.CommandLine += " x"
	check("command line and an unused module", in, 1)
	in.Agent = []byte("another agent")
	check("agent", in, 2)
	f[moduleDir+"kernel/jbd2.ko"] += "x"
	check("module", f.input(t), 3)
	f[moduleDir+"modules.alias"] += "alias xen:new xen_blkfront\n"
	check("alias", f.input(t), 4)
}

func TestInitramfsIsZstdOnlyForAKernelThatReadsIt(t *testing.T) {
	f := newFiles(t)
	f["/boot/config-"+kernelVersion] = "CONFIG_RD_GZIP=y\n# CONFIG_RD_ZSTD is not set\n"
	want := archiveOf(t, must(Parse(build(t, f.input(t))))(t))

	f["/boot/config-"+kernelVersion] = "CONFIG_RD_GZIP=y\nCONFIG_RD_ZSTD=y\n"
	c := must(Parse(build(t, f.input(t))))(t)
	if c.Initramfs[0] != 0x28 || run(t, c.Initramfs, "zstd", "-d") != string(want) {
		t.Error("the initramfs is not the same archive in zstd")
	}
	if len(must(c.Files())(t)) == 0 {
		t.Error("Files lists nothing")
	}
}
