package install

import (
	"context"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/manifests"
)

// agentUnits are never started by an install: the agent is already running, and starts the other two itself.
var agentUnits = []string{"nodebake-agent.service", "kubelet.service", "nodebake-cleanup.service"}

// configureUnits enables and masks units for the next boot. With now, it also starts and stops them.
func configureUnits(ctx context.Context, h *host.Host, units manifests.Units, now bool) error {
	type call struct {
		verb  string
		units []string
	}
	calls := []call{{"enable", units.Enable}, {"mask", units.Mask}}
	if now {
		start := slices.DeleteFunc(withoutTemplates(units.Enable), func(unit string) bool { return slices.Contains(agentUnits, unit) })
		calls = append(calls, call{"stop --no-block", withoutTemplates(units.Mask)}, call{"start --no-block", start})
	}
	for _, c := range calls {
		if len(c.units) == 0 {
			continue
		}
		if err := systemctl(ctx, h, slices.Concat(strings.Fields(c.verb), []string{"--"}, c.units)...); err != nil {
			return err
		}
	}
	return nil
}

func withoutTemplates(units []string) []string {
	return slices.DeleteFunc(slices.Clone(units), func(unit string) bool { return strings.Contains(unit, "@.") })
}

func systemctl(ctx context.Context, h *host.Host, args ...string) error {
	if err := h.Run(ctx, append([]string{"systemctl"}, args...)...); err != nil {
		return fault.New(fault.Unit, "%w", err).WithHint(`read "journalctl -e", and run it again`)
	}
	return nil
}
