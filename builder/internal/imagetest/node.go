package imagetest

import (
	"bytes"
	"crypto/sha256"
	"debug/pe"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/manifests"
)

const sandboxImage = "registry.test/pause:1"

// Node returns a manifest, and the minimal files that verify expects with it. The binaries are only noise.
// RecordFiles and WriteManifest fill in the list of files and the manifest, which are empty.
func Node(t testing.TB) (*manifests.Manifest, []tree.Entry) {
	t.Helper()
	m := &manifests.Manifest{
		APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Name: "worker", Nodebake: version.Release(),
		Distro: "debian", Release: "trixie", Arch: "amd64", Kernel: "6.1", Kubernetes: []string{"1.34.3"}, SandboxImage: sandboxImage,
	}
	entries := append(bootFiles(t), textFile(manifests.InstallCompletePath, ""), textFile(manifests.ManifestPath, ""),
		textFile(paths.FileList, ""))
	for _, c := range []manifests.Component{
		{Name: "nodebake-agent", Path: paths.Agent}, {Name: "containerd", Path: "/usr/bin/containerd"},
		{Name: "runc", Path: "/usr/sbin/runc"}, {Name: "kubelet", Version: m.Kubernetes[0], Path: "/usr/bin/kubelet"},
	} {
		file := NoiseFile(c.Path, 3000)
		c.SHA256 = hex.EncodeToString(file.SHA256[:])
		entries, m.Components = append(entries, file), append(m.Components, c)
	}
	parts, images, err := imagestore.Build(t.Context(), openCache(t), []imagestore.Image{SandboxImage(t)}, imagestore.Options{})
	check(t, err)
	m.Images = images
	store, err := tree.Merge(tree.Layer{Name: "images", Tree: parts[len(parts)-1].Tree})
	check(t, err)
	db, err := store.ReadFile(imagestore.MetaDB)
	check(t, err)
	return m, append(entries, tree.NewFile(imagestore.MetaDB, 0o644, db))
}

// SandboxImage returns the one image that Node's manifest lists.
func SandboxImage(t testing.TB) imagestore.Image {
	t.Helper()
	dir := t.TempDir()
	layer := fakeregistry.Gzip(fakeregistry.File("pause", "pause"))
	fakeregistry.AddToLayout(dir, sandboxImage, fakeregistry.Index(fakeregistry.Image("linux/amd64", layer)))
	image, err := oci.New(fetch.Options{}).OpenLocal(t.Context(), sandboxImage, dir, "amd64")
	check(t, err)
	return imagestore.Image{Image: image}
}

// RecordFiles writes the view's list of files, and puts its digest in m.
func RecordFiles(t testing.TB, view *tree.View, m *manifests.Manifest) {
	t.Helper()
	list := view.Lstat(paths.FileList)
	var text strings.Builder
	check(t, view.WriteList(&text, list, view.Lstat(manifests.ManifestPath)))
	*list = textFile(list.Path, text.String())
	m.FileList = &manifests.FileList{Path: list.Path, SHA256: hex.EncodeToString(list.SHA256[:])}
}

// WriteManifest stores m in the view, and returns the document.
func WriteManifest(t testing.TB, view *tree.View, m *manifests.Manifest) []byte {
	t.Helper()
	document, err := m.Marshal()
	check(t, err)
	*view.Lstat(manifests.ManifestPath) = textFile(manifests.ManifestPath, string(document))
	return document
}

// NoiseFile returns a file of random bytes, which its path decides.
func NoiseFile(p string, size int) tree.Entry {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(p))).Read(content)
	return tree.NewFile(p, 0o644, content)
}

func textFile(p, text string) tree.Entry { return tree.NewFile(p, 0o644, []byte(text)) }

// bootFiles are what a UKI is made from, besides the agent.
func bootFiles(t testing.TB) []tree.Entry {
	stub := NoiseFile("stub", 0x600).Data.Bytes
	headers := bytes.NewBufferString("MZ" + strings.Repeat("\x00", 58) + "\x40\x00\x00\x00PE\x00\x00")
	for _, h := range []any{
		pe.FileHeader{Machine: pe.IMAGE_FILE_MACHINE_AMD64, NumberOfSections: 1, SizeOfOptionalHeader: 240},
		pe.OptionalHeader64{
			Magic: 0x20b, SectionAlignment: 0x200, FileAlignment: 0x200, SizeOfImage: 0x600, SizeOfHeaders: 0x400, NumberOfRvaAndSizes: 16,
		},
		pe.SectionHeader32{Name: [8]byte{'.', 't'}, VirtualAddress: 0x400, VirtualSize: 0x200, PointerToRawData: 0x400,
			SizeOfRawData: 0x200},
	} {
		check(t, binary.Write(headers, binary.LittleEndian, h))
	}
	copy(stub, headers.Bytes())
	const modules = "/usr/lib/modules/6.1/"
	const builtIn = "virtio_pci virtio_blk nvme sd_mod virtio_scsi hv_vmbus hv_storvsc pci_hyperv xen_blkfront"
	return []tree.Entry{
		tree.NewFile("/usr/lib/systemd/boot/efi/linuxx64.efi.stub", 0o644, stub),
		NoiseFile("/boot/vmlinuz-6.1", 3000), textFile("/usr/lib/os-release", "ID=debian\n"),
		textFile(modules+"modules.builtin", strings.ReplaceAll(builtIn, " ", ".ko\n")),
		textFile(modules+"modules.dep", "ext4.ko:\n"), textFile(modules+"ext4.ko", "\x7fELF"),
		textFile(modules+"modules.alias", "alias fs-ext4 ext4\n"), textFile(modules+"modules.softdep", ""),
	}
}

func openCache(t testing.TB) *cache.Cache {
	t.Helper()
	c, err := cache.Open(t.TempDir())
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}
