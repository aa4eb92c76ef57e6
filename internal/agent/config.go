package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/agent/source/kubeenv"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/manifests"
)

// inputState is what the user data holds besides a node config.
type inputState struct {
	// cloud is nil unless the user data is a cloud-config. Then it is set on later
	// boots too, and the agent's config is not nil but nearly empty, with no role.
	cloud *cloudconfig.Config
	// kubeEnv is nil unless the node is described by GCE's kube-env.
	kubeEnv        *kubeenv.Node
	kubeletStarted bool
	// lastWords quotes the output of the cloud-config's last script.
	lastWords string
}

// foreign reports whether something other than a node config describes the node.
func (s inputState) foreign() bool { return s.cloud != nil || s.kubeEnv != nil }

// readConfig parses the user data, which decides the mode of the rest of the run.
func (a *agent) readConfig(ctx context.Context) error {
	source := a.found.Source
	parts, err := userdata.Unpack(a.found.Data)
	if err != nil {
		return fault.New(fault.BadConfig, "the user data in %s cannot be unpacked: %w", source, err).WithHint("send it as plain text to see whether the wrapping is at fault")
	}
	part, err := a.choosePart(parts)
	if err != nil {
		return err
	}
	if part.Name != "" {
		source += ", " + part.Name
	}
	if len(a.found.Attributes["kube-env"]) > 0 && part.Kind != "" {
		// Kubernetes' scripts send both. Their cloud-config only fetches the shell scripts that the agent replaces.
		if part.Kind == userdata.CloudConfig && cloudconfig.InstallsKubeUp(string(part.Data)) {
			a.notice("Ignored: the cloud-config in " + source + ", since the agent reads kube-env in place of its scripts.")
			part = userdata.Part{}
		} else {
			a.notice("Ignored: the metadata attribute kube-env; remove the attribute user-data to use it.")
		}
	}
	switch {
	case part.Kind == userdata.NodeConfig:
		a.Log.Info("found the node config", "source", source)
		return a.useConfig(platform.UserData{Data: part.Data, Source: source})
	case part.Kind == userdata.CloudConfig:
		a.Log.Info("found a cloud-config", "source", source)
		err = a.renderCloudConfig(ctx, source, part.Data)
	case len(a.found.Attributes["kube-env"]) > 0:
		a.Log.Info("found kube-env")
		err = a.useKubeEnv(a.found.Attributes)
	case len(parts) > 0:
		a.mode = idle
		a.notice("The user data in " + source + " is left to cloud-init, which this image has.")
		return nil
	case a.Config != "":
		return fault.New(fault.BadConfig, "the node config in %s is not valid: it is empty", source)
	default:
		a.mode = idle
		a.notice("No node config was found in " + source + ", so kubelet was not started. " +
			"Give one with \"nodebake-agent run --config FILE\", or use kubeadm.")
		return nil
	}
	if err == nil {
		a.mode = delegated
	}
	return err
}

// choosePart returns the one document to act on, if there is one, and names each of the others.
func (a *agent) choosePart(parts []userdata.Part) (chosen userdata.Part, err error) {
	if a.hasCloudInit() && a.Config == "" {
		parts = slices.DeleteFunc(slices.Clone(parts), func(p userdata.Part) bool {
			return p.Kind != userdata.NodeConfig && p.Kind != userdata.Ignition && p.Kind != userdata.Foreign
		})
	}
	describe := func(p userdata.Part) string {
		return strings.TrimPrefix(p.Name+" of ", " of ") + "the user data in " + a.found.Source + " is " + string(p.Kind)
	}
	index := func(kind userdata.Kind) int {
		return slices.IndexFunc(parts, func(p userdata.Part) bool { return p.Kind == kind })
	}
	use := index(userdata.NodeConfig)
	if use < 0 {
		use = index(userdata.CloudConfig)
	}
	if use >= 0 {
		chosen = parts[use]
	}
	// It stands for the real user data, so nothing beside it is worth acting on.
	if i := index(userdata.SecretsBoothook); i >= 0 {
		parts, use, chosen = parts[i:i+1], -1, userdata.Part{}
	}
	for i, p := range parts {
		switch {
		case i == use:
		case p.Kind == chosen.Kind:
			return chosen, fault.New(fault.BadConfig, "%s, and so is %s", describe(p), chosen.Name).WithHint("merge them into one")
		case use < 0 && len(a.found.Attributes["kube-env"]) == 0:
			return chosen, fault.New(fault.BadConfig, "%s, which the agent does not act on", describe(p)).WithHint(wayOut(p.Kind))
		default:
			a.notice(fmt.Sprintf("Ignored: %s; %s.", describe(p), wayOut(p.Kind)))
		}
	}
	return chosen, nil
}

func (a *agent) hasCloudInit() bool {
	return slices.ContainsFunc(a.manifest.Packages, func(p manifests.Package) bool { return p.Name == "cloud-init" })
}

const orCloudInit = ", or add cloud-init to the recipe's base.packages"

