package assemble_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/assemble/assembletest"
	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/readlist"
	"github.com/nodebake/nodebake/manifests"
)

// recorder notes the blocks that are read.
type recorder struct {
	io.ReaderAt
	blocks []int64
}

func (r *recorder) ReadAt(p []byte, offset int64) (int, error) {
	for block := offset / readlist.BlockSize; block*readlist.BlockSize < offset+int64(len(p)); block++ {
		r.blocks = append(r.blocks, block)
	}
	return r.ReaderAt.ReadAt(p, offset)
}

// The reader of ext4 shares no positions with the writer: it finds each file through the disk's own metadata.
func TestReadListHasWhatReadingTheFilesTouches(t *testing.T) {
	const (
		builtin = "virtio_pci virtio_blk nvme sd_mod virtio_scsi hv_vmbus hv_storvsc pci_hyperv xen_blkfront dm_verity overlay "
		systemd = "/usr/lib/systemd/systemd"
		unused  = "/usr/share/unused"
		inImage = imagestore.Root + "/io.containerd.snapshotter.v1.overlayfs/snapshots/1/fs/app"
	)
	extra := []tree.Entry{
		tree.NewFile("/usr/lib/modules/6.1/modules.builtin", 0o644, []byte(strings.ReplaceAll(builtin, " ", ".ko\n"))),
		imagetest.NoiseFile(systemd, 2<<20), imagetest.NoiseFile(unused, 3<<20), imagetest.NoiseFile(inImage, 3<<20),
	}
	for name, sealed := range map[string]*manifests.Sealed{"writable": nil, "sealed": {Writable: []string{"/etc"}}} {
		t.Run(name, func(t *testing.T) {
			image, _, err := assembletest.Plan(t, "400MiB", func(m *manifests.Manifest) { m.Sealed = sealed }, extra...)
			must(0, err)
			raw := must(os.Create(filepath.Join(t.TempDir(), "worker.raw")))
			defer raw.Close()
			must(0, image.Write(t.Context(), raw, func(int64) {}))
			table := must(disk.Read(raw, image.Layout.Size))
			list := must(readlist.Decode(must(uki.Parse(must(table.ReadUKI(raw)))).ReadList, image.Layout.Size))
			if offset, _ := image.Layout.Last(); list.Writable*readlist.BlockSize != offset {
				t.Errorf("the writable partition is at %d, not at block %d", offset, list.Writable)
			}

			missing := func(p string, extents ...[]readlist.Extent) int {
				r := &recorder{ReaderAt: raw}
				root := must(ext4.Open(table.Root.On(r)))
				if table.Sealed() {
					must(0, root.Mount("/var", must(ext4.Open(table.State.On(r)))))
				}
				must(root.ReadFile(p))
				listed := slices.Collect(readlist.Blocks(slices.Concat(extents...)))
				return len(slices.DeleteFunc(r.blocks, func(block int64) bool { return slices.Contains(listed, block) }))
			}
			for _, p := range []string{systemd, "/usr/bin/kubelet", imagestore.MetaDB} {
				if n := missing(p, list.Boot); n > 0 {
					t.Errorf("the boot's list lacks %d blocks of %s", n, p)
				}
			}
			if missing(inImage, list.Boot) < 4 || missing(inImage, list.Boot, list.Images) > 0 || missing(unused, list.Boot, list.Images) < 4 {
				t.Errorf("the list should have the image after the boot, and not the unused file: %v", list)
			}
		})
	}
}
