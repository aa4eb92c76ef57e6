//go:build linux

package harness

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

// Serve runs a server until the test ends. If the server exits first, the test
// fails; if the test fails, the end of the server's output is logged.
func Serve(t testing.TB, program string, args ...string) {
	t.Helper()
	testenv.RequireIsolation(t)
	name := filepath.Base(program)
	log, err := os.Create(filepath.Join(t.TempDir(), name+".log"))
	if err != nil {
		t.Fatal(err)
	}
	cmd := testenv.Command(t.Context(), program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v: run \"make setup-all\"", err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		if err := cmd.Wait(); t.Context().Err() == nil {
			t.Errorf("%s exited early: %v", name, err)
		}
	}()
	t.Cleanup(func() {
		<-exited
		_ = log.Close()
		if text, err := os.ReadFile(log.Name()); err == nil && t.Failed() {
			lines := strings.Split(strings.TrimSpace(string(text)), "\n")
			t.Logf("the end of %s's output:\n%s", name, strings.Join(lines[max(0, len(lines)-8):], "\n"))
		}
	})
}

// FreePorts returns n different ports that nothing listens on.
func FreePorts(t testing.TB, n int) []string {
	t.Helper()
	var ports []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		ports = append(ports, port)
	}
	return ports
}
