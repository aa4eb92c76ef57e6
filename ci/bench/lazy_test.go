//go:build bench && linux

package bench_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/fake/lazydisk"
	"github.com/nodebake/nodebake/internal/spec/readlist"
	"github.com/nodebake/nodebake/internal/testenv"
)

// readerPod reads every file of the image that withImages names first, as a program does that loads a model.
const readerPod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %[1]q}, "spec": {
	"nodeName": %[1]q, "automountServiceAccountToken": false, "restartPolicy": "Never",
	"containers": [{"name": "main", "image": "registry.test/app0:1", "imagePullPolicy": "Never",
		"command": ["/busybox", "sh", "-ec", "/busybox find /app* -type f -exec /busybox cat {} + >/dev/null"]}]}}`

// lazyBoot is how a boot from the lazy disk went.
type lazyBoot struct {
	// ready and pod are the model's seconds from power-on.
	ready, pod float64
	// waited counts the blocks that were waited for until Ready, and firmware those of them before Linux started.
	waited, firmware float64
}

func (b *bench) lazy(t *testing.T) {
	app := imageSpec{Seed: 2000, Files: max(int(20_000**scale), layersPerImage), Bytes: int(2e9 * *scale)}
	image := harness.Build(t, withImages(b.recipe, withBusybox(t, app)))
	r := newRace(t, harness.StartCluster(t))

	for round := range *rounds {
		if !slowRound(round) {
			continue
		}
		var with, without lazyBoot
		contender := func(name string, result *lazyBoot, smbios ...string) func() {
			return func() {
				node := fmt.Sprintf("%s-%d", name, round)
				if !t.Run(node, func(t *testing.T) { *result = r.bootLazily(t, node, image.Raw, app, smbios) }) {
					t.FailNow()
				}
			}
		}
		alternate(round, contender("ahead", &with), contender("off", &without, harness.NoReadAhead))

		record := func(r row, with, without float64) {
			r.peer = "without read-ahead"
			b.record(t, r, with, without)
		}
		record(row{name: "Lazy disk: cold blocks waited for until Ready", unit: "blocks", limit: 0.25, target: "at most 0.25×"}, with.waited, without.waited)
		record(row{name: "Lazy disk: of those, the firmware's", unit: "blocks"}, with.firmware, without.firmware)
		record(row{name: "Lazy disk: power-on to Ready", unit: "s"}, with.ready, without.ready)
		record(faster(fmt.Sprintf("Lazy disk: power-on until the first pod has read its image of %.3g GB", float64(app.Bytes)/1e9), "", 3), with.pod, without.pod)
	}
	b.note("The lazy disk's seconds are a model's: each 512 KiB takes %v to load when it is first used, and %d load at once. The pod is created when the node is Ready.",
		lazydisk.EBS.Delay, lazydisk.EBS.Parallel)
}

func (r race) bootLazily(t *testing.T, node, image string, app imageSpec, smbios []string) (result lazyBoot) {
	// The server's own reads come from the page cache.
	testenv.Output(t, "cksum", image)
	syscall.Sync()
	d, disk := harness.LazyDisk(t, image, sizeOf(t, image)+8<<30, lazydisk.EBS)
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{disk, seed(t, node, string(harness.JSON(t, r.NodeConfig(node))))}, SMBIOS: smbios})
	powerOn := time.Now()
	result.ready = r.awaitReady(t, g, powerOn, node)
	untilReady := d.Loads()
	result.pod = r.runPod(t, g, powerOn, node, fmt.Sprintf(readerPod, node), "Succeeded")

	isUnused := func(l lazydisk.Load) bool { return !l.Used }
	used := len(slices.DeleteFunc(d.Loads(), isUnused)) - len(slices.DeleteFunc(slices.Clone(untilReady), isUnused))
	if used < app.Bytes/readlist.BlockSize {
		t.Fatalf("the pod has used only %d blocks", used)
	}
	result.waited, result.firmware = countWaits(t, g, untilReady)
	t.Logf("%+v\n%s", result, g.Try(t, "dmesg | grep nodebake-readahead").Output)
	return result
}

// countWaits returns how many of the loads were waited for, and how many of those began before the guest's kernel did.
func countWaits(t *testing.T, g *harness.Guest, loads []lazydisk.Load) (waited, firmware float64) {
	uptime, err := time.ParseDuration(g.Sh(t, "read -r seconds _ </proc/uptime; echo ${seconds}s"))
	check(t, err)
	kernelStart := time.Now().Add(-uptime)
	for _, l := range loads {
		if l.Waited {
			waited++
			if l.At.Before(kernelStart) {
				firmware++
			}
		}
	}
	return waited, firmware
}

// withBusybox returns an OCI layout of an image with one more layer, which has the host's static busybox.
func withBusybox(t *testing.T, s imageSpec) string {
	program, err := exec.LookPath("busybox")
	check(t, err)
	binary := read(t, program)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	check(t, archive.WriteHeader(&tar.Header{Name: "busybox", Mode: 0o755, Size: int64(len(binary))}))
	_, err = archive.Write([]byte(binary))
	check(t, err)
	check(t, archive.Close())

	return kept(t, "image", []any{s, layer.Bytes()}, func(dir string) {
		plain := s.layout(t)
		link(t, plain+"/blobs", dir+"/blobs")
		index, err := layout.ImageIndexFromPath(plain)
		check(t, err)
		listed, err := index.IndexManifest()
		check(t, err)
		image, err := index.Image(listed.Manifests[0].Digest)
		check(t, err)
		image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
		check(t, err)
		out, err := layout.Write(dir, empty.Index)
		check(t, err)
		check(t, out.AppendImage(image))
	})
}
