package controlplane

import (
	"context"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const addonsDoneFile = paths.StateDir + "/addons.done"

// ApplyAddons applies the manifests at these paths, once. After that the cluster may change them. env is for kubectl.
func ApplyAddons(ctx context.Context, h *host.Host, log *runlog.Logger, addons, env []string) error {
	if len(addons) == 0 || h.Exists(addonsDoneFile) {
		return nil
	}
	for i, name := range addons {
		if h.Live() && !h.Exists(name) {
			return fault.New(fault.BadConfig, "controlPlane.addons[%d]: %s does not exist", i, name).
				WithHint("put it in the recipe's or the node config's files")
		}
		stderr := runlog.Tail{Limit: 4096}
		// Server-side, because large CRDs do not fit in kubectl's annotation.
		err := h.Exec(ctx, host.Command{Env: env, Stdout: io.Discard, Stderr: &stderr, Argv: []string{
			"kubectl", "apply", "--kubeconfig=" + AdminKubeconfig, "--cache-dir=" + paths.RunDir + "/kubectl",
			"--server-side", "--force-conflicts", "--recursive", "--filename", csvField(name),
		}})
		if err != nil {
			// Retryable, since an object may come before its CRD or webhook is ready.
			return fault.Retryable(fault.ControlPlane, "apply the add-on %s: %w: %.600s", name, err, log.Redact(stderr.LastLines(3))).
				WithHint(`try it with "kubectl apply --server-side --dry-run=server --filename"`)
		}
	}
	return h.WriteFile(addonsDoneFile, nil, 0o644)
}

// csvField keeps kubectl from splitting a file's name at a comma.
func csvField(s string) string {
	if !strings.ContainsAny(s, `,"`) {
		return s
	}
	return `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
}
