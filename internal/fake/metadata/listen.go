package metadata

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"
)

// ServeAtRealAddresses gives loopback the cloud's usual addresses and answers
// there, until the test ends or stop is called. It fails the test unless the
// process was started in a network namespace of its own that has only loopback.
func (c *Cloud) ServeAtRealAddresses(t testing.TB) (stop func()) {
	t.Helper()
	nics, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	own, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		t.Fatal(err)
	}
	// From a user namespace the parent's cannot be read.
	parent, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", os.Getppid()))
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		t.Fatal(err)
	}
	if err := checkIsolated(nics, own, parent); err != nil {
		t.Fatalf("will not take a real metadata address: %v; call harness.Isolate from TestMain", err)
	}

	server := &http.Server{Handler: c, ReadHeaderTimeout: time.Minute}
	var added []string
	stop = func() {
		_ = server.Close()
		for _, address := range added {
			if out, err := exec.Command("ip", "address", "delete", address+"/32", "dev", "lo").CombinedOutput(); err != nil {
				t.Errorf("remove %s from loopback: %v: %s", address, err, out)
			}
		}
		added = nil
	}
	t.Cleanup(stop)
	for _, address := range c.addresses {
		if out, err := exec.Command("ip", "address", "add", address+"/32", "dev", "lo").CombinedOutput(); err != nil {
			t.Fatalf("give loopback %s: %v: %s", address, err, out)
		}
		added = append(added, address)
		listener, err := net.Listen("tcp", address+":80")
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = server.Serve(listener) }()
	}
	return stop
}

func checkIsolated(nics []net.Interface, namespace, parentNamespace string) error {
	if namespace == parentNamespace {
		return errors.New("the test shares its parent's network namespace")
	}
	for _, nic := range nics {
		// Some kernels put tunnel devices, which are down, into every namespace.
		if nic.Flags&net.FlagLoopback == 0 && nic.Flags&net.FlagUp != 0 {
			return fmt.Errorf("the network namespace has the interface %s", nic.Name)
		}
	}
	return nil
}
