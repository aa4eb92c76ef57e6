package manifests

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// nodeChecker never quotes a value: its messages end up on consoles and in logs.
type nodeChecker struct{ checker }

var (
	// dnsName and labelPart are Kubernetes' DNS-1123 subdomain and the name part of its qualified names.
	dnsName   = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
	labelPart = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	// bearerToken follows RFC 6750, 2.1: an API server may know other tokens than kubeadm's.
	bearerToken       = regexp.MustCompile(`^[\w.~+/-]+=*$`)
	nearlyKubeadmForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]*$`)
	kubeletFlag       = regexp.MustCompile(`^--[a-z][a-z0-9_-]*(=.*)?$`)
)

const (
	wantLabelKey   = `[DNS-NAME/]NAME, where NAME is up to 63 letters, digits, ".", "_" and "-" with a letter or digit at each end`
	wantLabelValue = `nothing, or up to 63 letters, digits, ".", "_" and "-" with a letter or digit at each end`
)

func (c *nodeChecker) config(n *NodeConfig) {
	c.header(n.APIVersion, n.Kind, KindNode)
	c.choice("role", n.Role, roles())
	c.membership(n)
	c.node(n.Node)
	if n.Kubernetes.Version != "" {
		c.kubernetesVersion("kubernetes.version", n.Kubernetes.Version, false)
	}
	c.kubelet(n.Kubelet, n.Kubernetes.Version)
	c.network(n.Network)
	c.storage(n)
	c.host(n)
	c.features(n.Features)
	list(&c.checker, "files", n.Files, c.file)
	c.bundle(n)
}

func (c *nodeChecker) bundle(n *NodeConfig) {
	given, wanted := len(n.Bundle.URLs) > 0 || n.Bundle.SHA256 != "", n.RequireBaked != nil && !*n.RequireBaked
	switch {
	case c.failed("requireBaked", "bundle", "bundle.urls", "bundle.sha256"), !given && !wanted:
		return
	case !given:
		c.add("requireBaked", "false needs a bundle to install: add bundle, with urls and sha256")
		return
	case !wanted:
		c.add("bundle", "is installed only with requireBaked: false")
	case len(n.Bundle.URLs) == 0:
		c.add("bundle.urls", "is required")
	}
	list(&c.checker, "bundle.urls", n.Bundle.URLs, func(field, text string) string {
		c.url(field, text, "https", "http")
		return ""
	})
	if c.required("bundle.sha256", n.Bundle.SHA256) && (len(n.Bundle.SHA256) != 64 || !hexDigits.MatchString(n.Bundle.SHA256)) {
		c.add("bundle.sha256", "want 64 hexadecimal digits and nothing else")
	}
}

func cloudProviders() []string { return []string{"none", "external"} }

func (c *nodeChecker) node(n Node) {
	// A name may have 253 characters, but kubelet also makes it the value of a label.
	if n.Name != "" && (len(n.Name) > 63 || !dnsName.MatchString(n.Name)) {
		c.add("node.name", `want a DNS name of up to 63 letters, digits, "-" and "."`)
	}
	if n.Hostname != "" && (len(n.Hostname) > 63 || !dnsName.MatchString(strings.Map(lowerASCII, n.Hostname))) {
		c.add("node.hostname", `want a DNS name of up to 63 letters, digits, "-" and "."`)
	}
	c.addresses("node.ip", n.IP)
	if n.CloudProvider != "" {
		c.choice("node.cloudProvider", n.CloudProvider, cloudProviders())
	}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		c.label(yamldoc.Key("node.labels", key), key, n.Labels[key])
	}
	list(&c.checker, "node.taints", n.ParsedTaints(), c.taint)
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

func (c *nodeChecker) addresses(field string, addresses []string) {
	families := map[bool]bool{}
	for i, text := range addresses {
		at := yamldoc.Index(field, i)
		ip, err := netip.ParseAddr(text)
		switch ip = ip.Unmap(); {
		case err != nil || ip.Zone() != "":
			c.add(at, "want one IP address, with no prefix length or zone")
			continue
		case ip.IsLoopback() || ip.IsMulticast() || ip.IsLinkLocalUnicast():
			c.add(at, "kubelet refuses a loopback, multicast or link-local address")
		case ip.IsUnspecified() && len(addresses) > 1:
			c.add(at, "kubelet refuses 0.0.0.0 or :: beside another address")
		case families[ip.Is4()]:
			c.add(at, "kubelet takes at most one IPv4 and one IPv6 address")
		}
		families[ip.Is4()] = true
	}
}

func isLabelKey(key string) bool {
	if prefix, name, ok := strings.Cut(key, "/"); ok {
		return len(prefix) <= 253 && dnsName.MatchString(prefix) && labelPart.MatchString(name)
	}
	return labelPart.MatchString(key)
}

func isLabelValue(value string) bool { return value == "" || labelPart.MatchString(value) }

func (c *nodeChecker) label(field, key, value string) {
	if !isLabelKey(key) {
		c.add(field, "want a key of the form "+wantLabelKey)
	} else if !kubeletMaySet(key) {
		c.add(field, "kubelet may not set this label: under kubernetes.io and k8s.io, "+
			"use node.kubernetes.io/NAME or kubelet.kubernetes.io/NAME, or set it with kubectl")
	}
	if !isLabelValue(value) {
		c.add(field, "want as its value "+wantLabelValue)
	}
}

// kubeletMaySet is the rule of kubelet's --node-labels and of the NodeRestriction admission plugin.
func kubeletMaySet(key string) bool {
	prefix, _, ok := strings.Cut(key, "/")
	under := func(domain string) bool { return strings.HasSuffix("."+prefix, "."+domain) }
	if !ok || !under("kubernetes.io") && !under("k8s.io") {
		return true
	}
	return under("node.kubernetes.io") || under("kubelet.kubernetes.io") || slices.Contains([]string{
		"kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os",
		"topology.kubernetes.io/region", "topology.kubernetes.io/zone",
		"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type",
		"failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
	}, key)
}

func (c *nodeChecker) taint(field string, t Taint) string {
	switch {
	case !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, t.Effect):
		c.add(field, "want KEY=VALUE:EFFECT or KEY:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute")
	case !isLabelKey(t.Key):
		c.add(field, "want a key of the form "+wantLabelKey)
	case !isLabelValue(t.Value):
		c.add(field, "want as its value "+wantLabelValue)
	}
	// The API server refuses a Node with two taints of one key and effect.
	return t.Key + ":" + t.Effect
}

func (c *nodeChecker) kubelet(k Kubelet, version string) {
	var config map[string]any
	decoder := json.NewDecoder(bytes.NewReader(k.Config))
	decoder.UseNumber()
	if decoder.Decode(&config) == nil {
		for _, p := range kubeletconfig.Check(config, "kubelet.config", version) {
			c.add(p.Field, "%s", p.Message)
		}
	}
	list(&c.checker, "kubelet.flags", k.Flags, func(field, flag string) string {
		if hasControl(flag) || !kubeletFlag.MatchString(flag) {
			c.add(field, "want one flag on one line, as --NAME or --NAME=VALUE")
		}
		return ""
	})
}

func (c *nodeChecker) bridge(field, text string) {
	subnet, err := netip.ParsePrefix(text)
	switch {
	case err != nil || subnet.Addr().Is4In6():
		c.add(field, "want a subnet such as 10.244.0.0/24")
	case subnet != subnet.Masked():
		c.add(field, "want the subnet's first address, as in 10.244.0.0/24, not that of a host in it")
	case subnet.Bits() == 0 || !subnet.Addr().IsGlobalUnicast():
		c.add(field, "want a subnet of unicast addresses, such as 10.244.0.0/24")
	case subnet.Addr().BitLen()-subnet.Bits() < 2:
		c.add(field, "the subnet is too small for a gateway and a pod")
	}
}

func (c *nodeChecker) file(field string, f NodeFile) string {
	c.absolutePath(field+".path", f.Path)
	if f.Path == "/" {
		c.add(field+".path", "/ is a folder; give the file's whole path")
	}
	if !c.source.fields.Given(field + ".content") {
		c.add(field+".content", `is required; write "" for an empty file`)
	}
	c.mode(field+".mode", f.Mode)
	return f.Path
}