// wayOut says how to get what a document that the agent does not act on was meant to do.
func wayOut(kind userdata.Kind) string {
	switch kind {
	case userdata.SecretsBoothook:
		return "set spec.template.spec.cloudInit.insecureSkipSecretsManager to true in the AWSMachineTemplate, or use a MachinePool"
	case userdata.Ignition:
		return "set spec.format to cloud-config in the KubeadmConfig, or send a node config"
	case userdata.Script, userdata.Boothook:
		return "put the script in a node config's hooks or a cloud-config's runcmd" + orCloudInit
	case userdata.Include:
		return "send the document itself, or run \"nodebake-agent run --config URL\"" + orCloudInit
	case userdata.CloudConfig:
		return "beside a node config, use that one's files, users and hooks" + orCloudInit
	case userdata.CloudInit:
		return "send one plain cloud-config" + orCloudInit
	}
	return "send a node config, as text/plain"
}

// notice is a warning that also stays in the status.
func (a *agent) notice(text string) {
	if text = a.redact(text); strings.Contains(a.current.Message, text) {
		return
	}
	a.Log.Warn(text)
	a.current.Message = strings.TrimSpace(a.current.Message + "\n" + text)
}

func (a *agent) useConfig(found platform.UserData) error {
	config, err := manifests.ParseNodeConfig(found.Source, found.Data)
	if err != nil {
		return fault.New(fault.BadConfig, "the node config is not valid:\n%w", err).
			WithHint("check it with \"nodebake validate FILE\"; if it is meant as a cloud-config, its first line must be #cloud-config")
	}
	a.userData, a.config, a.status.Role = found.Data, config, config.Role
	// The part of a token before the dot is its public name.
	if _, secret, _ := strings.Cut(config.Cluster.Token, "."); secret != "" {
		a.secrets = append(a.secrets, secret)
	}
	return nil
}

func (a *agent) renderCloudConfig(ctx context.Context, source string, template []byte) error {
	var asking error
	text, err := cloudconfig.Render(string(template), func(f cloudconfig.Fact) (value string, _ error) {
		value, asking = a.templateFact(ctx, f)
		return value, asking
	})
	if asking != nil {
		return asking
	}
	if err != nil {
		return fault.New(fault.BadConfig, "the cloud-config in %s: %w", source, err).
			WithHint("work the value out in a command instead, and put text that only looks like Jinja in a base64 file" + orCloudInit)
	}
	return a.useCloudConfig(source, text)
}

// templateFact asks the platform, and then the machine, which may mean waiting for its address.
func (a *agent) templateFact(ctx context.Context, f cloudconfig.Fact) (value string, err error) {
	value = map[cloudconfig.Fact]string{
		cloudconfig.Hostname: a.facts.Hostname, cloudconfig.LocalIPv4: a.facts.LocalIPv4, cloudconfig.InstanceID: a.facts.InstanceID,
		cloudconfig.Region: a.facts.Region, cloudconfig.Zone: a.facts.Zone, cloudconfig.CloudName: a.platform.Name,
	}[f]
	if value == "" && f == cloudconfig.Hostname {
		if value, err = a.platform.Hostname(ctx); err != nil && a.Config == "" {
			return "", err
		}
	}
	if value != "" || f != cloudconfig.Hostname && f != cloudconfig.LocalIPv4 {
		return value, nil
	}
	if err := a.awaitAddress(ctx); err != nil {
		return "", err
	}
	if f == cloudconfig.Hostname {
		return a.ownHostname(), nil
	}
	for _, ip := range a.network.ips {
		if ip.Is4() {
			return ip.String(), nil
		}
	}
	return "", nil
}

func (a *agent) useCloudConfig(source, text string) error {
	cloud, ignored, err := cloudconfig.Parse(text)
	if err != nil {
		return fault.New(fault.BadConfig, "the cloud-config in %s is not valid:\n%w", source, err).WithHint("see docs/reference/user-data.md for what the agent reads of a cloud-config")
	}
	kubeadm := cloud.Kubeadm()
	a.secrets = append(a.secrets, kubeadm.Secrets...)
	for _, user := range cloud.Users {
		if len(user.Passwd) > len("!!") {
			a.secrets = append(a.secrets, user.Passwd)
		}
	}
	if len(ignored) > 0 && a.mode != restore {
		a.notice("These keys of the cloud-config are not acted on: " + strings.Join(ignored[:min(len(ignored), 50)], ", ") +
			". Bake what they do into the image, do it in runcmd" + orCloudInit + ".")
	}
	a.input.cloud, a.userData, a.status.Role = cloud, []byte(text), kubeadm.Role
	a.config = &manifests.NodeConfig{
		Node:       manifests.Node{Hostname: usableHostname(cloud.Hostname)},
		Kubernetes: manifests.NodeKubernetes{Version: kubeadm.Version},
		Network:    manifests.Network{NTP: cloud.NTP},
	}
	if cloud.Hostname != "" && a.config.Node.Hostname == "" {
		return fault.New(fault.BadConfig, "the cloud-config in %s is not valid: hostname or fqdn: want a DNS name other than localhost", source)
	}
	return nil
}

func (a *agent) standalone() bool {
	return a.config != nil && a.config.Role == manifests.RoleStandalone
}
