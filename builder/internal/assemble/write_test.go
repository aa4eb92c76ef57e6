package assemble_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/assemble/assembletest"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestWriteAndPatchGiveTheSameValidDisk(t *testing.T) {
	const builtin = "virtio_pci virtio_blk nvme sd_mod virtio_scsi hv_vmbus hv_storvsc pci_hyperv xen_blkfront dm_verity overlay "
	modules := tree.NewFile("/usr/lib/modules/6.1/modules.builtin", 0o644, []byte(strings.ReplaceAll(builtin, " ", ".ko\n")))
	lostAndFound := tree.NewDir("/var/lost+found", 0o700) // A sealed image's list of files has the state partition's.
	for name, sealed := range map[string]*manifests.Sealed{"writable": nil, "sealed": {Writable: []string{"/etc"}}} {
		t.Run(name, func(t *testing.T) {
			image, _, err := assembletest.Plan(t, "400MiB", func(m *manifests.Manifest) { m.Sealed = sealed }, modules, lostAndFound)
			if err != nil {
				t.Fatal(err)
			}
			written := must(os.Create(filepath.Join(t.TempDir(), "worker.raw")))
			defer written.Close()
			var advanced int64
			must(0, image.Write(t.Context(), written, func(n int64) { advanced += n }))
			if advanced != image.ContentSize() {
				t.Errorf("the progress adds up to %d, want %d", advanced, image.ContentSize())
			}
			file, _, err := verify.Image(t.Context(), written.Name(), verify.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			if got := must(file.Table()).Sealed(); got != (sealed != nil) {
				t.Errorf("sealed is %t", got)
			}

			patched := must(os.OpenFile(imagetest.Raw(t, 224<<20, 1), os.O_RDWR, 0))
			defer patched.Close()
			must(0, image.Patch(t.Context(), patched, func(int64) {}))
			if !must(file.Equal(t.Context(), must(format.FromFile(patched)))) {
				t.Error("patching another image gave different bytes")
			}
		})
	}
}
