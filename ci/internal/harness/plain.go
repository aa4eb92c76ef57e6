//go:build linux

package harness

import (
	_ "embed"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/testenv"
)

const debianPort = "3142"

// DebianURL is where a guest finds the repository of ServeDebian.
const DebianURL = "http://" + vm.HostAddress + ":" + debianPort + "/"

var (
	//go:embed plain_disk.bash
	plainDiskScript string
	//go:embed plain_repository.bash
	plainRepositoryScript string
)

// PlainDebian returns the path of a raw UEFI disk of Debian 13, like a stock
// cloud image and made without nodebake. Tests share it, so they must not write
// to it. Its apt knows only DebianURL, and has no lists yet. With cloud-init
// among the extra packages, that reads only a NoCloud seed and leaves the network alone.
func PlainDebian(t testing.TB, extraPackages ...string) string {
	t.Helper()
	args := append([]string{DebianURL}, slices.Sorted(slices.Values(extraPackages))...)
	return filepath.Join(Prepare(t, "plain", plainDiskScript, args...), "disk.raw")
}

// ServeDebian serves the packages and all that they depend on at DebianURL, until
// the test ends. The port is fixed, so of parallel tests only the parent may call it.
func ServeDebian(t testing.TB, packages ...string) {
	t.Helper()
	testenv.RequireIsolation(t)
	dir := Prepare(t, "repository", plainRepositoryScript, slices.Sorted(slices.Values(packages))...)
	listener, err := net.Listen("tcp", "127.0.0.1:"+debianPort)
	if err != nil {
		t.Fatalf("serve Debian's packages: %v", err)
	}
	server := &http.Server{Handler: http.FileServer(http.Dir(dir))}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		_ = listener.Close()
	})
}
