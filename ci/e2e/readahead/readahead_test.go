//go:build e2e && slow && linux

// Package readahead_test boots nodes from a disk that loads lazily, and counts the blocks that they wait for.
package readahead_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/fake/lazydisk"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
)

const (
	diskSize = 10 << 30
	done     = paths.StateDir + "/readahead.done"
	// awaitEnd waits for the process, and flushes what it has written.
	awaitEnd = "while grep -qs ^nodebake-readahead /proc/[0-9]*/cmdline; do sleep 1; done; sync"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

func worker(t *testing.T) string { return harness.Build(t, harness.Stock(t, "worker")).Raw }

func count(d *lazydisk.Disk) (used, waited int) {
	for _, l := range d.Loads() {
		if l.Used {
			used++
		}
		if l.Waited {
			waited++
		}
	}
	return used, waited
}

// expectImagesLoaded reads every file of the cached images.
func expectImagesLoaded(t *testing.T, g *harness.Guest, d *lazydisk.Disk) {
	t.Helper()
	g.Sh(t, awaitEnd+"; test -f "+done)
	usedBefore, waitedBefore := count(d)
	g.Sh(t, "find /var/lib/containerd/*/snapshots -type f -exec cat {} + >/dev/null")
	used, waited := count(d)
	used, waited = used-usedBefore, waited-waitedBefore
	t.Logf("reading the images used %d new blocks, and waited for %d", used, waited)
	// The rest of the node goes on meanwhile.
	if used < 100 || waited > used/10 {
		t.Error("the images were not read ahead")
	}
}

func TestFirstBoot(t *testing.T) {
	d, disk := harness.LazyDisk(t, worker(t), diskSize, lazydisk.EBS)
	cluster := harness.StartCluster(t)
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{disk}, FwCfg: harness.FwCfg(t, cluster.NodeConfig("n1"))})
	cluster.AwaitReady(t, "n1", g)
	// Without reading ahead, every block that is used is waited for.
	used, waited := count(d)
	t.Logf("the boot used %d blocks, and waited for %d\n%s", used, waited, g.Sh(t, "dmesg | grep nodebake-readahead"))
	if waited > used/2 {
		t.Error("the boot was not read ahead")
	}
	// The process had the disk open while its last partition grew.
	g.Sh(t, "test $(df --output=size --block-size=1G /var | tail -1) -ge 8")
	expectImagesLoaded(t, g, d)
}

func TestOffThenResumedThenDone(t *testing.T) {
	d, disk := harness.LazyDisk(t, worker(t), diskSize, lazydisk.EBS)
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{disk}, SMBIOS: []string{harness.NoReadAhead}})
	g.Sh(t, awaitEnd+"; test ! -e "+done)
	g.Close()
	if n := d.AheadReads(); n != 0 {
		t.Fatalf("%d reads ahead although it is off", n)
	}

	// That leaves the disk as a boot does that is cut short.
	g = harness.Boot(t, vm.Config{Disks: []vm.Disk{disk}})
	expectImagesLoaded(t, g, d)
	g.Close()

	before := d.AheadReads()
	harness.Boot(t, vm.Config{Disks: []vm.Disk{disk}}).Sh(t, awaitEnd)
	if n := d.AheadReads() - before; n != 0 {
		t.Errorf("a later boot made %d reads ahead", n)
	}
}

func TestDamagedListDoesNotStopTheBoot(t *testing.T) {
	image := filepath.Join(t.TempDir(), "damaged.raw")
	testenv.Output(t, "cp", "--sparse=always", worker(t), image)
	f, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	esp := make([]byte, 64<<20)
	if _, err := io.ReadFull(f, esp); err != nil {
		t.Fatal(err)
	}
	at := bytes.LastIndex(esp, []byte("nodebake readahead 1\n"))
	if at < 0 {
		t.Fatal("the ESP has no list")
	}
	if _, err := f.WriteAt([]byte{^esp[at+40]}, int64(at+40)); err != nil {
		t.Fatal(err)
	}
	if r := harness.Nodebake(t, t.TempDir(), "verify", image); r.ExitCode == 0 {
		t.Errorf("verify passes the image: %v", r)
	}

	d, disk := harness.LazyDisk(t, image, diskSize, lazydisk.Model{Parallel: 1})
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{disk}})
	g.Sh(t, awaitEnd+"; systemctl start basic.target")
	if console := g.ConsoleTail(200); !strings.Contains(console, "not reading ahead: the read-ahead list is corrupt") || d.AheadReads() != 0 {
		t.Errorf("%d reads ahead, and the console has:\n%s", d.AheadReads(), console)
	}
}
