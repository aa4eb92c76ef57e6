// Package audit configures auditd.
package audit

import (
	"context"
	"log/slog"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

const rulesFile = "/etc/audit/rules.d/70-nodebake.rules"

// rules record changes to the files that decide how the node runs. Reads, and
// the runtime's own directories, would flood the log.
const rules = `-w /etc/containerd -p wa -k containerd
-w /etc/kubernetes -p wa -k kubernetes
-w /etc/nodebake -p wa -k nodebake
-w /etc/sudoers.d -p wa -k sudoers
`

// Start adds the node's rules and starts auditd, if it is installed and not masked.
func Start(ctx context.Context, h *host.Host, log *slog.Logger) error {
	if unit, _ := h.Resolve("/etc/systemd/system/auditd.service"); unit == "/dev/null" || !h.Exists("/usr/sbin/auditd") {
		return nil
	}
	if err := h.WriteFile(rulesFile, []byte(rules), 0o640); err != nil {
		return err
	}
	if err := h.Run(ctx, "systemctl", "start", "auditd.service"); err != nil {
		return fault.New(fault.Unit, "auditd did not start: %w", err).
			WithHint(`read "journalctl -u auditd -u audit-rules", or mask auditd.service in the recipe`)
	}
	// The image's own rules may have locked the set until the next boot.
	if err := h.Run(ctx, "augenrules", "--load"); err != nil {
		log.Warn("the audit rules are not loaded before the next boot", "error", err)
	}
	return nil
}
