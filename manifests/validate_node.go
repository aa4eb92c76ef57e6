package manifests

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// nodeValidator has the rules for a node config. They never quote a value, because messages end up on consoles and in logs.
type nodeValidator struct{ *validator }

// The allowed values of a node config's fields.
var (
	roles          = []string{RoleWorker, RoleControlPlaneInit, RoleControlPlaneJoin, RoleStandalone}
	cloudProviders = []string{"none", "external"}
	taintEffects   = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
)

// kubeletLabels are the labels that kubelet may set under kubernetes.io, outside its own two subdomains.
var kubeletLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os",
	"topology.kubernetes.io/region", "topology.kubernetes.io/zone",
	"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type",
	"failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
}

var (
	// dnsName and labelPart are Kubernetes' DNS-1123 subdomain and the name part of its qualified names.
	dnsName     = lazyregexp.New(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
	labelPart   = lazyregexp.New(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	kubeletFlag = lazyregexp.New(`^--[a-z][a-z0-9_-]*(=.*)?$`)
)

const (
	wantLabelKey   = `[DNS-NAME/]NAME, where NAME is up to 63 letters, digits, ".", "_" and "-" with a letter or digit at each end`
	wantLabelValue = `nothing, or up to 63 letters, digits, ".", "_" and "-" with a letter or digit at each end`
)

func (v nodeValidator) config(n *NodeConfig) {
	v.header(n.APIVersion, n.Kind, KindNode)
	v.oneOf("role", n.Role, roles)
	v.membership(n)
	v.node(n.Node)
	if n.Kubernetes.Version != "" {
		v.kubernetesVersion("kubernetes.version", n.Kubernetes.Version, false)
	}
	v.kubelet(n.Kubelet, n.Kubernetes.Version)
	v.network(n.Network)
	v.storage(n)
	v.host(n)
	eachUnique(v.validator, "features", n.Features, v.featureName)
	v.bundle(n)
}

func (v nodeValidator) bundle(n *NodeConfig) {
	if v.failed("requireBaked", "bundle", "bundle.urls", "bundle.sha256") {
		return
	}
	b := n.Bundle
	wanted := n.RequireBaked != nil && !*n.RequireBaked
	if len(b.URLs) == 0 && b.SHA256 == "" {
		if wanted {
			v.add("requireBaked", "false needs a bundle to install: add bundle, with urls and sha256")
		}
		return
	}
	if !wanted {
		v.add("bundle", "is installed only with requireBaked: false")
	} else if len(b.URLs) == 0 {
		v.add("bundle.urls", "is required")
	}
	each("bundle.urls", b.URLs, func(field, text string) { v.url(field, text, "https", "http") })
	if v.required("bundle.sha256", b.SHA256) && (len(b.SHA256) != 64 || !hexDigits.MatchString(b.SHA256)) {
		v.add("bundle.sha256", "want 64 hexadecimal digits and nothing else")
	}
}

func (v nodeValidator) node(n Node) {
	// A name may have 253 characters, but kubelet also makes it the value of a label.
	v.shortDNSName("node.name", n.Name)
	v.shortDNSName("node.hostname", lowerASCII(n.Hostname))
	v.nodeIPs("node.ip", n.IP)
	if n.CloudProvider != "" {
		v.oneOf("node.cloudProvider", n.CloudProvider, cloudProviders)
	}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		v.label(yamldoc.Key("node.labels", key), key, n.Labels[key])
	}
	eachUnique(v.validator, "node.taints", n.ParsedTaints(), v.taint)
}

func (v nodeValidator) shortDNSName(field, name string) {
	if name != "" && (len(name) > 63 || !dnsName.MatchString(name)) {
		v.add(field, `want a DNS name of up to 63 letters, digits, "-" and "."`)
	}
}

func (v nodeValidator) nodeIPs(field string, addresses []string) {
	seenFamilies := map[int]bool{} // by address length
	for i, text := range addresses {
		at := yamldoc.Index(field, i)
		ip, err := netip.ParseAddr(text)
		ip = ip.Unmap()
		switch {
		case err != nil || ip.Zone() != "":
			v.add(at, "want one IP address, with no prefix length or zone")
			continue
		case ip.IsLoopback() || ip.IsMulticast() || ip.IsLinkLocalUnicast():
			v.add(at, "kubelet refuses a loopback, multicast or link-local address")
		case ip.IsUnspecified() && len(addresses) > 1:
			v.add(at, "kubelet refuses 0.0.0.0 or :: beside another address")
		case seenFamilies[ip.BitLen()]:
			v.add(at, "kubelet takes at most one IPv4 and one IPv6 address")
		}
		seenFamilies[ip.BitLen()] = true
	}
}

func isLabelKey(key string) bool {
	if prefix, name, ok := strings.Cut(key, "/"); ok {
		return len(prefix) <= 253 && dnsName.MatchString(prefix) && labelPart.MatchString(name)
	}
	return labelPart.MatchString(key)
}

func isLabelValue(value string) bool { return value == "" || labelPart.MatchString(value) }

func (v nodeValidator) label(field, key, value string) {
	if !isLabelKey(key) {
		v.add(field, "want a key of the form "+wantLabelKey)
	} else if !kubeletMaySet(key) {
		v.add(field, "kubelet may not set this label: under kubernetes.io and k8s.io, "+
			"use node.kubernetes.io/NAME or kubelet.kubernetes.io/NAME, or set it with kubectl")
	}
	if !isLabelValue(value) {
		v.add(field, "want as its value "+wantLabelValue)
	}
}

// kubeletMaySet is the rule of kubelet's --node-labels and of the NodeRestriction admission plugin.
func kubeletMaySet(key string) bool {
	prefix, _, ok := strings.Cut(key, "/")
	under := func(domain string) bool { return strings.HasSuffix("."+prefix, "."+domain) }
	if !ok || !under("kubernetes.io") && !under("k8s.io") {
		return true
	}
	return under("node.kubernetes.io") || under("kubelet.kubernetes.io") || slices.Contains(kubeletLabels, key)
}

func (v nodeValidator) taint(field string, t Taint) string {
	switch {
	case !slices.Contains(taintEffects, t.Effect):
		v.add(field, "want KEY=VALUE:EFFECT or KEY:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute")
	case !isLabelKey(t.Key):
		v.add(field, "want a key of the form "+wantLabelKey)
	case !isLabelValue(t.Value):
		v.add(field, "want as its value "+wantLabelValue)
	}
	// The API server rejects a Node with two taints of one key and effect.
	return t.Key + ":" + t.Effect
}

func (v nodeValidator) kubelet(k Kubelet, version string) {
	v.kubeletConfig(k.Config, version)
	each("kubelet.flags", k.Flags, func(field, flag string) {
		if hasControl(flag) || !kubeletFlag.MatchString(flag) {
			v.add(field, "want one flag on one line, as --NAME or --NAME=VALUE")
		}
	})
}
