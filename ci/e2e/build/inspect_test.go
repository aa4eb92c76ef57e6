//go:build e2e && linux

package build

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/testenv"
)

// checkInspect holds what inspect says of a raw disk against what e2fsprogs and sgdisk do.
func checkInspect(p project, raw string) {
	t, d := p.t, disk{p.t, p.path(raw)}
	var in builder.Inspection
	must(t, json.Unmarshal([]byte(p.sh("nodebake inspect --json "+raw)), &in))
	for _, part := range in.Disk.Partitions {
		if offset, size := d.partition(part.Number); offset != part.Offset || size != part.Size {
			t.Errorf("sgdisk has %d bytes at %d for %+v", size, offset, part)
		}
		wantAll(t, strings.ToLower(testenv.Output(t, "sgdisk", "-i", strconv.Itoa(part.Number), d.path)), part.UUID, part.Type, "'"+part.Name+"'")
	}

	dump := testenv.Output(t, "dumpe2fs", d.root())
	field := func(name string) int64 {
		n, err := strconv.ParseInt(regexp.MustCompile(name + `: +(\d+)`).FindStringSubmatch(dump)[1], 10, 64)
		must(t, err)
		return n
	}
	// Each group has its inodes and two bitmaps, and some a copy of the superblock or of the descriptors.
	overhead := field("Total journal blocks") + int64(strings.Count(dump, "Inode table at"))*(field("Inode blocks per group")+2) +
		int64(strings.Count(dump, "superblock at")+strings.Count(dump, "Group descriptor at"))
	const block = 4096
	space, parts, sum := in.Disk.Space, map[string]int64{}, int64(0)
	for _, part := range space.Parts {
		parts[part.Name], sum = part.Size, sum+part.Size
	}
	if space.Size != field("Block count")*block || space.Free != field("Free blocks")*block || sum != space.Size-space.Free || sum != space.Used ||
		parts["file system overhead"] != overhead*block {
		t.Errorf("dumpe2fs has %d blocks, %d free and %d of overhead; inspect has %+v", field("Block count"), field("Free blocks"), overhead, space)
	}

	// The directories that this is used for have no hard links, which debugfs would copy.
	blocksUnder := func(path string) (size int64) {
		p.sh(fmt.Sprintf("rm -rf dump; mkdir dump; debugfs -R 'rdump %s dump' %q", path, d.root()))
		for line := range strings.Lines(p.sh(`find dump -mindepth 1 -type f -printf '%s\n' -o -type d -printf '1\n'; rm -rf dump`)) {
			n, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
			must(t, err)
			size += (n + block - 1) / block * block
		}
		return size
	}
	// Holes make a file smaller on the disk, and extent blocks and long directories larger.
	near := func(what string, got, want int64) {
		t.Logf("%s: %d bytes, and %d by debugfs", what, got, want)
		if got < want*97/100 || got > want*101/100 {
			t.Errorf("%s has %d bytes, want about %d", what, got, want)
		}
	}
	near("the store", parts["container images"], blocksUnder(imagestore.Root))
	near("Kubernetes", parts["Kubernetes"], blocksUnder("/usr/lib/nodebake/kubernetes"))
	var own, shared int64
	for _, image := range in.Disk.Images {
		own, shared = own+image.Size-image.Shared, shared+image.Shared
	}
	if store := parts["container images"]; own > store || own+shared < store-1<<20 {
		t.Errorf("the images have %d bytes of their own and %d shared, in a store of %d", own, shared, store)
	}

	installed := strings.Count(d.cat("/var/lib/dpkg/status"), " ok installed\n")
	wantAll(t, p.sh("nodebake inspect --packages "+raw), fmt.Sprintf(" %d (--packages", installed), "root=PARTUUID="+in.Disk.Partitions[1].UUID,
		"\nfile system overhead ", "%   ####", "/pause:", "\nopenssh-server ")
}

// checkDiff compares out/node.raw with itself in other forms, and then with one whose program was altered.
func checkDiff(p project) {
	diff := func(args string) (d builder.Differences) {
		p.t.Helper()
		must(p.t, json.Unmarshal([]byte(p.sh("nodebake diff --json "+args)), &d))
		return d
	}
	p.sh("nodebake diff --exit-code out/node.manifest.json out/node.raw")
	if d := diff("nodebake.lock out/node.raw"); !d.Same {
		p.t.Errorf("the image differs from its lock: %+v", d.Changes)
	}
	p.sh("cp --sparse=always out/node.raw altered.raw")
	testenv.Output(p.t, "debugfs", "-w", "-R", "zap_block -f /usr/bin/sudo -o 100 -l 1 -p 0xff 0", disk{p.t, p.path("altered.raw")}.root())
	want := []builder.FileChange{{Path: "/usr/bin/sudo", Kind: builder.Changed, What: []string{"content"}}}
	if d := diff("out/node.raw altered.raw"); d.Same || len(d.Changes) > 0 || !reflect.DeepEqual(d.Files, want) {
		p.t.Errorf("one altered byte gave %+v", d)
	}
	wantAll(p.t, p.sh("nodebake diff --files out/node.raw altered.raw; rm altered.raw"), "\nchanged   content   /usr/bin/sudo\n\nFiles: 1 changed.")
}
