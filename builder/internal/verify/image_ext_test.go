package verify_test

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

var flips = flag.Int("flips", 2, "how many bytes of each region TestEveryFlippedByteIsFound flips")

// diskRegion is a range of a disk, and a pattern for how Verify must name corruption in it.
type diskRegion struct {
	start, length int64
	named         string
}

// regions finds ext4's blocks with debugfs, and the UKI's sections with package pe.
func (d smallDisk) regions() []diskRegion {
	const sector, block, group = 512, 4096, 128 << 20
	root, esp := d.Layout.RootOffset, d.Layout.ESPOffset
	var fatSectors [4]byte
	_, err := d.file.ReadAt(fatSectors[:], esp+36)
	check(d.t, err)
	fat := sector * int64(binary.LittleEndian.Uint32(fatSectors[:]))
	located := d.debugfs("stat /data", "stat /holey", "stat /long", "stat /etc", "stat /indexed", "stat <8>", "stat "+snapshotFile,
		"stat "+manifests.ManifestPath, "stat "+paths.FileList, "ea_list /holey", "imap /short", "stats")
	// number returns what follows a pattern in the answer to a request.
	number := func(request, pattern string) int64 {
		_, answer, _ := strings.Cut(located, "debugfs: "+request)
		found := regexp.MustCompile(pattern + `(0x[0-9a-f]+|\d+)`).FindStringSubmatch(answer)
		if found == nil {
			d.t.Fatalf("no %s for %s in:\n%s", pattern, request, located)
		}
		n, err := strconv.ParseInt(found[1], 0, 64)
		check(d.t, err)
		return n
	}
	at := func(request, pattern string) int64 { return root + block*number(request, pattern) }
	first := func(p string) int64 { return at("stat "+p, `\(0[-\d]*\):`) }
	table, uki := at("stats", "inode table at "), esp+32*sector+2*fat+3*sector
	regions := []diskRegion{
		{0, sector, "MBR"}, {446, 16, "MBR"},
		{sector, 92, "primary partition table"}, {sector + 20, 4, "primary partition table"}, {sector, 33 * sector, "primary partition table"},
		{d.Layout.Size - sector, sector, "backup partition table"}, {d.Layout.Size - 33*sector, 32 * sector, "backup partition table"},
		{34 * sector, esp - 34*sector, "outside the partitions"}, {root + d.Layout.RootSize, mib - 33*sector, "outside the partitions"},

		{esp, 90, "EFI system partition"}, {esp + sector, sector, "reserved area"}, {esp + 6*sector, 2 * sector, "reserved area"},
		{esp + 32*sector, 80, "EFI system partition"}, {esp + 33*sector, fat - sector, "first FAT"}, {esp + 32*sector + fat, 80, "second FAT"},
		{uki - 3*sector, 64, "EFI system partition"}, {uki - sector, 96, "EFI system partition|kernel image"}, {uki - 2*sector + 96, 416, "a (folder|directory) of"},
		{uki + mib, 60 * mib, "free space of the EFI"}, {uki, 0x260, "kernel image"}, {uki + 0x260, 0x3a0, "stub"},

		{root, 1024, "before the superblock"}, {root + 1024, 1024, "superblock"}, {root + 2048, 2048, "after the superblock"},
		{root + group, 1024, "backup of the superblock in group 1"}, {root + group + 1024, 3072, "after the superblock in group 1"},
		{root + block, 128, "descriptor of group"}, {root + block + 128, block - 128, "after the last group descriptor"},
		{root + group + block, 128, "backup of the group descriptors"},
		{at("stats", "block bitmap at "), block, "block bitmap of group 0"}, {at("stats", "inode bitmap at "), block, "inode bitmap of group 0"},
		{root + group + 2*block, block, "block bitmap of group 1"}, {root + group + 3*block, block, "inode bitmap of group 1"},
		{table, 256, "inode table of group 0"}, {table + mib, mib, "inode table of group 0"}, {table + group, 2 * mib, "inode table of group 1"},
		{at("imap /short", "located at block ") + number("imap /short", "offset "), 256, "/short"}, {table + 7*256, 256, "journal"},
		{first("<8>"), 68, "superblock of the journal"}, {first("<8>") + 68, 60 * mib, "the journal"},
		{root + 4*block, 100 * block, "free space of group 0"}, {root + group + 4*mib, 100 * mib, "free space of group 1"},
		{root + 2*group, mib, "after the file system"},

		{first("/data"), 5000, "/data is changed: content"}, {first("/data") + 5000, 2*block - 5000, "slack after the end of /data"},
		{first(snapshotFile), 100, snapshotFile}, {first("/long"), 99, "/long is changed: target"}, {first("/long") + 99, block - 99, "/long"},
		{first(manifests.ManifestPath), int64(len(d.document)), manifests.ManifestPath}, {first(paths.FileList), 2000, paths.FileList},
		{at("stat /holey", `\(ETB0\):`), block, "/holey"}, {at("stat /holey", "File ACL: "), block, "/holey"},
		{at("stat /holey", "File ACL: ") + block, 2 * block, "/holey"}, // the value that has an inode of its own
		{first("/etc"), block, "/etc"}, {first("/indexed"), 48, "/indexed"}, {first("/indexed") + 48, block - 56, "index of the (folder|directory) /indexed"},
		{first("/indexed") + block, 2 * block, "/indexed"},
	}
	executable, err := pe.NewFile(bytes.NewReader(d.uki))
	check(d.t, err)
	for name, named := range map[string]string{".linux": "its kernel", ".uname": "names the kernel", ".initrd": "initramfs", ".osrel": "osrel", ".cmdline": "command line"} {
		s := executable.Section(name)
		start := uki + int64(s.Offset)
		regions = append(regions, diskRegion{start, int64(s.VirtualSize), named}, diskRegion{start + int64(s.VirtualSize), int64(s.Size - s.VirtualSize), "padding"})
	}
	const gzipTime = 4 // which gzip's own checksum does not cover
	regions = append(regions, diskRegion{uki + int64(executable.Section(".initrd").Offset) + gzipTime, 4, "initramfs"})
	slices.SortFunc(regions, func(a, b diskRegion) int { return int(a.start - b.start) })
	return slices.DeleteFunc(regions, func(r diskRegion) bool { return r.length == 0 })
}

