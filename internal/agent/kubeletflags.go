package agent

import (
	"context"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// kubeletRuntimeDir is the unit's RuntimeDirectory, which systemd makes anew for each start.
	kubeletRuntimeDir = runDir + "/kubelet"
	// kubeletStartEnv replaces the flags in kubeletEnv for one start.
	kubeletStartEnv = kubeletRuntimeDir + "/flags.env"
)

// SettleKubeletFlags runs before each start of kubelet, in its unit's environment. Only
// there is it known which flags kubeadm and the administrator have set, however kubeadm was run.
// It takes no lock, because a run of the agent may be waiting for this very start.
func SettleKubeletFlags(ctx context.Context, opts Options, getenv func(string) string) error {
	h := opts.Host
	if !h.Exists(kubeletRuntimeDir) {
		return fault.New(fault.Usage, "%s is missing: only kubelet.service runs this command", kubeletRuntimeDir).WithHint("run \"systemctl restart kubelet\"")
	}
	variable := func(name string) kubelet.Flags { return kubelet.Split(getenv(name)) }
	offered := variable("KUBELET_NODEBAKE_ARGS")
	// No user data describes this node: kubeadm was run by hand, or by cloud-init.
	if !h.Exists(kubeletEnv) {
		a := &agent{Options: opts, pace: usualPace(), mode: idle}
		for _, step := range []func(context.Context) error{a.readManifest, a.awaitAddress, a.choosePlatform, a.guardMetadataAtKubeletStart, a.prepareMounter} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		if err := a.writeDefaultKubeletFlags(); err != nil {
			return err
		}
		offered = a.defaultKubeletFlags()
	}

	before := slices.Concat(variable("KUBELET_KUBECONFIG_ARGS"), variable("KUBELET_CONFIG_ARGS"), variable("KUBELET_KUBEADM_ARGS"))
	after := variable("KUBELET_EXTRA_ARGS")
	flags := offered
	if h.Exists(kubeadmFlagsFile) {
		flags = offered.YieldTo(slices.Concat(before, after))
	}
	flags = slices.Concat(flags, kubelet.EvictionFlags(h, slices.Concat(before, flags, after)))
	if slices.Equal(flags, offered) {
		return h.RemoveAll(kubeletStartEnv)
	}
	return h.WriteFile(kubeletStartEnv, []byte("KUBELET_NODEBAKE_ARGS="+quoteArgs(flags)+"\n"), 0o600)
}

// defaultKubeletFlags are for a kubelet that kubeadm configures.
func (a *agent) defaultKubeletFlags() []string {
	flags := slices.Concat(a.nodeIPFlags(), a.imageFlags())
	// Here kubeadm writes config.yaml, so kubelet must merge the drop-ins itself.
	if len(a.kubeletDropIns()) > 0 {
		flags = append(flags, "--config-dir="+paths.KubeletDropIns)
	}
	return flags
}

func (a *agent) writeDefaultKubeletFlags() error {
	// A cloud-config from --target cloud-init brings the flags of its node config.
	if a.input.cloud != nil && a.input.cloud.Writes(kubeletEnv) && a.Host.Exists(kubeletEnv) {
		return nil
	}
	var env string
	if len(a.kubeletDropIns()) > 0 {
		env = "KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n" // without it, 1.29 refuses --config-dir
	}
	return a.writeEnvFile(kubeletEnv, env+"KUBELET_NODEBAKE_ARGS="+quoteArgs(a.defaultKubeletFlags())+"\n")
}
