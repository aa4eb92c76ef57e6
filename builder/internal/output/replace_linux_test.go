package output

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

// anotherGroup returns a group that this user may give files to, beside their own.
func anotherGroup(t *testing.T) int {
	if os.Geteuid() == 0 {
		return 4242
	}
	groups := slices.DeleteFunc(fakeregistry.Must(os.Getgroups()), func(g int) bool { return g == os.Getegid() })
	if len(groups) == 0 {
		t.Fatal("this test needs root, or a user with a second group")
	}
	return groups[0]
}

// rebuildRaw writes the raw disk three times. The later rounds start from the spare.
func rebuildRaw(f *outputDir, d smallDisk, afterEach func()) {
	for range 3 {
		d.manifest.Release += "+"
		f.buildDisk(d, "raw", Options{})
		afterEach()
	}
}

func TestReplacedOutputsKeepOwnerGroupAndMode(t *testing.T) {
	d, f, group := newSmallDisk(t), newOutputDir(t), anotherGroup(t)
	rebuildRaw(f, d, func() {})
	const files = " small.raw small.manifest.json"
	f.want(fmt.Sprintf("chgrp %d", group)+files+"; chmod 640"+files, "")
	rebuildRaw(f, d, func() { f.want("stat -c %g:%a"+files+" | uniq", fmt.Sprintf("%d:640", group)) })

	// A new file inherits nothing from the spare.
	f.want("rm small.raw; touch new", "")
	rebuildRaw(f, d, func() { f.want("stat -c %u:%g:%a small.raw new | uniq | wc -l", "1") })
}

func TestReplacedOutputsKeepACLsAndXattrs(t *testing.T) {
	d, f := newSmallDisk(t), newOutputDir(t)
	rebuildRaw(f, d, func() {})
	// The owner may write, and the user 4242 read. See include/uapi/linux/posix_acl_xattr.h.
	const none = 0xffffffff
	entries := []uint32{2, 0x60001, none, 0x40002, 4242, 0x4, none, 0x40010, none, 0x20, none}
	acl := fakeregistry.Must(binary.Append(nil, binary.LittleEndian, entries))
	raw := filepath.Join(f.dir, "small.raw")
	xattrs := map[string][]byte{"system.posix_acl_access": acl, "user.team": []byte("nodes")}
	for name, value := range xattrs {
		check(t, unix.Setxattr(raw, name, value, 0))
	}
	check(t, unix.Setxattr(f.dir, "system.posix_acl_default", acl, 0))
	rebuildRaw(f, d, func() {
		got := make([]byte, 100)
		for name, want := range xattrs {
			if n, err := unix.Getxattr(raw, name, got); err != nil || !bytes.Equal(got[:n], want) {
				t.Errorf("the disk has lost %s: %v", name, err)
			}
		}
		if _, err := unix.Getxattr(filepath.Join(f.dir, "small.manifest.json"), "system.posix_acl_access", got); err == nil {
			t.Error("a file that had no ACL has gained one")
		}
	})
}

func TestOutputsAreWrittenThroughSymlinksAndBesideHardLinks(t *testing.T) {
	f := newOutputDir(t)
	f.want("mkdir -p big/disk; ln -s big/disk via; ln -s via/../bundle a.bundle.tar.zst", "")
	f.build("a", "one", Options{})
	f.want("ln big/bundle kept", "")
	f.build("a", "two", Options{})
	if written := f.build("a", "two", Options{}); written != "" {
		t.Errorf("a build with nothing changed wrote %q", written)
	}
	f.want("readlink a.bundle.tar.zst; cat big/bundle kept", "via/../bundle twoone")

	f.want("rm big/bundle; mkfifo big/bundle", "")
	if _, err := f.try("a", "three", Options{}); err == nil {
		t.Error("the build replaced a link to a pipe")
	}
	f.want("stat -L -c %F a.bundle.tar.zst", "fifo")
}

func TestCorruptStampGivesNoWrongChecksum(t *testing.T) {
	f, sums := newOutputDir(t), Options{Checksums: true}
	f.build("a", "one", sums)
	digest := fakeregistry.Must(os.ReadFile(filepath.Join(f.dir, "SHA256SUMS")))[:64]
	for _, file := range fakeregistry.Must(filepath.Glob(f.cache.Path(cache.Stamps, "*"))) {
		stamp := fakeregistry.Must(os.ReadFile(file))
		check(t, os.WriteFile(file, bytes.Replace(stamp, digest, bytes.Repeat([]byte("0"), 64), 1), 0o600))
	}
	f.build("a", "one", sums)
	f.want(checkSums, "a.bundle.tar.zst: OK a.spdx.json: OK")
}

// A failing disk changes a file and none of its times. Here the stamp is given the times of the changed file.
func TestSilentlyCorruptOutputIsWrittenAgain(t *testing.T) {
	f := newOutputDir(t)
	f.build("a", "one", Options{})
	out := &entry{File: File{Path: filepath.Join(f.dir, "a.bundle.tar.zst")}, inputs: "one"}
	file := fakeregistry.Must(os.OpenFile(out.Path, os.O_RDWR, 0))
	defer file.Close()
	stamps := newStamps(f.cache)
	out.checksum = stamps.read(out.Path).Checksum
	fakeregistry.Must(file.WriteString("0ne"))
	stamps.save(out, file)
	if written := f.build("a", "one", Options{}); written != "bundle" {
		t.Errorf("the build wrote %q", written)
	}
	f.want("cat a.bundle.tar.zst", "one")
}

func TestReadOnlyFileBehindASymlinkStays(t *testing.T) {
	f := newOutputDir(t)
	f.want("printf released >archived; chmod 444 archived; ln -s archived a.bundle.tar.zst", "")
	f.build("a", "one", Options{})
	f.want("cat archived a.bundle.tar.zst; echo; stat -c %a archived; find a.bundle.tar.zst -type f -perm -200",
		"releasedone 444 a.bundle.tar.zst")
}
