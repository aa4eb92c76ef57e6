package extract

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

// archiveSources makes "plain", which every format can hold, and "rich", which only some can.
const archiveSources = `
mkdir -p plain/bin plain/empty plain/private
echo '#!/bin/sh' >plain/bin/tool; chmod 755 plain/bin/tool
echo secret >plain/private/token; chmod 600 plain/private/token; chmod 700 plain/private
seq 2000 >'plain/a file'; : >plain/nothing
ln -s bin/tool plain/link; ln plain/bin/tool plain/hard
cp -a plain rich
long=$(printf 'n%.0s' {1..120}); mkdir -p rich/$long/$long; echo deep >rich/$long/$long/$long; ln -s $long/$long/$long rich/far
echo accent >rich/café
for i in 1 2 3 4 5 6; do echo data | dd of=rich/sparse bs=64k seek=$((i * 2)) conv=notrunc status=none; done; truncate -s 1M rich/sparse
`

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", "set -o pipefail; umask 022\n"+script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LC_ALL=C.UTF-8", "GIT_CONFIG_GLOBAL=/dev/null")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// listing describes unpacked files, a line each.
type listing struct {
	lines []string
	// firstNames has the first name of each file with hard links.
	firstNames map[uint64]string
}

func (l *listing) add(name string, mode uint32, inode uint64, content string) {
	if l.firstNames[inode] == "" || inode == 0 {
		l.firstNames[inode] = name
	}
	l.lines = append(l.lines, fmt.Sprintf("%q %o %s, the same as %q", name, mode, content, l.firstNames[inode]))
}

func listHost(t *testing.T, dir string, umask uint32) []string {
	l := listing{firstNames: map[uint64]string{}}
	layertest.Must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		mode, content := uint32(stat.Mode)&0o7777&^umask, "directory" //nolint:unconvert // Mode has another type on macOS
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			mode, content = 0o777, "-> "+fakeregistry.Must(os.Readlink(name))
		case info.Mode().IsRegular():
			content = fmt.Sprintf("%x", sha256.Sum256(fakeregistry.Must(os.ReadFile(name))))
		}
		l.add(strings.TrimPrefix(name, dir+"/"), mode, stat.Ino, content)
		return nil
	}))
	return l.lines
}

func listExtracted(t *testing.T, archive []byte) ([]string, error) {
	c := layertest.Cache(t, t.TempDir())
	blob := fakeregistry.Must(c.Put(bytes.NewReader(archive)))
	taken, _, err := Archive.Cached(t.Context(), c, blob.SHA256, func() (cache.Blob, error) { return blob, nil })
	if err != nil {
		return nil, err
	}
	l := listing{firstNames: map[uint64]string{}}
	for _, e := range taken.Entries[1:] {
		content := "directory"
		switch e.Type {
		case tree.Symlink:
			content = "-> " + e.Target
		case tree.File:
			content = fmt.Sprintf("%x", sha256.Sum256(fakeregistry.Must(e.ReadAll())))
		}
		l.add(strings.TrimPrefix(e.Path, "/"), e.Mode, uint64(e.LinkID), content)
	}
	return l.lines, nil
}

// compareWith unpacks an archive with a command and with extract, which does not give the permissions in umask.
func compareWith(t *testing.T, command string, umask uint32, archive []byte) {
	dir := t.TempDir()
	layertest.Must(t, os.WriteFile(dir+"/archive", archive, 0o644))
	shell(t, dir, "mkdir want; cd want; "+command)
	want := listHost(t, dir+"/want", umask)
	got, err := listExtracted(t, archive)
	layertest.Must(t, err)
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("extract gives\n%s\nand %s\n%s", strings.Join(got, "\n"), command, strings.Join(want, "\n"))
	}
}

// archivesFrom adds to archives the file "a" that each script writes.
func archivesFrom(t *testing.T, archives map[string][]byte, scripts map[string]string) map[string][]byte {
	dir := t.TempDir()
	shell(t, dir, archiveSources)
	for name, script := range scripts {
		shell(t, dir, "rm -f a a.zip; "+script)
		archives[name] = fakeregistry.Must(os.ReadFile(dir + "/a"))
	}
	return archives
}

