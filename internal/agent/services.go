package agent

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/fault"
)

const auditRulesFile = "/etc/audit/rules.d/70-nodebake.rules"

// auditRules record changes to what decides how the node runs. Reads, and the
// runtime's own folders, would flood the log.
const auditRules = `-w /etc/containerd -p wa -k containerd
-w /etc/kubernetes -p wa -k kubernetes
-w /etc/nodebake -p wa -k nodebake
-w /etc/sudoers.d -p wa -k sudoers
`

// configureServices sets auditd to work, if the image has it. The journal's
// limits and the watchdog are the same on every node, and so are baked.
func (a *agent) configureServices(ctx context.Context) error {
	if unit, _ := a.Host.Resolve("/etc/systemd/system/auditd.service"); unit == "/dev/null" || !a.Host.Exists("/usr/sbin/auditd") {
		return nil
	}
	if err := a.Host.WriteFile(auditRulesFile, []byte(auditRules), 0o640); err != nil {
		return err
	}
	if err := a.Host.Run(ctx, "systemctl", "start", "auditd.service"); err != nil {
		return fault.New(fault.Unit, "auditd did not start: %w", err).WithHint("read \"journalctl -u auditd -u audit-rules\", or mask auditd.service in the recipe")
	}
	// The image's own rules may have locked the set until the next boot.
	if err := a.Host.Run(ctx, "augenrules", "--load"); err != nil {
		a.Log.Warn("the audit rules are not loaded before the next boot", "error", err)
	}
	return nil
}
