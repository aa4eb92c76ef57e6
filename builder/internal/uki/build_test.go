package uki

import (
	"bytes"
	"context"
	"debug/pe"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestUKIIsAWellFormedBinary(t *testing.T) {
	for arch, stub := range map[string]struct {
		name    string
		machine uint16
	}{"amd64": {"linuxx64", pe.IMAGE_FILE_MACHINE_AMD64}, "arm64": {"linuxaa64", pe.IMAGE_FILE_MACHINE_ARM64}} {
		f := newFiles(t)
		f[stubDir+"/"+stub.name+".efi.stub"] = newStub(t, func(h *peHeaders) { h.File.Machine = stub.machine })
		in := f.input(t)
		in.Arch = arch
		image := build(t, in)
		c := must(Parse(image))(t)
		if string(c.Kernel) != f["/boot/vmlinuz-"+kernelVersion] || c.CommandLine != in.CommandLine ||
			c.KernelVersion != kernelVersion || c.OSRelease != "ID=debian\n" {
			t.Errorf("%s: Parse does not give what went in", arch)
		}
		want := map[string]string{
			".text": noise(0, 0x200), ".linux": string(c.Kernel), ".initrd": string(c.Initramfs) + string(emptyListArchive),
			".cmdline": in.CommandLine, ".uname": kernelVersion, ".osrel": c.OSRelease,
		}
		file := must(pe.NewFile(bytes.NewReader(image)))(t)
		opt := file.OptionalHeader.(*pe.OptionalHeader64)
		offset, address := opt.SizeOfHeaders, opt.SizeOfHeaders
		for _, s := range file.Sections {
			if s.Offset != offset || s.Size%opt.FileAlignment != 0 || s.VirtualAddress < address ||
				s.VirtualAddress%opt.SectionAlignment != 0 {
				t.Errorf("%s: a gap, overlap or wrong alignment at %+v", arch, s.SectionHeader)
			}
			offset, address = s.Offset+s.Size, s.VirtualAddress+s.VirtualSize
			if string(must(s.Data())(t)[:s.VirtualSize]) != want[s.Name] {
				t.Errorf("%s: %s has the wrong content", arch, s.Name)
			}
		}
		if len(file.Sections) != len(want) || int(offset) != len(image) || opt.SizeOfImage < address ||
			opt.SizeOfImage%opt.SectionAlignment != 0 {
			t.Errorf("%s: %d sections end at %d of %d bytes, and at address %d of %d", arch, len(file.Sections), offset,
				len(image), address, opt.SizeOfImage)
		}
	}
}

func TestUKICanBeSigned(t *testing.T) {
	dir := t.TempDir()
	key, cert, path := filepath.Join(dir, "key"), filepath.Join(dir, "cert"), filepath.Join(dir, "efi")
	run(t, nil, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", key, "-out", cert)
	sign := func(binary []byte) []byte {
		if err := os.WriteFile(path, binary, 0o600); err != nil {
			t.Fatal(err)
		}
		run(t, nil, "sbsign", "--key", key, "--cert", cert, "--output", path+".signed", path)
		run(t, nil, "sbverify", "--cert", cert, path+".signed")
		return must(os.ReadFile(path + ".signed"))(t)
	}
	f := newFiles(t)
	image := build(t, f.input(t))
	if c := must(Parse(sign(image)))(t); c.CommandLine != f.input(t).CommandLine {
		t.Errorf("once signed, the command line reads %q", c.CommandLine)
	}
	f[stubPath] = string(sign([]byte(f[stubPath])))
	if !bytes.Equal(build(t, f.input(t)), image) {
		t.Error("something is left of the stub's own signature")
	}
}

func TestUKIChangesLittle(t *testing.T) {
	in := newFiles(t).input(t)
	in.Agent = []byte(noise(2, 1<<20))
	first := build(t, in)
	if !bytes.Equal(first, build(t, in)) {
		t.Fatal("two builds with empty caches differ")
	}
	for _, c := range []struct {
		line   string
		blocks int
	}{
		{writableCommandLine("amd64", strings.ReplaceAll(partUUID, "0", "d"), nil), 2}, // the first has the checksum
		{writableCommandLine("amd64", partUUID, []string{strings.Repeat("x", 1000)}), 2},
	} {
		in.CommandLine = c.line
		changed, second := map[int]bool{}, build(t, in)
		for i := range first {
			if first[i] != second[i] {
				changed[i>>19] = true
			}
		}
		if len(changed) != c.blocks {
			t.Errorf("%q changes the 512 KiB blocks %v, want %d of them", c.line, changed, c.blocks)
		}
	}
}

func TestNoDeviceNames(t *testing.T) {
	in := newFiles(t).input(t)
	c := must(Parse(build(t, in)))(t)
	names := regexp.MustCompile(`/dev/|\b(sd|vd|xvd)[a-z][0-9]*\b|nvme[0-9]`)
	for _, text := range []string{c.CommandLine, writableCommandLine("arm64", partUUID, nil), string(archiveOf(t, c))} {
		if name := names.FindString(text); name != "" {
			t.Errorf("found %q in %.80q", name, text)
		}
	}
}

func TestCommandLine(t *testing.T) {
	for arch, console := range map[string]string{"amd64": "console=ttyS0", "arm64": "console=ttyAMA0"} {
		line := writableCommandLine(arch, partUUID, []string{"panic=0", "a=b"})
		if !strings.HasPrefix(line, "root=PARTUUID="+partUUID+" rw ") || !strings.HasSuffix(line, " panic=0 a=b") ||
			!strings.Contains(line, console) || strings.Count(line, "console=") != 1 {
			t.Errorf("%s: %q", arch, line)
		}
	}
}

func TestSerialConsoleOfTheRecipeReplacesOurs(t *testing.T) {
	for extra, want := range map[string]bool{"console=ttyS1,115200": false, "console=tty0": true, "console=ttyAMA1": true} {
		if line := writableCommandLine("amd64", partUUID, []string{extra}); strings.Contains(line, "console=ttyS0") != want {
			t.Errorf("with %s: %q", extra, line)
		}
	}
}

func TestUKINamesWhatIsWrong(t *testing.T) {
	const dep, alias = moduleDir + "modules.dep", moduleDir + "modules.alias"
	stub := func(edit func(*peHeaders)) func(files) { return func(f files) { f[stubPath] = newStub(t, edit) } }
	for text, edit := range map[string]func(files){
		"built in: hv_storvsc (for Azure); set base.kernel": func(f files) { f.replace(dep, "hv_storvsc", "other") },
		"built in: virtio_pci (for QEMU and GCE), nvme (":   func(f files) { f[moduleDir+"modules.builtin"] = "" },
		"ext4 needs jbd2":                func(f files) { f.replace(dep, "kernel/jbd2.ko:\n", "") },
		"nothing that would load sd_mod": func(f files) { f.replace(alias, "sd_mod", "other") },
		"the module jbd2 is in":          func(f files) { delete(f, moduleDir+"kernel/jbd2.ko") },
		"jbd2.ko: it is not an ELF file": func(f files) { f[moduleDir+"kernel/jbd2.ko"] = "text" },
		"virtio_blk.ko.xz: ":             func(f files) { f.replace(moduleDir+"kernel/virtio_blk.ko.xz", "virtio", "broken") },
		"has no " + dep:                  func(f files) { delete(f, dep) },
		"has no /boot/vmlinuz":           func(f files) { delete(f, "/boot/vmlinuz-"+kernelVersion) },
		"systemd-boot-efi":               func(f files) { delete(f, stubPath) },
		"in the section .osrel":          func(f files) { f["/etc/os-release"] = "" },
		"not an EFI binary":              func(f files) { f[stubPath] = "text" },
		"a section .linux already":       func(f files) { f.replace(stubPath, ".text\x00", ".linux") },
		"another architecture":           stub(func(h *peHeaders) { h.File.Machine = pe.IMAGE_FILE_MACHINE_ARM64 }),
		"no room for 5 more":             stub(func(h *peHeaders) { h.Optional.SizeOfHeaders = 0x200 }),
		"alignments of 0":                stub(func(h *peHeaders) { h.Optional.FileAlignment = 0 }),
	} {
		f := newFiles(t)
		edit(f)
		_, err := Build(t.Context(), newCache(t), f.input(t))
		wantError(t, err, text)
	}
	for text, edit := range map[string]func(*Input){
		`"s390x"`:           func(in *Input) { in.Arch = "s390x" },
		"agent is empty":    func(in *Input) { in.Agent = nil },
		"limit is 2047":     func(in *Input) { in.CommandLine = strings.Repeat("x", 2048) },
		"control character": func(in *Input) { in.CommandLine += "\nro" },
		"unclosed quote":    func(in *Input) { in.CommandLine += ` a="b` },
	} {
		in := newFiles(t).input(t)
		edit(&in)
		_, err := Build(t.Context(), newCache(t), in)
		wantError(t, err, text)
	}
}

func TestUKIStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Build(ctx, newCache(t), newFiles(t).input(t)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestReadingSurvivesCorruption(t *testing.T) {
	f := newFiles(t)
	_, err := Parse([]byte(f[stubPath]))
	wantError(t, err, "has no section .linux")

	image := build(t, f.input(t))
	for _, size := range []int{0, 63, 100, 400, 2000, len(image) - 1} {
		if _, err := Parse(image[:size:size]); err == nil {
			t.Errorf("the first %d bytes pass for an image", size)
		}
	}
	c := must(Parse(image))(t)
	archive := archiveOf(t, c)
	for _, whole := range [][]byte{c.Initramfs, archive} {
		for size := range len(whole) {
			if _, err := (&Contents{Initramfs: whole[:size]}).Files(); err == nil {
				t.Fatalf("the first %d of %d bytes pass for an initramfs", size, len(whole))
			}
		}
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, target := range []struct {
		bytes []byte
		read  func() error
	}{
		{image[:0x240], func() error { _, err := Parse(image); return err }},
		{archive, func() error { _, err := (&Contents{Initramfs: archive}).Files(); return err }},
	} {
		refused := 0
		for range 1000 {
			at := rng.IntN(len(target.bytes))
			old := target.bytes[at]
			target.bytes[at] = []byte{0, 0xff, 'F', '0'}[rng.IntN(4)]
			if target.read() != nil {
				refused++
			}
			target.bytes[at] = old
		}
		if refused == 0 {
			t.Error("no corruption was noticed")
		}
	}
}