func TestExtractAgreesWithTar(t *testing.T) {
	t.Parallel()
	oldDirectory := fakeregistry.File("dirX", "")
	oldDirectory.Mode = 0o755
	// Go's writer refuses a file whose name ends in a slash. The other change keeps the header's checksum.
	slashed := fakeregistry.Tar(oldDirectory, fakeregistry.File("dir/a", "a"))
	slashed[3], slashed[500] = '/', 'X'-'/'
	archives := archivesFrom(t, map[string][]byte{
		"a directory known by its slash": slashed,
		"the highest owner":              fakeregistry.Tar(fakeregistry.File("a", "a").Owner(1<<32-1, 1<<32-1)),
		"from macOS": fakeregistry.Tar(fakeregistry.File("._a", "\x00\x05\x16\x07"), fakeregistry.Member{Header: tar.Header{
			Name: "a", Mode: 0o644, Uid: 501, PAXRecords: map[string]string{"SCHILY.xattr.com.apple.quarantine": "0081", "LIBARCHIVE.creationtime": "1"},
		}}),
	}, map[string]string{
		"v7":                    "tar -cf a --format v7 plain",
		"ustar":                 "tar -cf a --format ustar -C plain .",
		"old GNU":               "tar -cSf a --format oldgnu rich",
		"GNU, sparse":           "tar -cSf a --format gnu rich",
		"pax, sparse 0.0":       "tar -cSf a --format pax --sparse-version 0.0 rich",
		"pax, sparse 0.1":       "tar -cSf a --format pax --sparse-version 0.1 rich",
		"pax, sparse 1.0":       "tar -cSf a --format pax --sparse-version 1.0 rich",
		"incremental":           "tar -czf a -g snapshot rich",
		"incremental, level 1":  "tar -cf /dev/null -g levels plain; tar -cf a -g levels plain rich",
		"incremental, pax":      "tar -cf a -G --format pax rich",
		"labelled":              "tar -cf a -V 'Backup of /srv, ../Monday' rich",
		"labelled, pax":         "tar -cf a -V Monday --format pax rich",
		"absolute names":        "tar -cPf a --transform 's,^,/,S' plain",
		"appended to":           "tar -cf a plain; tar -rf a --transform 's,a file,nothing,' 'plain/a file'",
		"a name given twice":    "tar -cf a plain plain/hard",
		"without directories":   "tar -cf a plain/bin/tool",
		"without its end":       "tar -cb1 plain | head -c -1024 >a",
		"large ids":             "tar -cf a --owner 1234567890 --group 4294967294 plain",
		"that holds a zip":      "zip -qr inner.zip plain; tar -cb1 -f a inner.zip",
		"git archive":           "g='git --git-dir repo --work-tree rich'; $g init -q; $g add -A; $g -c user.name=a -c user.email=a@b commit -qm a; $g archive --prefix p/ HEAD >a",
		"bsdtar":                "bsdtar -cf a rich",
		"bsdtar, pax":           "bsdtar -cf a --format pax rich",
		"bsdtar, padded gzip":   "bsdtar -czf - rich | cat >a",
		"bsdtar, padded bzip2":  "bsdtar -cjf - rich | cat >a",
		"bsdtar, padded xz":     "bsdtar -cJf - rich | cat >a",
		"busybox":               "busybox tar -cf a rich",
		"7-Zip":                 "7z a -ttar a.tar plain/bin 'plain/a file'; mv a.tar a",
		"gzip in parts":         "tar -c rich | split -b 300k --filter gzip >a",
		"bzip2 in parts":        "tar -c rich | split -b 300k --filter bzip2 >a",
		"xz in parts":           "tar -c rich | split -b 300k --filter xz >a",
		"zstd in parts":         "tar -c rich | split -b 300k --filter zstd >a",
		"two archives, one end": "{ tar -cb1 plain | head -c -1024 | gzip; tar -cz rich; } >a",
	})
	for name, archive := range archives {
		t.Run(name, func(t *testing.T) { compareWith(t, "tar -xpf ../archive --no-same-owner", 0, archive) })
	}
	// tar knows this compression only by a file's name.
	lzma := archivesFrom(t, map[string][]byte{}, map[string]string{"lzma": "tar -cf a --lzma plain"})["lzma"]
	compareWith(t, "tar -xpf ../archive --no-same-owner --lzma", 0, lzma)
}

