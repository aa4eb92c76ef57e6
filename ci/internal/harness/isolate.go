//go:build linux

package harness

import (
	"context"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

// builderEnv names the socket of the process that stays outside the namespace.
const builderEnv = "NODEBAKE_TEST_BUILDER"

// Isolate runs the tests in a network namespace that has only loopback, and
// exits. Call it from TestMain. This process stays outside to serve Build, which
// needs the host's Debian mirror.
func Isolate(m *testing.M) { testenv.IsolateWith(m, serveBuilds) }

func serveBuilds(ctx context.Context, dir string) error {
	server := rpc.NewServer()
	if err := server.RegisterName("builder", &builder{ctx: ctx, dir: dir, built: map[string]Image{}}); err != nil {
		return err
	}
	socket := filepath.Join(dir, "builder")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	go server.Accept(listener)
	return os.Setenv(builderEnv, socket)
}
