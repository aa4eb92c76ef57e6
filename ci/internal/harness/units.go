//go:build linux

package harness

import "testing"

// AwaitUnits waits until the boot has started all its units. On one busy CPU, sshd may come after the node has joined.
func (g *Guest) AwaitUnits(t testing.TB) {
	t.Helper()
	g.Sh(t, "systemctl is-system-running --wait || true")
}
