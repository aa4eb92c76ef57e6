//go:build linux

package harness

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

// Guest is a booted image.
type Guest struct{ *vm.Machine }

// Boot starts a guest that reaches the test's servers at vm.HostAddress. It
// stops when the test ends, after logging its console and journal if that failed.
func Boot(t testing.TB, c vm.Config) *Guest {
	t.Helper()
	testenv.RequireIsolation(t)
	c.Unrestricted = true
	lasting := context.WithoutCancel(t.Context())
	m, err := vm.Start(lasting, c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer m.Close()
		if !t.Failed() {
			return
		}
		t.Logf("the end of the console:\n%s", m.ConsoleTail(30))
		ctx, cancel := context.WithTimeout(lasting, 30*time.Second)
		defer cancel()
		if r, err := m.Run(ctx, `for unit in nodebake-agent containerd kubelet; do
			journalctl --boot --lines=15 --output=short-monotonic --unit=$unit | cut -c-500; done`); err == nil {
			t.Logf("from the journal:\n%s", r.Output)
		}
	})
	return &Guest{m}
}

// FwCfg returns the firmware entries that give a guest its node config.
func FwCfg(t testing.TB, config manifests.NodeConfig) map[string][]byte {
	t.Helper()
	return map[string][]byte{paths.FwCfgName: JSON(t, config)}
}

// Try runs a bash script in the guest, which may fail.
func (g *Guest) Try(t testing.TB, script string) vm.Result {
	t.Helper()
	ctx, cancel := context.WithTimeoutCause(t.Context(), waitTimeout, errors.New("the guest does not answer"))
	defer cancel()
	r, err := g.Run(ctx, script)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return r
}

// Sh runs a bash script in the guest that should succeed, and returns its output.
func (g *Guest) Sh(t testing.TB, script string) string {
	t.Helper()
	r := g.Try(t, script)
	if r.ExitCode != 0 {
		t.Fatalf("%s: exit status %d\n%s", script, r.ExitCode, r.Output)
	}
	return r.Output
}

// Expect requires that a bash script in the guest succeed and print want.
func (g *Guest) Expect(t testing.TB, script, want string) {
	t.Helper()
	if got := g.Sh(t, script); got != want {
		t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

// PowerOff shuts the guest down cleanly.
func (g *Guest) PowerOff(t testing.TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	if err := g.Shutdown(ctx); err != nil {
		t.Fatal(err)
	}
}
