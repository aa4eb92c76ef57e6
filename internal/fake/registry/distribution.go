package registry

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Distribution runs Debian's docker-registry on loopback until the test ends, and returns its address and its storage.
func Distribution(t testing.TB) (host, dir string) {
	t.Helper()
	dir, free := t.TempDir(), Must(net.Listen("tcp", "127.0.0.1:0"))
	host = free.Addr().String()
	Check(free.Close())
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir, host)
	Check(os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), "docker-registry", "serve", filepath.Join(dir, "config.yml"))
	cmd.Env = []string{} // it takes every REGISTRY_* variable as a setting
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; install the Debian package docker-registry", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", host); err == nil {
			Check(conn.Close())
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	return host, dir
}
