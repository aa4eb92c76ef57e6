package agent

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubeadm"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// savedFamilies has the families of the node's addresses, if the cluster decided them.
const savedFamilies = paths.StateDir + "/ip-families"

// familyState is what the choice between IPv4 and IPv6 rests on.
type familyState struct {
	// serviceSubnets are the cluster's, once it has been asked.
	serviceSubnets string
	// sought are the families in which the addresses were last looked for.
	sought []family
	// used are the addresses that the steps up to discovery have worked with.
	used []netip.Addr
}

// familiesOf returns the families of subnets with commas between them, in their order.
func familiesOf(subnets string) (families []family) {
	for text := range strings.SplitSeq(subnets, ",") {
		if subnet, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && !slices.Contains(families, familyOf(subnet.Addr())) {
			families = append(families, familyOf(subnet.Addr()))
		}
	}
	return families
}

// clusterFamilies returns the cluster's families, the primary one first, as far as they are known yet.
func (a *agent) clusterFamilies() (families []family) {
	if a.mode == restore {
		for f := range strings.FieldsSeq(a.Host.Text(savedFamilies)) {
			families = append(families, family(f))
		}
		return families
	}
	if a.config == nil {
		return nil
	}
	if families = familiesOf(cmp.Or(a.families.serviceSubnets, a.config.ControlPlane.ServiceSubnet)); len(families) > 0 {
		return families
	}
	// A bridge of one family says nothing about the node's own address.
	if families = familiesOf(a.config.Network.Bridge); len(families) > 1 {
		return families
	}
	return nil
}

// readServiceSubnets returns what kubeadm was told, or "" for a cluster that does not say.
func (a *agent) readServiceSubnets(ctx context.Context) (string, error) {
	if a.cluster.kubeadm != nil {
		return a.cluster.kubeadm.Cluster.Networking.ServiceSubnet, nil
	}
	// A cluster with no kubelet-config is not kubeadm's.
	if a.cluster.kubelet == nil {
		return "", nil
	}
	text, err := a.readSetting(ctx, "kubeadm-config", "ClusterConfiguration")
	if err != nil || text == "" {
		return "", err
	}
	cluster, err := kubeadm.ParseCluster(text)
	if err != nil {
		a.Log.Warn("kube-system/kubeadm-config does not tell whether the cluster is dual-stack; node.ip can", "error", err)
		return "", nil
	}
	return cluster.Networking.ServiceSubnet, nil
}

// pickAddresses takes an address in each of the cluster's families. When it is
// late it makes do with the primary one, and the API server's.
func (a *agent) pickAddresses(nics []host.Interface, late bool) (all pick) {
	for i, f := range a.clusterFamilies() {
		switch p := a.pickIn(f, nics, late); {
		case !p.found() && p.awaited != "":
			return p
		case !p.found() && !a.standalone() && (i == 0 || f.has(a.serverAddress())):
			return pick{awaited: "an " + string(f) + " address"}
		case all.found():
			all.ips = append(all.ips, p.ips...)
		default:
			all = p
		}
	}
	if all.found() {
		return all
	}
	return a.pickAddress(nics, late)
}

// matchFamilies chooses again if the cluster has turned out to have other
// families than the node's address, and keeps the outcome for later boots.
func (a *agent) matchFamilies(ctx context.Context) (err error) {
	if len(a.config.Node.IP) > 0 || !a.acting() {
		return a.Host.RemoveAll(savedFamilies)
	}
	if a.families.serviceSubnets, err = a.readServiceSubnets(ctx); err != nil {
		return err
	}
	want := a.clusterFamilies()
	if len(want) == 0 {
		return a.Host.RemoveAll(savedFamilies)
	}
	if a.families.used == nil {
		a.families.used = a.network.ips
	}
	if !slices.Equal(want, a.families.sought) && !slices.Equal(want, a.network.families()) {
		if err := a.awaitAddress(ctx); err != nil {
			return err
		}
	}
	if err := a.redoForNewAddresses(ctx); err != nil {
		return err
	}
	if !slices.Equal(want, a.network.families()) {
		a.Log.Warn("the node has no address in one of the cluster's families", "cluster", want, "ip", a.network.ips)
	}
	var text string
	for _, f := range a.network.families() {
		text += string(f) + "\n"
	}
	return a.Host.WriteFile(savedFamilies, []byte(text), 0o644)
}

// redoForNewAddresses repeats the earlier steps that have the node's addresses in their results.
func (a *agent) redoForNewAddresses(ctx context.Context) error {
	if slices.Equal(a.families.used, a.network.ips) {
		return nil
	}
	if err := a.configureProxy(ctx); err != nil || !a.controlPlane() {
		return err
	}
	return a.discoverCluster(ctx)
}

func (n network) families() (families []family) {
	for _, ip := range n.ips {
		families = append(families, familyOf(ip))
	}
	return families
}
