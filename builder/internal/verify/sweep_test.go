package verify_test

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

var flips = flag.Int("flips", 2, "how many bytes of each region TestEveryFlippedByteIsFound flips")

// diskRegion is a range of a disk, and a pattern for how the error must name corruption in it.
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
		{0, sector, "MBR"},
		{446, 16, "MBR"},
		{sector, 92, "primary partition table"},
		{sector + 20, 4, "primary partition table"},
		{sector, 33 * sector, "primary partition table"},
		{d.Layout.Size - sector, sector, "backup partition table"},
		{d.Layout.Size - 33*sector, 32 * sector, "backup partition table"},
		{34 * sector, esp - 34*sector, "outside the partitions"},
		{root + d.Layout.RootSize, mib - 33*sector, "outside the partitions"},

		{esp, 90, "EFI system partition"},
		{esp + sector, sector, "reserved area"},
		{esp + 6*sector, 2 * sector, "reserved area"},
		{esp + 32*sector, 80, "EFI system partition"},
		{esp + 33*sector, fat - sector, "first FAT"},
		{esp + 32*sector + fat, 80, "second FAT"},
		{uki - 3*sector, 64, "EFI system partition"},
		{uki - sector, 96, "EFI system partition|" + verify.CheckUKI},
		{uki - 2*sector + 96, 416, "a directory of"},
		{uki + mib, 60 * mib, "free space of the EFI"},
		{uki, 0x260, verify.CheckUKI},
		{uki + 0x260, 0x3a0, "stub"},

		{root, 1024, "before the superblock"},
		{root + 1024, 1024, "superblock"},
		{root + 2048, 2048, "after the superblock"},
		{root + group, 1024, "backup of the superblock in group 1"},
		{root + group + 1024, 3072, "after the superblock in group 1"},
		{root + block, 128, "descriptor of group"},
		{root + block + 128, block - 128, "after the last group descriptor"},
		{root + group + block, 128, "backup of the group descriptors"},
		{at("stats", "block bitmap at "), block, "block bitmap of group 0"},
		{at("stats", "inode bitmap at "), block, "inode bitmap of group 0"},
		{root + group + 2*block, block, "block bitmap of group 1"},
		{root + group + 3*block, block, "inode bitmap of group 1"},
		{table, 256, "inode table of group 0"},
		{table + mib, mib, "inode table of group 0"},
		{table + group, 2 * mib, "inode table of group 1"},
		{at("imap /short", "located at block ") + number("imap /short", "offset "), 256, "/short"},
		{table + 7*256, 256, "journal"},
		{first("<8>"), 68, "superblock of the journal"},
		{first("<8>") + 68, 60 * mib, "the journal"},
		{root + 4*block, 100 * block, "free space of group 0"},
		{root + group + 4*mib, 100 * mib, "free space of group 1"},
		{root + 2*group, mib, "after the file system"},

		{first("/data"), 5000, "/data is changed: content"},
		{first("/data") + 5000, 2*block - 5000, "slack after the end of /data"},
		{first(snapshotFile), 100, snapshotFile},
		{first("/long"), 99, "/long is changed: target"},
		{first("/long") + 99, block - 99, "/long"},
		{first(manifests.ManifestPath), int64(len(d.document)), manifests.ManifestPath},
		{first(paths.FileList), 2000, paths.FileList},
		{at("stat /holey", `\(ETB0\):`), block, "/holey"},
		{at("stat /holey", "File ACL: "), block, "/holey"},
		{at("stat /holey", "File ACL: ") + block, 2 * block, "/holey"}, // the value that has an inode of its own
		{first("/etc"), block, "/etc"},
		{first("/indexed"), 48, "/indexed"},
		{first("/indexed") + 48, block - 56, "index of the directory /indexed"},
		{first("/indexed") + block, 2 * block, "/indexed"},
	}
	executable, err := pe.NewFile(bytes.NewReader(d.uki))
	check(d.t, err)
	for name, named := range map[string]string{
		".linux": "its kernel", ".uname": "names the kernel", ".initrd": "initramfs", ".osrel": "osrel", ".cmdline": "command line",
	} {
		s := executable.Section(name)
		start := uki + int64(s.Offset)
		regions = append(regions, diskRegion{start, int64(s.VirtualSize), named},
			diskRegion{start + int64(s.VirtualSize), int64(s.Size - s.VirtualSize), "padding"})
	}
	const gzipTime = 4 // which gzip's own checksum does not cover
	regions = append(regions, diskRegion{uki + int64(executable.Section(".initrd").Offset) + gzipTime, 4, "initramfs"})
	slices.SortFunc(regions, func(a, b diskRegion) int { return int(a.start - b.start) })
	return slices.DeleteFunc(regions, func(r diskRegion) bool { return r.length == 0 })
}

func TestEveryFlippedByteIsFound(t *testing.T) {
	d := newSmallDisk(t)
	regions := d.regions()
	check(t, d.verify())
	rng := rand.New(rand.NewPCG(1, 2))
	for _, r := range append(regions, diskRegion{0, d.Layout.Size, "."}) {
		named := regexp.MustCompile(r.named)
		for range *flips {
			at, bits := r.start+rng.Int64N(r.length), byte(1+rng.IntN(255))
			d.flip(at, bits)
			if err := d.verify(); err == nil || !named.MatchString(err.Error()) {
				t.Errorf("with the bits %#x of byte %d of %+v flipped, got %v", bits, at-r.start, r, err)
			}
			d.flip(at, bits)
		}
	}
}
