package imagetest

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

// Described writes a disk of 256 MiB with a manifest and some trees, and returns its path.
// As in a build, the manifest decides the UUIDs and the command line.
func Described(t testing.TB, m *manifests.Manifest, trees ...*tree.Tree) string {
	t.Helper()
	document, err := m.Marshal()
	check(t, err)
	layers := []tree.Layer{{Name: "manifest", Tree: Tree(t, tree.NewFile(manifests.ManifestPath, 0o644, document))}}
	for _, content := range trees {
		layers = append(layers, tree.Layer{Name: "content", Tree: content})
	}
	view, err := tree.Merge(layers...)
	check(t, err)
	ids := disk.NewIDs(document)
	return writeDisk(t, 256<<20, ids, m.Arch, fakeUKI(t, uki.CommandLineOf(m, ids)), view)
}

// Tree returns a tree of the entries and the directories above them.
func Tree(t testing.TB, entries ...tree.Entry) *tree.Tree {
	t.Helper()
	b := tree.NewBuilder()
	check(t, b.AddAll(entries...))
	return b.Tree()
}

// fakeUKI has the sections of a UKI, all empty but the command line.
func fakeUKI(t testing.TB, commandLine string) []byte {
	var h struct {
		DOS       [60]byte
		PEOffset  uint32
		Signature [4]byte
		File      pe.FileHeader
		Optional  pe.OptionalHeader64
		Sections  [5]pe.SectionHeader32
	}
	copy(h.DOS[:], "MZ")
	copy(h.Signature[:], "PE")
	h.PEOffset, h.Optional.Magic = 64, 0x20b
	h.Optional.CheckSum = crc32.ChecksumIEEE([]byte(commandLine)) // like the real one, it changes with the content
	h.File = pe.FileHeader{NumberOfSections: uint16(len(h.Sections)), SizeOfOptionalHeader: uint16(binary.Size(h.Optional))}
	size := uint32(len(commandLine))
	h.Sections[0] = pe.SectionHeader32{PointerToRawData: uint32(binary.Size(h)), SizeOfRawData: size, VirtualSize: size}
	for i, name := range []string{".cmdline", ".linux", ".initrd", ".osrel", ".uname"} {
		copy(h.Sections[i].Name[:], name)
	}
	var image bytes.Buffer
	check(t, binary.Write(&image, binary.LittleEndian, h))
	return append(image.Bytes(), commandLine...)
}
