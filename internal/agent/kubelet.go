package agent

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// kubeletEnv holds kubelet's flags. Its unit does not start until the file is
// there, so on every boot kubelet comes after its mounts and with today's address.
const kubeletEnv = dropin.KubeletEnv

const kubeletLogHint = "read \"journalctl -u kubelet\""

func (a *agent) startKubelet(ctx context.Context) error {
	if a.input.foreign() {
		return a.startForeignKubelet(ctx)
	}
	env := "KUBELET_NODEBAKE_ARGS=" + quoteArgs(a.kubeletFlags()) + "\n"
	if a.standalone() {
		env += "KUBELET_KUBECONFIG_ARGS=\n"
	}
	if err := a.writeEnvFile(kubeletEnv, env); err != nil {
		return err
	}
	switch {
	case a.mode == restore:
		return a.tellKubelet(ctx, "start")
	case a.firstMember():
		return nil // it has no certificates until kubeadm has run
	}
	// An earlier try may have left kubelet running with other settings.
	return a.tellKubelet(ctx, "restart")
}

func (a *agent) kubeletFlags() []string {
	flags := slices.Concat([]string{"--hostname-override=" + a.identity.Node}, a.nodeIPFlags(), a.platformFlags())
	var labels []string
	all := map[string]string{}
	maps.Copy(all, a.platformLabels())
	maps.Copy(all, a.config.Node.Labels)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		labels = append(labels, key+"="+all[key])
	}
	if len(labels) > 0 {
		flags = append(flags, "--node-labels="+strings.Join(labels, ","))
	}
	return slices.Concat(flags, a.imageFlags(), a.config.Kubelet.Flags)
}

func (a *agent) nodeIPFlags() []string {
	if len(a.network.ips) == 0 {
		return nil
	}
	var ips []string
	for _, ip := range a.network.ips {
		ips = append(ips, ip.String())
	}
	return []string{"--node-ip=" + strings.Join(ips, ",")}
}

// imageFlags point kubelet at the helpers that the image has.
func (a *agent) imageFlags() (flags []string) {
	if a.Host.Exists(paths.CredentialProviderConfig) {
		flags = append(flags,
			"--image-credential-provider-config="+paths.CredentialProviderConfig,
			"--image-credential-provider-bin-dir="+paths.CredentialProviderDir)
	}
	// A build bakes the mounter only if kubelet has this flag.
	if a.baked("mounter") {
		flags = append(flags, "--experimental-mounter-path="+paths.Mounter)
	}
	return flags
}

// checkKubeletStays returns a fault, with kubelet's last words, if it has exited since the last look.
func (a *agent) checkKubeletStays(ctx context.Context) error {
	out, _ := a.Host.System.Run(ctx, "systemctl", "show", "--property=NRestarts", "--value", "kubelet.service")
	before := a.kubeletRestarts
	a.kubeletRestarts, _ = strconv.Atoi(strings.TrimSpace(out))
	if a.kubeletRestarts <= before {
		return nil
	}
	// It may be starting once more, so its reason need not be the last line.
	out, _ = a.Host.System.Run(ctx, "journalctl", "--boot", "--identifier=kubelet", "--lines=200", "--output=cat", "--no-pager")
	reason := "it gave no reason"
	for line := range strings.Lines(out) {
		if strings.Contains(line, `"command failed"`) || strings.Contains(line, `"Failed to start`) {
			_, reason, _ = strings.Cut(strings.TrimSpace(line), "] ")
		}
	}
	// Retryable, because systemd goes on restarting it, and the cause may be containerd.
	return fault.Retryable(fault.Kubelet, "kubelet keeps exiting: %.500s", a.redact(reason)).
		WithHint("check kubelet.config and kubelet.flags in the node config, and " + kubeletLogHint)
}
