//go:build linux

package harness

import (
	"net"
	"sync"
	"testing"

	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/fake/lazydisk"
	"github.com/nodebake/nodebake/internal/testenv"
)

// NoReadAhead is an entry for vm.Config's SMBIOS. It adds the kernel argument that turns reading ahead off.
const NoReadAhead = "type=11,value=io.systemd.stub.kernel-cmdline-extra=nodebake.readahead=off"

// LazyDisk serves an image as a volume of size bytes that loads lazily. It keeps its content from one boot to the next.
func LazyDisk(t testing.TB, image string, size int64, m lazydisk.Model) (*lazydisk.Disk, vm.Disk) {
	t.Helper()
	testenv.RequireIsolation(t)
	d, err := lazydisk.Open(image, size, m, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() { d.Serve(listener) })
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
		d.Close()
	})
	return d, vm.Disk{NBD: listener.Addr().String()}
}
