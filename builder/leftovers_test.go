package builder

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/manifests"
)

func diskNamedSmall(t *testing.T) smallDisk {
	return newEditedDisk(t, func(m *manifests.Manifest) { m.Name = "small" })
}

// buildDisk writes the image "small" in some formats.
func (f *outputFolder) buildDisk(d smallDisk, formats string, o BuildOptions) {
	f.t.Helper()
	f.in.Recipe.Formats, o.Output = strings.Fields(formats), f.dir
	_, err := o.writeOutputs(f.t.Context(), f.in, product{manifest: d.manifest, image: d.image})
	noFault(f.t, err)
}

const listOutputs = "ls -A; echo /; cut -c67- SHA256SUMS; sha256sum --check --quiet SHA256SUMS"

func TestOnlyTheLastBuildsOutputsStay(t *testing.T) {
	d, sums := diskNamedSmall(t), BuildOptions{Checksums: true}
	for _, otherCache := range []bool{false, true} {
		f := newOutputFolder(t)
		f.build("other", "one", sums)
		f.buildDisk(d, "raw raw.zst qcow2 vhd gce", allRecords)
		if otherCache {
			f.in.Fetch.Cache = fakeregistry.Cache(t, t.TempDir())
		}
		f.want("chmod 640 small.vhd", "")
		f.build("small", "a bundle", sums)
		const stay = "other.bundle.tar.zst other.spdx.json small.bundle.tar.zst small.spdx.json"
		f.want(listOutputs, "SHA256SUMS "+stay+" / "+stay)
	}
}

func TestDroppedRawDiskLeavesNoSpare(t *testing.T) {
	d, f := diskNamedSmall(t), newOutputFolder(t)
	f.buildDisk(d, "raw", BuildOptions{})
	f.want("touch small.raw", "")
	f.buildDisk(d, "raw", BuildOptions{})
	f.buildDisk(d, "qcow2", BuildOptions{})
	f.want("ls -A", "small.manifest.json small.qcow2 small.spdx.json")
	if spares, _ := os.ReadDir(f.in.Fetch.Cache.Path(cache.Spare)); len(spares) > 0 {
		t.Error("the cache still has the raw disk before last")
	}
}

func TestUsersFilesUnderOutputsNamesStay(t *testing.T) {
	d := diskNamedSmall(t)
	for _, otherCache := range []bool{false, true} {
		f := newOutputFolder(t)
		f.buildDisk(d, "raw vhd", BuildOptions{})
		f.want(`qemu-img convert -O qcow2 small.raw small.qcow2; echo notes >small.raw.zst; mkdir small.gce.tar.gz
			echo '{"bomFormat": "CycloneDX", "metadata": {"tools": {"components": [{"name": "trivy"}]}}}' >small.cdx.json`, "")
		booted := d
		booted.file = fakeregistry.Must(os.Open(filepath.Join(f.dir, "small.raw")))
		booted.debugfs("ssv mnt_count 1")
		noFault(t, booted.file.Close())
		if otherCache {
			f.in.Fetch.Cache = fakeregistry.Cache(t, t.TempDir())
		}
		f.buildDisk(d, "vhd", BuildOptions{})
		f.want("ls -A", "small.cdx.json small.gce.tar.gz small.manifest.json small.qcow2 small.raw small.raw.zst small.spdx.json small.vhd")
	}
}

func TestUsersUnpackedDiskAndChecksumsStay(t *testing.T) {
	d, f := diskNamedSmall(t), newOutputFolder(t)
	f.buildDisk(d, "raw.zst", BuildOptions{})
	f.want("zstd -qd --sparse small.raw.zst; sha256sum small.raw.zst small.spdx.json >SHA256SUMS", "")
	f.buildDisk(d, "raw.zst", BuildOptions{})
	f.want(listOutputs, "SHA256SUMS small.manifest.json small.raw small.raw.zst small.spdx.json / small.raw.zst small.spdx.json")
}

func TestUnstampedDiskGoesOnlyIfItIsAsBuilt(t *testing.T) {
	d := newEditedDisk(t, func(m *manifests.Manifest) { m.Name = "small" }, textFile("/root/.git-credentials", "https://me:hunter2@git.test\n"))
	d.wantFaults("no secrets")
	for edit, stays := range map[string]bool{
		"echo {} >small.manifest.json": false,
		fmt.Sprintf("/sbin/debugfs -w -R 'write small.spdx.json mine' small.raw?offset=%d >/dev/null 2>&1", d.disk.RootOffset): true,
		"mcopy -i small.raw@@1M small.spdx.json ::mine": true,
	} {
		f := newOutputFolder(t)
		f.buildDisk(d, "raw", BuildOptions{})
		f.want(edit, "")
		var log strings.Builder
		f.in.Fetch.Cache, f.in.Fetch.Log = fakeregistry.Cache(t, t.TempDir()), slog.New(slog.NewTextHandler(&log, nil))
		f.build("small", "a bundle", BuildOptions{})
		raw := filepath.Join(f.dir, "small.raw")
		if _, exists := statFile(raw); exists != stays || strings.Contains(log.String(), "kept "+raw) != stays {
			t.Errorf("after %s the disk exists: %v\n%s", edit, exists, &log)
		}
	}
}

func TestUnstampedBundleGoesOnlyIfItIsAsBuilt(t *testing.T) {
	for _, changed := range []bool{false, true} {
		b := newBundleFixture(t)
		b.index.Manifest.Name = "small"
		b.add(bundle.RootMembers+"root/.git-credentials", "https://me:hunter2@git.test\n")
		if changed {
			b.members[0].content = []byte("my own program")
		}
		if got := new(outputs).recognizes(t.Context(), b.write(), bundle.Format, "small"); got == changed {
			t.Errorf("changed: %v; taken for nodebake's: %v", changed, got)
		}
	}
}
