package agent

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/redact"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// hookDir has each hook's script and, once that has succeeded, its digest.
	hookDir       = paths.StateDir + "/hooks"
	hookFactsFile = runDir + "/facts.json"
	maxHookBoots  = 3
)

// hookFacts is what a hook is told about the node. It holds no secret.
type hookFacts struct {
	Node       string       `json:"node"`
	Hostname   string       `json:"hostname"`
	Role       string       `json:"role"`
	Kubernetes string       `json:"kubernetes"`
	Server     string       `json:"server,omitempty"`
	Addresses  []netip.Addr `json:"addresses"`
	Interface  string       `json:"interface,omitempty"`
	Features   []string     `json:"features"`
	Platform   string       `json:"platform"`
	platform.InstanceMetadata
}

func (a *agent) runHooksBeforeKubelet(ctx context.Context) error {
	return a.runHooks(ctx, "beforeKubelet", a.config.Hooks.BeforeKubelet)
}

func (a *agent) runHooksAfterKubelet(ctx context.Context) error {
	return a.runHooks(ctx, "afterKubelet", a.config.Hooks.AfterKubelet)
}

func (a *agent) runHooks(ctx context.Context, when string, scripts []string) error {
	if len(scripts) == 0 {
		return nil
	}
	if !a.Host.Running() {
		a.Log.Warn("hooks are not run on a folder")
		return nil
	}
	facts := hookFacts{
		Node: a.identity.Node, Hostname: a.Host.Text("/etc/hostname"), Role: a.config.Role, Kubernetes: a.identity.Kubernetes,
		Server: a.config.Cluster.Server, Addresses: append([]netip.Addr{}, a.network.ips...), Interface: a.network.nic.Name,
		Features: []string{}, Platform: a.status.Platform, InstanceMetadata: a.facts,
	}
	for _, f := range a.features.on {
		facts.Features = append(facts.Features, f.Name)
	}
	if err := a.Host.WriteFile(hookFactsFile, indentJSON(facts), 0o644); err != nil {
		return err
	}
	for i, script := range scripts {
		if err := a.runHook(ctx, fmt.Sprintf("hooks.%s[%d]", when, i), fmt.Sprintf("%s/%s-%d", hookDir, when, i), script); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) runHook(ctx context.Context, name, file, script string) error {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(script)))
	if a.Host.Text(file+".done") == digest {
		return nil
	}
	if err := a.countHookBoot(name, file+".boots"); err != nil {
		return err
	}
	if err := a.Host.WriteFile(file, []byte(script), 0o600); err != nil {
		return err
	}
	hook := host.Command{Argv: append(host.Interpreter(script), file), Env: []string{"NODEBAKE_FACTS=" + hookFactsFile, "HOME=/root"}}
	if err := a.execLogged(ctx, name, hook); err != nil {
		return fault.New(fault.Hook, "%w", err).
			WithHint("its script is " + file + " and its output in \"journalctl -u nodebake-agent\"; \"systemctl start nodebake-agent\" runs it again")
	}
	if err := a.Host.RemoveAll(file + ".boots"); err != nil {
		return err
	}
	return a.Host.WriteFile(file+".done", []byte(digest+"\n"), 0o600)
}

// countHookBoot stops a hook that reboots, which is cut short and would otherwise run again on every boot.
func (a *agent) countHookBoot(name, file string) error {
	if a.Host.DryRun() {
		return nil
	}
	boots := strings.Fields(a.Host.Text(file))
	if !slices.Contains(boots, bootID(a.Host)) {
		boots = append(boots, bootID(a.Host))
	}
	if len(boots) > maxHookBoots {
		return fault.New(fault.Hook, "%s has not finished in %d boots", name, maxHookBoots).
			WithHint("if it reboots, set \"reboot: true\" instead; to run it again, remove " + file)
	}
	return a.Host.WriteFile(file, []byte(strings.Join(boots, "\n")+"\n"), 0o600)
}

// hookOutput passes on whole lines, so that no secret is cut in two, and keeps the last few.
type hookOutput struct {
	// emit logs a line, and returns it as it may be shown.
	emit             func(string) string
	pending          []byte
	inKey, keyIsNext bool
	last             []string
}

const maxHookLine = 16 << 10

func (o *hookOutput) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		o.pending = append(o.pending, part[:min(len(part), maxHookLine-len(o.pending))]...)
		if part[len(part)-1] == '\n' {
			o.flush()
		}
	}
	return len(p), nil
}

func (o *hookOutput) flush() {
	line, hidden := strings.TrimSpace(string(o.pending)), o.inKey
	if strings.Contains(line, "PRIVATE KEY-----") {
		o.inKey = !strings.Contains(line, "-----END")
	}
	// kubeadm prints its certificate key alone, on the line after the one that names it.
	if o.keyIsNext && line != "" {
		line = redact.Mark
	}
	o.keyIsNext = strings.HasSuffix(line, "Using certificate key:")
	if len(o.pending) == maxHookLine {
		line = "(a line that is too long to show)"
	}
	o.pending = o.pending[:0]
	if line != "" && !hidden {
		o.last = append(o.last[max(0, len(o.last)-4):], fmt.Sprintf("%.300s", o.emit(line)))
	}
}

// end describes the last output.
func (o *hookOutput) end() string {
	if o.flush(); len(o.last) == 0 {
		return "it printed nothing"
	}
	return "its last output:\n  " + strings.Join(o.last, "\n  ")
}
