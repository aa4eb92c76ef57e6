package kubelet

import (
	"encoding/json"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/systemd"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// EnvFile holds kubelet's flags. Its unit does not start until the file exists,
// so on every boot kubelet comes after its mounts and gets the current address.
const EnvFile = dropin.KubeletEnv

// Node is what kubelet's flags say about the machine.
type Node struct {
	Name     string
	IPs      []netip.Addr
	Metadata platform.InstanceMetadata
	// Mounter says that the image has the mounter.
	Mounter bool
}

// WriteFlags writes EnvFile for a kubelet that the agent configures. kubeconfigFlags, if any, replace those of its unit.
func (s *Service) WriteFlags(node Node, c *manifests.NodeConfig, kubeconfigFlags ...string) error {
	env := flagsLine(slices.Concat(
		[]string{"--hostname-override=" + node.Name},
		nodeIPFlags(node.IPs),
		providerFlags(node.Metadata, c),
		labelFlags(s.Log.Logger, node.Metadata, c.Node.Labels),
		imageFlags(s.Host, node),
		c.Kubelet.Flags,
	))
	switch {
	case c.Role == manifests.RoleStandalone:
		env += "KUBELET_KUBECONFIG_ARGS=\n"
	case len(kubeconfigFlags) > 0:
		env += "KUBELET_KUBECONFIG_ARGS=" + systemd.QuoteArgs(kubeconfigFlags) + "\n"
	}
	return systemd.WriteEnvFile(s.Host, EnvFile, env)
}

// WriteDefaultFlags writes EnvFile for a kubelet that kubeadm configures.
func WriteDefaultFlags(h *host.Host, node Node) error {
	return systemd.WriteEnvFile(h, EnvFile, flagsLine(defaultFlags(h, node)))
}

func flagsLine(flags []string) string {
	return "KUBELET_NODEBAKE_ARGS=" + systemd.QuoteArgs(flags) + "\n"
}

// defaultFlagNames are all that defaultFlags may return.
var defaultFlagNames = []string{
	"--config-dir", "--experimental-mounter-path", "--image-credential-provider-bin-dir", "--image-credential-provider-config", "--node-ip",
}

func defaultFlags(h *host.Host, node Node) []string {
	flags := slices.Concat(nodeIPFlags(node.IPs), imageFlags(h, node))
	// kubeadm writes config.yaml, so kubelet must merge the drop-ins itself.
	if len(DropIns(h, paths.KubeletDropIns)) > 0 {
		flags = append(flags, "--config-dir="+paths.KubeletDropIns)
	}
	return flags
}

func nodeIPFlags(ips []netip.Addr) []string {
	if len(ips) == 0 {
		return nil
	}
	var texts []string
	for _, ip := range ips {
		texts = append(texts, ip.String())
	}
	return []string{"--node-ip=" + strings.Join(texts, ",")}
}

// imageFlags point kubelet at the helper binaries that the image has.
func imageFlags(h *host.Host, node Node) []string {
	var flags []string
	if h.Exists(paths.CredentialProviderConfig) {
		flags = append(flags,
			"--image-credential-provider-config="+paths.CredentialProviderConfig,
			"--image-credential-provider-bin-dir="+paths.CredentialProviderDir)
	}
	// A build bakes the mounter only if kubelet has this flag.
	if node.Mounter {
		flags = append(flags, "--experimental-mounter-path="+paths.Mounter)
	}
	return flags
}

func providerFlags(metadata platform.InstanceMetadata, c *manifests.NodeConfig) []string {
	var configured struct{ ProviderID string }
	_ = json.Unmarshal(c.Kubelet.Config, &configured) // it may be empty
	var flags []string
	// The flag would override a provider ID in kubelet.config.
	if metadata.ProviderID != "" && configured.ProviderID == "" {
		flags = append(flags, "--provider-id="+metadata.ProviderID)
	}
	if c.Node.CloudProvider == "external" {
		flags = append(flags, "--cloud-provider=external")
	}
	return flags
}

var labelValue = lazyregexp.New(`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`)

// labelFlags sets the labels for zone, region and instance type, and over them the config's.
func labelFlags(log *slog.Logger, metadata platform.InstanceMetadata, configured map[string]string) []string {
	labels := map[string]string{}
	for key, value := range map[string]string{
		"topology.kubernetes.io/zone":      metadata.Zone,
		"topology.kubernetes.io/region":    metadata.Region,
		"node.kubernetes.io/instance-type": metadata.InstanceType,
	} {
		if labelValue.MatchString(value) {
			labels[key] = value
		} else if value != "" {
			log.Warn("the platform's value is not valid in a label, and is left out", "label", key, "value", value)
		}
	}
	maps.Copy(labels, configured)
	return pairsFlag("--node-labels", labels)
}
