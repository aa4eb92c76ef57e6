//go:build linux

package testenv

import (
	"fmt"
	"net"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
)

// metadataTrap counts the connections to the addresses at which SDKs look for credentials. It lasts as long as the namespace.
var metadataTrap = sync.OnceValues(func() (*atomic.Int64, error) {
	var connections atomic.Int64
	// The metadata service of all three clouds, and the credentials of ECS tasks and EKS pods.
	for _, address := range []string{"169.254.169.254", "169.254.170.2", "169.254.170.23"} {
		if out, err := exec.Command("ip", "address", "add", address+"/32", "dev", "lo").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("give loopback %s: %w: %s", address, err, out)
		}
		listener, err := net.Listen("tcp", address+":80")
		if err != nil {
			return nil, err
		}
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				connections.Add(1)
				_ = conn.Close()
			}
		}()
	}
	return &connections, nil
})

// ForbidMetadata fails the test if, while it runs, anything in the namespace connects to a metadata address.
func ForbidMetadata(t testing.TB) {
	t.Helper()
	RequireIsolation(t)
	connections, err := metadataTrap()
	if err != nil {
		t.Fatal(err)
	}
	before := connections.Load()
	t.Cleanup(func() {
		if n := connections.Load() - before; n > 0 {
			t.Errorf("%d connections were made to a metadata address", n)
		}
	})
}
