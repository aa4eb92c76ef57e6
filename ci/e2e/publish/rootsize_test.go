//go:build e2e && slow

package publish

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	"github.com/nodebake/nodebake/internal/testenv"
)

// azureDisk publishes an image, and returns the disk of a machine that names no size. GCE's is laid out alike.
func azureDisk(t *testing.T, image string) string {
	cloud := fakeazure.New(t)
	return cloud.Disk(runAzure[publish.Result](t, azureArgs(cloud, "publish", image, "--gallery", "nodes")).ID)
}

// awsVolume is azureDisk for AWS. The partition table's backup stays at the snapshot's end, and beyond that an
// encrypted volume holds noise. To keep the file small, only both ends of each further MiB get some.
func awsVolume(t *testing.T, image string) string {
	cloud := fakeaws.New(t)
	publishing, _ := awsCommands(t, cloud)
	awsRun[publish.Result](t, publishing, image)
	ami, path := cloud.Images[0], filepath.Join(t.TempDir(), "volume.raw")
	written, size := int64(ami.Snapshot.GiB)<<30, int64(ami.RootGiB())<<30
	if err := cloud.WriteDisk(ami.Snapshot.ID, path, written); err != nil {
		t.Fatal(err)
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	noise := rand.NewChaCha8([32]byte{})
	for at := written; at < size; at += 1 << 20 {
		for _, offset := range []int64{at, at + 1<<20 - 4096} {
			if _, err := io.CopyN(io.NewOffsetWriter(f, offset), noise, 4096); err != nil {
				t.Fatal(err)
			}
		}
	}
	return path
}

func TestRootGrowsToTheRootSize(t *testing.T) {
	for _, recipe := range []string{"minimal", "sealed"} {
		for cloud, disk := range map[string]func(*testing.T, string) string{"aws": awsVolume, "azure": azureDisk} {
			t.Run(fmt.Sprint(recipe, "-", cloud), func(t *testing.T) {
				testenv.ForbidMetadata(t)
				image := harness.Build(t, harness.Stock(t, recipe)).Raw
				g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: disk(t, image), Bus: vm.NVMe}}})
				free := g.Sh(t, "systemctl start local-fs.target && df --block-size=1MiB --output=avail /var/lib | tail -1")
				if mib, _ := strconv.Atoi(strings.TrimSpace(free)); mib < 17<<10 {
					t.Errorf("/var/lib has %s MiB free", strings.TrimSpace(free))
				}
				// New directories are spread over the new block groups.
				g.Expect(t, "mkdir /var/lib/spread && chattr +T /var/lib/spread && mkdir /var/lib/spread/{1..300} && sync && dmesg | grep -c 'EXT4-fs error' || true", "0")
				// A GCE image claims the feature IDPF.
				g.Expect(t, "find /usr/lib/modules -name 'idpf.ko*' | wc -l", "1")
			})
		}
	}
}
