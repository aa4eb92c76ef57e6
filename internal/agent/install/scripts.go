package install

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

const scriptPath = workDir + "/script"

// runScripts runs those of the recipe's scripts that have not succeeded yet.
func runScripts(ctx context.Context, h *host.Host, exec ExecFunc, p *progress, scripts []string, log *slog.Logger) error {
	env := slices.Concat(aptEnv, []string{"KERNEL_VERSION=" + kernelVersion(h), "HOME=/root"})
	for i, script := range scripts {
		name := fmt.Sprintf("run[%d]", i)
		if p.isDone(name) {
			continue
		}
		log.Info("running a script", "script", name)
		if err := h.WriteFile(scriptPath, []byte(script), 0o600); err != nil {
			return err
		}
		if err := exec(ctx, name, host.Command{Argv: append(host.Interpreter(script), scriptPath), Env: env, Dir: "/"}); err != nil {
			return fault.New(fault.Install, "%w", err).WithHint("its script is " + scriptPath + "; the next install starts with it")
		}
		if err := p.markDone(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
