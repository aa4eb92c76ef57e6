package manifests

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

var (
	bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	sha256Hex      = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

const wantToken = `want a token as "kubeadm token create" prints it: 6 letters or digits, a dot, and 16 more`

// membership checks the cluster and control plane against the role.
func (c *nodeChecker) membership(n *NodeConfig) {
	joins := n.Role == RoleWorker || n.Role == RoleControlPlaneJoin
	switch hasCluster := c.source.fields.Given("cluster"); {
	case n.Role == RoleStandalone && hasCluster:
		c.add("cluster", "a node with role %s joins no cluster; remove this or change the role", RoleStandalone)
	case n.Role == RoleControlPlaneInit && hasCluster:
		c.refuseGiven("cluster", "a node with role "+RoleControlPlaneInit+" starts its cluster, and takes only the token to make in it; see controlPlane.endpoint",
			"server", "ca", "caHash")
		c.token(n.Cluster, true)
	case hasCluster:
		c.cluster(n.Cluster)
	case joins && !c.failed("role"):
		c.add("cluster", "is required, with server, ca and token, unless role is %s or %s", RoleStandalone, RoleControlPlaneInit)
	}

	switch n.Role {
	case RoleControlPlaneJoin:
		c.refuseGiven("controlPlane", "is for role "+RoleControlPlaneInit+"; a member that joins gets it from the cluster",
			"endpoint", "certSANs", "podSubnet", "serviceSubnet", "addons")
		c.controlPlane(n, "JoinConfiguration")
	case RoleControlPlaneInit:
		c.controlPlane(n, "InitConfiguration", "ClusterConfiguration", "KubeletConfiguration", "KubeProxyConfiguration")
	case RoleWorker, RoleStandalone:
		// The storage checks speak for etcdDisk.
		c.refuseGiven("controlPlane", "is only for the roles "+RoleControlPlaneInit+" and "+RoleControlPlaneJoin,
			"endpoint", "certSANs", "podSubnet", "serviceSubnet", "certificateKey", "addons", "kubeadmConfig")
	}
}

func (c *nodeChecker) refuseGiven(parent, why string, keys ...string) {
	for _, key := range keys {
		if c.source.fields.Given(parent + "." + key) {
			c.add(parent+"."+key, "%s", why)
		}
	}
}

func (c *nodeChecker) cluster(cl Cluster) {
	if u := c.url("cluster.server", cl.Server, "https"); u != nil && (u.User != nil || strings.Contains(cl.Server, "?")) {
		c.add("cluster.server", "want https://HOST[:PORT], with no user or query")
	}
	switch digest, named := strings.CutPrefix(cl.CAHash, "sha256:"); {
	case cl.CA != "" && cl.CAHash != "":
		c.add("cluster.caHash", "give ca or caHash, not both")
	case cl.CAHash != "":
		if !named || !sha256Hex.MatchString(digest) {
			c.add("cluster.caHash", `want "sha256:" and 64 hexadecimal digits, as in kubeadm's --discovery-token-ca-cert-hash`)
		}
	case cl.CA == "":
		c.add("cluster.ca", "is required, or else caHash")
	default:
		if _, err := cl.CAPEM(); err != nil {
			c.add("cluster.ca", "%v", err)
		}
	}
	// Only a bootstrap token signs cluster-info.
	c.token(cl, cl.CAHash != "")
}

func (c *nodeChecker) token(cl Cluster, onlyBootstrap bool) {
	switch from := cl.TokenFrom; {
	case from == nil && cl.Token == "":
		c.add("cluster.token", "is required, or else tokenFrom")
	case from == nil:
		strict := onlyBootstrap || nearlyKubeadmForm.MatchString(cl.Token)
		if strict && !bootstrapToken.MatchString(cl.Token) || !bearerToken.MatchString(cl.Token) {
			c.add("cluster.token", wantToken)
		}
	case cl.Token != "":
		c.add("cluster.tokenFrom", "give token or tokenFrom, not both")
	case (from.File == "") == (len(from.Exec) == 0):
		c.add("cluster.tokenFrom", "want either {file: PATH} or {exec: [PROGRAM, ARGUMENT...]}")
	case from.File != "":
		c.absolutePath("cluster.tokenFrom.file", from.File)
	default:
		c.required("cluster.tokenFrom.exec[0]", from.Exec[0])
	}
}

func (c *nodeChecker) controlPlane(n *NodeConfig, kinds ...string) {
	cp := n.ControlPlane
	if host, port, err := net.SplitHostPort(cp.Endpoint); cp.Endpoint != "" && (err != nil || !isPort(port) || !isAddressOrName(host)) {
		c.add("controlPlane.endpoint", "want HOST:PORT, such as api.example.com:6443 or [2001:db8::1]:6443")
	}
	list(&c.checker, "controlPlane.certSANs", cp.CertSANs, func(field, name string) string {
		if !isAddressOrName(strings.TrimPrefix(name, "*.")) {
			c.add(field, "want an IP address or a lower-case DNS name, with no port")
		}
		return name
	})
	pods := c.clusterSubnets("controlPlane.podSubnet", cp.PodSubnet)
	for _, services := range c.clusterSubnets("controlPlane.serviceSubnet", cp.ServiceSubnet) {
		if size := services.Addr().BitLen() - services.Bits(); size < 4 || size > 20 {
			c.add("controlPlane.serviceSubnet", "kubeadm wants from /12 to /28, or for IPv6 from /108 to /124")
		} else if slices.ContainsFunc(pods, services.Overlaps) {
			c.add("controlPlane.serviceSubnet", "overlaps podSubnet")
		}
	}
	if cp.CertificateKey != "" && !sha256Hex.MatchString(cp.CertificateKey) {
		c.add("controlPlane.certificateKey", `want 64 hexadecimal digits, as "kubeadm certs certificate-key" prints them`)
	}
	list(&c.checker, "controlPlane.addons", cp.Addons, func(field, path string) string {
		c.absolutePath(field, path)
		return path
	})
	c.kubeadmConfig(cp.KubeadmConfig, kinds, n.Kubernetes.Version)
}

func isAddressOrName(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.Zone() == "" || len(host) <= 253 && dnsName.MatchString(host)
}

func (c *nodeChecker) clusterSubnets(field, text string) []netip.Prefix {
	if text == "" {
		return nil
	}
	var subnets []netip.Prefix
	for part := range strings.SplitSeq(text, ",") {
		subnet, err := netip.ParsePrefix(part)
		sameFamily := func(other netip.Prefix) bool { return other.Addr().Is4() == subnet.Addr().Is4() }
		if err != nil || subnet != subnet.Masked() || slices.ContainsFunc(subnets, sameFamily) {
			c.add(field, "want a subnet such as 10.244.0.0/16, or one of each IP family with a comma between them")
			return nil
		}
		subnets = append(subnets, subnet)
	}
	return subnets
}

// kubeadmConfig checks what the agent must understand or would not act on. The rest is for kubeadm to judge.
func (c *nodeChecker) kubeadmConfig(text string, kinds []string, release string) {
	const field = "controlPlane.kubeadmConfig"
	documents, err := yamldoc.Objects([]byte(text))
	if err != nil {
		c.add(field, "%v", err)
	}
	versions := map[string]bool{}
	for i, doc := range documents {
		kind, _ := doc["kind"].(string)
		if !slices.Contains(kinds, kind) {
			c.add(field, "document %d: for this role, want as its kind %s", i+1, strings.Join(kinds, " or "))
		}
		if version, _ := doc["apiVersion"].(string); strings.HasPrefix(version, "kubeadm.k8s.io/") {
			versions[version] = true
		}
		if kind == "KubeletConfiguration" {
			for _, p := range kubeletconfig.Check(doc, "", release) {
				c.add(field, "document %d: %v", i+1, p)
			}
		}
		node, _ := doc["nodeRegistration"].(map[string]any)
		for _, own := range []struct {
			value        any
			name, advice string
		}{
			{node["name"], "nodeRegistration.name", "use node.name"},
			{node["kubeletExtraArgs"], "nodeRegistration.kubeletExtraArgs", "use kubelet.flags"},
			{doc["certificatesDir"], "certificatesDir", "it is always /etc/kubernetes/pki"},
		} {
			if own.value != nil {
				c.add(field, "document %d: the agent sets %s; %s", i+1, own.name, own.advice)
			}
		}
	}
	if len(versions) > 1 {
		c.add(field, "the documents must share one version of kubeadm.k8s.io")
	}
}
