package manifests

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

var (
	bootstrapToken = lazyregexp.New(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	// bearerToken follows RFC 6750, 2.1: an API server may know tokens other than kubeadm's.
	bearerToken = lazyregexp.New(`^[\w.~+/-]+=*$`)
	// nearBootstrapToken matches a bootstrap token that was cut short or has extra characters.
	nearBootstrapToken = lazyregexp.New(`^[a-z0-9]{6}\.[a-z0-9]*$`)
	sha256Hex          = lazyregexp.New(`^[0-9a-fA-F]{64}$`)
)

const wantToken = `want a token as "kubeadm token create" prints it: 6 letters or digits, a dot, and 16 more`

// membership validates the cluster and control plane against the role.
func (v nodeValidator) membership(n *NodeConfig) {
	joins := n.Role == RoleWorker || n.Role == RoleControlPlaneJoin
	hasCluster := v.given("cluster")
	switch {
	case n.Role == RoleStandalone && hasCluster:
		v.add("cluster", "a node with role %s joins no cluster; remove this or change the role", RoleStandalone)
	case n.Role == RoleControlPlaneInit && hasCluster:
		v.rejectGiven("cluster", "a node with role "+RoleControlPlaneInit+
			" starts its cluster, and takes only the token to create in it; see controlPlane.endpoint", "server", "ca", "caHash")
		v.token(n.Cluster, true)
	case hasCluster:
		v.cluster(n.Cluster)
	case joins && !v.failed("role"):
		v.add("cluster", "is required, with server, ca and token, unless role is %s or %s", RoleStandalone, RoleControlPlaneInit)
	}

	switch n.Role {
	case RoleControlPlaneJoin:
		v.rejectGiven("controlPlane", "is for role "+RoleControlPlaneInit+"; a member that joins gets it from the cluster",
			"endpoint", "certSANs", "podSubnet", "serviceSubnet", "addons")
		v.controlPlane(n, "JoinConfiguration")
	case RoleControlPlaneInit:
		v.controlPlane(n, "InitConfiguration", "ClusterConfiguration", "KubeletConfiguration", "KubeProxyConfiguration")
	case RoleWorker, RoleStandalone:
		// etcdDisk is validated with the storage settings.
		v.rejectGiven("controlPlane", "is only for the roles "+RoleControlPlaneInit+" and "+RoleControlPlaneJoin,
			"endpoint", "certSANs", "podSubnet", "serviceSubnet", "certificateKey", "addons", "kubeadmConfig")
	}
}

func (v nodeValidator) rejectGiven(parent, why string, keys ...string) {
	for _, key := range keys {
		if v.given(parent + "." + key) {
			v.add(parent+"."+key, "%s", why)
		}
	}
}

func (v nodeValidator) cluster(cl Cluster) {
	if u := v.url("cluster.server", cl.Server, "https"); u != nil && (u.User != nil || strings.Contains(cl.Server, "?")) {
		v.add("cluster.server", "want https://HOST[:PORT], with no user or query")
	}
	switch {
	case cl.CA != "" && cl.CAHash != "":
		v.add("cluster.caHash", "give ca or caHash, not both")
	case cl.CAHash != "":
		digest, hasPrefix := strings.CutPrefix(cl.CAHash, "sha256:")
		if !hasPrefix || !sha256Hex.MatchString(digest) {
			v.add("cluster.caHash", `want "sha256:" and 64 hexadecimal digits, as in kubeadm's --discovery-token-ca-cert-hash`)
		}
	case cl.CA == "":
		v.add("cluster.ca", "is required, or else caHash")
	default:
		v.certificates("cluster.ca", cl.CA)
	}
	// With caHash, the token must verify the signature on cluster-info, and only bootstrap tokens sign that.
	v.token(cl, cl.CAHash != "")
}

func (v nodeValidator) token(cl Cluster, onlyBootstrap bool) {
	from := cl.TokenFrom
	switch {
	case from == nil && cl.Token == "":
		v.add("cluster.token", "is required, or else tokenFrom")
	case from == nil:
		strict := onlyBootstrap || nearBootstrapToken.MatchString(cl.Token)
		if strict && !bootstrapToken.MatchString(cl.Token) || !bearerToken.MatchString(cl.Token) {
			v.add("cluster.token", wantToken)
		}
	case cl.Token != "":
		v.add("cluster.tokenFrom", "give token or tokenFrom, not both")
	case (from.File == "") == (len(from.Exec) == 0):
		v.add("cluster.tokenFrom", "want either {file: PATH} or {exec: [COMMAND, ARGUMENT...]}")
	case from.File != "":
		v.absolutePath("cluster.tokenFrom.file", from.File)
	default:
		v.required("cluster.tokenFrom.exec[0]", from.Exec[0])
	}
}

// controlPlane takes the kinds of kubeadm document that the role accepts.
func (v nodeValidator) controlPlane(n *NodeConfig, kinds ...string) {
	cp := n.ControlPlane
	if cp.Endpoint != "" && !isEndpoint(cp.Endpoint) {
		v.add("controlPlane.endpoint", "want HOST:PORT, such as api.example.com:6443 or [2001:db8::1]:6443")
	}
	eachUnique(v.validator, "controlPlane.certSANs", cp.CertSANs, func(field, name string) string {
		if !isAddressOrName(strings.TrimPrefix(name, "*.")) {
			v.add(field, "want an IP address or a lower-case DNS name, with no port")
		}
		return name
	})
	pods := v.clusterSubnets("controlPlane.podSubnet", cp.PodSubnet)
	for _, services := range v.clusterSubnets("controlPlane.serviceSubnet", cp.ServiceSubnet) {
		if size := services.Addr().BitLen() - services.Bits(); size < 4 || size > 20 {
			v.add("controlPlane.serviceSubnet", "kubeadm wants from /12 to /28, or for IPv6 from /108 to /124")
		} else if slices.ContainsFunc(pods, services.Overlaps) {
			v.add("controlPlane.serviceSubnet", "overlaps podSubnet")
		}
	}
	if cp.CertificateKey != "" && !sha256Hex.MatchString(cp.CertificateKey) {
		v.add("controlPlane.certificateKey", `want 64 hexadecimal digits, as "kubeadm certs certificate-key" prints them`)
	}
	eachUnique(v.validator, "controlPlane.addons", cp.Addons, func(field, path string) string {
		v.absolutePath(field, path)
		return path
	})
	v.kubeadmConfig(cp.KubeadmConfig, kinds, n.Kubernetes.Version)
}

func isEndpoint(endpoint string) bool {
	host, port, err := net.SplitHostPort(endpoint)
	return err == nil && isPort(port) && isAddressOrName(host)
}

func isAddressOrName(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.Zone() == "" || len(host) <= 253 && dnsName.MatchString(host)
}

func (v nodeValidator) clusterSubnets(field, text string) []netip.Prefix {
	if text == "" {
		return nil
	}
	var subnets []netip.Prefix
	for part := range strings.SplitSeq(text, ",") {
		subnet, err := netip.ParsePrefix(part)
		sameFamily := func(other netip.Prefix) bool { return other.Addr().Is4() == subnet.Addr().Is4() }
		if err != nil || subnet != subnet.Masked() || slices.ContainsFunc(subnets, sameFamily) {
			v.add(field, "want a subnet such as 10.244.0.0/16, or one of each IP family with a comma between them")
			return nil
		}
		subnets = append(subnets, subnet)
	}
	return subnets
}

// kubeadmConfig validates only what the agent needs to understand or would ignore. kubeadm validates the rest.
func (v nodeValidator) kubeadmConfig(text string, kinds []string, release string) {
	const field = "controlPlane.kubeadmConfig"
	documents, err := yamldoc.Objects([]byte(text))
	if err != nil {
		v.add(field, "%v", err)
	}
	versions := map[string]bool{}
	for i, doc := range documents {
		kind, _ := doc["kind"].(string)
		if !slices.Contains(kinds, kind) {
			v.add(field, "document %d: for this role, want as its kind %s", i+1, strings.Join(kinds, " or "))
		}
		if version, _ := doc["apiVersion"].(string); strings.HasPrefix(version, "kubeadm.k8s.io/") {
			versions[version] = true
		}
		if kind == "KubeletConfiguration" {
			for _, p := range kubeletconfig.Check(doc, "", release) {
				v.add(field, "document %d: %v", i+1, p)
			}
		}
		node, _ := doc["nodeRegistration"].(map[string]any)
		for _, reserved := range []struct {
			value        any
			name, advice string
		}{
			{node["name"], "nodeRegistration.name", "use node.name"},
			{node["kubeletExtraArgs"], "nodeRegistration.kubeletExtraArgs", "use kubelet.flags"},
			{doc["certificatesDir"], "certificatesDir", "it is always /etc/kubernetes/pki"},
		} {
			if reserved.value != nil {
				v.add(field, "document %d: the agent sets %s; %s", i+1, reserved.name, reserved.advice)
			}
		}
	}
	if len(versions) > 1 {
		v.add(field, "the documents must share one version of kubeadm.k8s.io")
	}
}
