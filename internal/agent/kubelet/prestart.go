package kubelet

import (
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/systemd"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// runtimeDir is the unit's RuntimeDirectory, which systemd recreates for each start.
	runtimeDir = paths.RunDir + "/kubelet"
	// startEnvFile replaces the flags in EnvFile for one start.
	startEnvFile = runtimeDir + "/flags.env"
)

// PreStart adjusts the agent's flags for one start of kubelet. It runs in the environment of kubelet's unit,
// the only place that shows which flags kubeadm and the administrator have set, however kubeadm was run.
// It calls prepare if no run of the agent has written flags in this boot: kubeadm was run by hand, or by cloud-init.
func PreStart(h *host.Host, getenv func(string) string, prepare func() (Node, error)) error {
	if !h.Exists(runtimeDir) {
		return fault.New(fault.Usage, "%s is missing: only kubelet.service runs this command", runtimeDir).
			WithHint(`run "systemctl restart kubelet"`)
	}
	variable := func(name string) commandLine { return systemd.SplitArgs(getenv(name)) }
	offered := variable("KUBELET_NODEBAKE_ARGS")
	if !h.Exists(EnvFile) {
		node, err := prepare()
		if err != nil {
			return err
		}
		if err := WriteDefaultFlags(h, node); err != nil {
			return err
		}
		offered = defaultFlags(h, node)
	}

	before := slices.Concat(variable("KUBELET_KUBECONFIG_ARGS"), variable("KUBELET_CONFIG_ARGS"), variable("KUBELET_KUBEADM_ARGS"))
	after := variable("KUBELET_EXTRA_ARGS")
	flags := offered
	if h.Exists(KubeadmFlagsFile) {
		flags = offered.withoutOverridden(slices.Concat(before, after))
	}
	flags = slices.Concat(flags, evictionFlags(h, slices.Concat(before, flags, after)))
	if slices.Equal(flags, offered) {
		return h.RemoveAll(startEnvFile)
	}
	return h.WriteFile(startEnvFile, []byte(flagsLine(flags)), 0o600)
}

// commandLine has one argument in each element.
type commandLine []string

// values returns each value of a flag that takes one, such as "--node-ip", in order.
func (c commandLine) values(name string) []string {
	var values []string
	for i, arg := range c {
		given, value, joined := strings.Cut(arg, "=")
		// kubelet reads --node_ip as --node-ip.
		if strings.ReplaceAll(given, "_", "-") != name {
			continue
		}
		if !joined && i+1 < len(c) {
			value = c[i+1]
		}
		values = append(values, value)
	}
	return values
}

// value returns the value that wins, which is the last, or "".
func (c commandLine) value(name string) string {
	values := c.values(name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// withoutOverridden returns c without the default flags that user overrides.
func (c commandLine) withoutOverridden(user commandLine) commandLine {
	return slices.DeleteFunc(slices.Clone(c), func(flag string) bool {
		name, _, joined := strings.Cut(flag, "=")
		if !joined || !slices.Contains(defaultFlagNames, name) {
			return false
		}
		// A cloud provider knows all the node's addresses, and would keep only this one.
		if name == "--node-ip" && user.value("--cloud-provider") != "" {
			return true
		}
		return len(user.values(name)) > 0
	})
}

// evictionFlags returns what to add to a whole command line so that setting one hard
// eviction threshold does not disable the others. Its position does not
// matter: kubelet merges the values of a repeated --eviction-hard.
func evictionFlags(h *host.Host, all commandLine) commandLine {
	config := Config{}
	for _, file := range append([]string{all.value("--config")}, dropIns(h, all.value("--config-dir"))...) {
		_ = mergeFile(h, config, file) // kubelet reports a file that it cannot read
	}
	given := all.values("--eviction-hard")
	value, needed := kubeletconfig.EvictionFlag(strings.Join(given, ","), len(given) > 0, config)
	if !needed {
		return nil
	}
	return commandLine{"--eviction-hard=" + value}
}

// dropIns lists the files that kubelet reads from --config-dir, in its order.
func dropIns(h *host.Host, dir string) []string {
	if dir == "" {
		return nil
	}
	var files []string
	for _, base := range h.Names(dir) {
		switch name := path.Join(dir, base); {
		case h.IsDir(name):
			files = append(files, dropIns(h, name)...)
		case path.Ext(name) == ".conf":
			files = append(files, name)
		}
	}
	return files
}