func TestEveryFlippedByteIsFound(t *testing.T) {
	d := newSmallDisk(t)
	regions := d.regions()
	if got := d.errors(); got != "" {
		t.Fatal(got)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, r := range append(regions, diskRegion{0, d.Layout.Size, "."}) {
		for range *flips {
			at, bits := r.start+rng.Int64N(r.length), byte(1+rng.IntN(255))
			d.flip(at, bits)
			if got := d.errors(); !regexp.MustCompile(r.named).MatchString(got) {
				t.Errorf("with the bits %#x of byte %d of %+v flipped, got %q", bits, at-r.start, r, got)
			}
			d.flip(at, bits)
		}
	}
}

func TestVerifyFindsEditsWithRightChecksums(t *testing.T) {
	d := newSmallDisk(t)
	d.debugfs("sif /data mode 0104755", "sif /etc/machine-id uid 7", "ea_set /etc user.new 1", "ea_rm /holey user.block",
		"rm /short", "symlink /short elsewhere", "rm "+snapshotFile, "mkdir /long.d", "rm /long", "mkdir /long", "sif /usr/lib/os-release links_count 2")
	d.wantErrors("/data is changed: mode 4755, not 0644", "/second name is changed", "/etc/machine-id is changed: owner 7:0, not 0:0", "/etc is changed: xattrs",
		"/holey is changed: xattrs", `/short is changed: target "elsewhere", not "data"`, snapshotFile+" is missing", "/long.d is added",
		"/long is changed: type dir, not link", "wrong count of links")
}

func TestVerifyCapsItsLists(t *testing.T) {
	d := newSmallDisk(t)
	var requests []string
	for i := range 25 {
		requests = append(requests, fmt.Sprintf("sif /indexed/%0200d uid 1", i))
	}
	d.debugfs(requests...)
	d.wantErrors("(and 24 more)\n", "and 5 that are not listed")
	if strings.Count(d.errors(), "is changed") != 20 {
		t.Error(d.errors())
	}
}

func TestVerifySaysOnlyThatADiskWasBooted(t *testing.T) {
	for _, request := range []string{"ssv mnt_count 1", "feature needs_recovery"} {
		d := newSmallDisk(t)
		d.debugfs("rm /data", request)
		if got := d.errors(); !strings.Contains(got, "has been booted or mounted") || strings.Contains(got, "\n") {
			t.Errorf("after %s: %s", request, got)
		}
	}
}

func TestNoCheckPassesWithNothingToCompare(t *testing.T) {
	without := func(name string) func(*manifests.Manifest) {
		return func(m *manifests.Manifest) {
			m.Components = slices.DeleteFunc(m.Components, func(c manifests.Component) bool { return c.Name == name })
		}
	}
	for want, edit := range map[string]func(*manifests.Manifest){
		"files: the manifest names no list":                func(m *manifests.Manifest) { m.FileList = nil },
		"components: the manifest lists no nodebake-agent": func(m *manifests.Manifest) { m.Components = nil },
		"components: the manifest lists no containerd":     without("containerd"),
		"components: the manifest lists no kubelet 1.33.0": func(m *manifests.Manifest) { m.Kubernetes = append(m.Kubernetes, "1.33.0") },
		"components: the manifest lists no version":        func(m *manifests.Manifest) { m.Kubernetes = nil },
		"cached images: the manifest does not list":        func(m *manifests.Manifest) { m.Images = nil },
	} {
		newEditedDisk(t, edit).wantErrors(want)
	}
}

func TestUnreadableManifestBesideTheImageFails(t *testing.T) {
	d := newSmallDisk(t)
	check(t, os.Mkdir(strings.TrimSuffix(d.file.Name(), ".raw")+".manifest.json", 0o755))
	d.wantErrors("small.manifest.json: is a directory")
}

func TestSecretsFailUnlessAllowed(t *testing.T) {
	secrets := []tree.Entry{textFile("/etc/app/a.env", "TOKEN=k3x9qa.7hd02mzp4w8c1nvb\n"), textFile("/root/.netrc", "machine m login l password hunter2\n")}
	d := newSmallDisk(t, secrets...)
	d.wantErrors("/etc/app/a.env holds a join token", "/root/.netrc holds a password")
	if strings.Contains(d.errors(), "hunter2") {
		t.Error("the secret is in the report")
	}
	if got := d.errors("/etc/app/*.env"); strings.Contains(got, "a.env") || !strings.Contains(got, ".netrc") {
		t.Errorf("with one allowed: %s", got)
	}
	if got := d.errors("etc"); !strings.Contains(got, "not an absolute path") {
		t.Errorf("with a bad pattern: %s", got)
	}
	d = newSmallDisk(t, append(secrets, textFile("/usr/share/nodebake/allowed-secrets", "# On purpose.\r\n/etc/app\r\n"))...)
	if got := d.errors("/root"); got != "" {
		t.Error(got)
	}
	newSmallDisk(t, textFile("/etc/machine-id", "0123\n"), textFile("/etc/ssh/ssh_host_rsa_key", "")).wantErrors("share /etc/machine-id, /etc/ssh/ssh_host_rsa_key")
}

func TestContainerImagesAreNotSearched(t *testing.T) {
	if got := newSmallDisk(t, textFile(snapshotFile+".env", "TOKEN=k3x9qa.7hd02mzp4w8c1nvb\n")).errors(); got != "" {
		t.Error(got)
	}
}