// zipOf writes members that each hold their own name.
func zipOf(members ...zip.FileHeader) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, h := range members {
		content := []byte(h.Name)
		if strings.HasSuffix(h.Name, "/") || strings.HasSuffix(h.Name, `\`) {
			content = nil
		}
		h.CRC32, h.CompressedSize64, h.UncompressedSize64 = crc32.ChecksumIEEE(content), uint64(len(content)), uint64(len(content))
		fakeregistry.Must(fakeregistry.Must(w.CreateRaw(&h)).Write(content))
	}
	fakeregistry.Check(w.Close())
	return out.Bytes()
}

func TestExtractAgreesWithUnzip(t *testing.T) {
	t.Parallel()
	const unix, ntfs, readOnly, directory, archived = 3 << 8, 10 << 8, 0x01, 0x10, 0x20
	unicodePath := append(binary.LittleEndian.AppendUint32([]byte("up\x0a\x00\x01"), crc32.ChecksumIEEE([]byte("caf\x82"))), "café"...)
	archives := archivesFrom(t, map[string][]byte{
		"Java, with no modes":    zipOf(zip.FileHeader{Name: "dir/"}, zip.FileHeader{Name: "dir/a"}),
		"PowerShell's backslash": zipOf(zip.FileHeader{Name: `empty\`, ExternalAttrs: directory}, zip.FileHeader{Name: `dir\sub\a`}),
		"a backslash from Unix":  zipOf(zip.FileHeader{Name: `a\x2db.mount`, CreatorVersion: unix, ExternalAttrs: 0o100644 << 16}),
		"Windows' attributes":    zipOf(zip.FileHeader{Name: "a", ExternalAttrs: archived}, zip.FileHeader{Name: "b", ExternalAttrs: readOnly}),
		"NTFS":                   zipOf(zip.FileHeader{Name: "a", CreatorVersion: ntfs, ExternalAttrs: archived}),
		"Python, with no type":   zipOf(zip.FileHeader{Name: "a", CreatorVersion: unix, ExternalAttrs: 0o600 << 16}),
		"a name with a second":   zipOf(zip.FileHeader{Name: "caf\x82", Extra: unicodePath}),
		"macOS' resource forks":  zipOf(zip.FileHeader{Name: "a"}, zip.FileHeader{Name: "__MACOSX/._a"}),
	}, map[string]string{
		"zip":                    "zip -qry a rich; mv a.zip a",
		"stored":                 "zip -qr0 a plain; mv a.zip a",
		"zip64":                  "zip -qry -fz a plain; mv a.zip a",
		"streamed":               "zip -qr - plain | cat >a",
		"bzip2":                  "zip -qr -Z bzip2 a plain; mv a.zip a",
		"DOS names":              "zip -qrk a plain/bin; mv a.zip a",
		"a comment":              "echo hello | zip -qrz a plain; mv a.zip a",
		"after a script":         "zip -qr a plain; { echo '#!/bin/sh'; cat a.zip; } >a",
		"self-extracting":        "zip -qr b plain; cat $(command -v unzipsfx) b.zip >a.zip; zip -qA a.zip; mv a.zip a",
		"split into one segment": "zip -qr -s 10m a plain; mv a.zip a",
		"bsdtar":                 "bsdtar -cf - --format zip rich | cat >a",
		"7-Zip":                  "7z a -tzip a.zip plain/bin plain/private; mv a.zip a",
	})
	for name, archive := range archives {
		// unzip exits with 1 after a warning.
		t.Run(name, func(t *testing.T) { compareWith(t, "unzip -q ../archive || [[ $? == 1 ]]", 0o022, archive) })
	}
}

// unzip makes a file with no mode unreadable, and what it makes of code page 437 depends on who built it.
func TestExtractWhereUnzipIsNoReference(t *testing.T) {
	got, err := listExtracted(t, zipOf(zip.FileHeader{Name: "a", CreatorVersion: 3 << 8}, zip.FileHeader{Name: "caf\x82"}))
	if err != nil || !strings.HasPrefix(got[0], `"a" 644 `) || !strings.HasPrefix(got[1], `"café" `) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestExtractNamesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	for want, archive := range archivesFrom(t, map[string][]byte{
		"points outside the archive":      zipOf(zip.FileHeader{Name: `..\..\a`}),
		"neither a tar nor a zip archive": []byte("<html>Not found</html>"),
		"holds nothing":                   zipOf(),
	}, map[string]string{
		"is encrypted":          "zip -qr -P word a plain; mv a.zip a",
		"method 9":              "7z a -tzip -mm=Deflate64 a.zip 'plain/a file'; mv a.zip a",
		"cut short":             "zip -qr - plain >b; head -c 2000 b >a",
		"another volume":        "tar -cM -L 600 -f first -f a rich </dev/null",
		"unexpected EOF":        "tar -cz rich >b; head -c -4 b >a",
		"gzip: invalid header":  "{ tar -cz plain; echo what follows is no padding; } >a",
		"it is a 7z archive":    "7z a a.7z plain/bin; mv a.7z a",
		"compressed with lzip;": "bsdtar --lzip -cf a plain",
	}) {
		_, err := listExtracted(t, archive)
		layertest.WantError(t, err, want)
		if !errors.Is(err, ErrArchive) {
			t.Errorf("%v is not an ErrArchive", err)
		}
	}
}
