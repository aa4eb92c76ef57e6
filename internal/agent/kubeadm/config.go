// Package kubeadm turns a node config into kubeadm's configuration and command lines.
package kubeadm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// Object is a JSON object. It is untyped because the baked kubeadm decides which fields its documents have.
type Object = map[string]any

// Input is what the configuration is made from.
type Input struct {
	// Join is false for the cluster's first member.
	Join         bool
	ControlPlane manifests.ControlPlane
	// Version is the baked release, such as 1.34.3.
	Version, ImageRepository string
	Node                     string
	// Address is zero only if there is no running machine.
	Address netip.Addr
	// Token is for the first member to make. Kubeconfig has the credentials of the others.
	Token, Kubeconfig string
}

// Config is kubeadm's configuration, and what the agent must know of it.
type Config struct {
	// Text is the file. It holds secrets.
	Text []byte
	// Kubelet is what the first member takes for the cluster's kubelet settings.
	Kubelet Object
	Cluster Cluster
	// LocalServer is the URL of this member's API server.
	LocalServer    string
	CertificateKey string
	// SetsTaints says that nodeRegistration.taints, even an empty list, replaces the control plane's taint.
	SetsTaints bool

	minor      int
	skipPhases []string
}

// Cluster is part of a ClusterConfiguration.
type Cluster struct {
	Endpoint          string `json:"controlPlaneEndpoint"`
	KubernetesVersion string `json:"kubernetesVersion"`
	ImageRepository   string `json:"imageRepository"`
	Networking        struct {
		ServiceSubnet string `json:"serviceSubnet"`
		DNSDomain     string `json:"dnsDomain"`
	} `json:"networking"`
	Etcd struct {
		Local struct {
			DataDir string `json:"dataDir"`
		} `json:"local"`
		External *struct {
			CAFile   string `json:"caFile"`
			CertFile string `json:"certFile"`
			KeyFile  string `json:"keyFile"`
		} `json:"external"`
	} `json:"etcd"`
}

// ParseCluster reads the ClusterConfiguration in the ConfigMap kubeadm-config.
func ParseCluster(text string) (Cluster, error) {
	var cluster Cluster
	documents, err := yamldoc.Objects([]byte(text))
	if err != nil {
		return cluster, err
	}
	if len(documents) != 1 {
		return cluster, fmt.Errorf("want one document, not %d", len(documents))
	}
	return cluster, convert(documents[0], &cluster)
}

// EtcdDir is where a member keeps etcd's data, or "" if etcd is external.
func (c Cluster) EtcdDir() string {
	if c.Etcd.External != nil {
		return ""
	}
	return cmp.Or(c.Etcd.Local.DataDir, "/var/lib/etcd")
}

// member is part of an InitConfiguration or a JoinConfiguration.
type member struct {
	// Only a JoinConfiguration nests the next two in controlPlane.
	ControlPlane     *member `json:"controlPlane"`
	CertificateKey   string  `json:"certificateKey"`
	LocalAPIEndpoint struct {
		AdvertiseAddress string `json:"advertiseAddress"`
		BindPort         int    `json:"bindPort"`
	} `json:"localAPIEndpoint"`
	NodeRegistration struct {
		Taints []json.RawMessage `json:"taints"`
	} `json:"nodeRegistration"`
	SkipPhases []string `json:"skipPhases"`
}

const (
	apiGroup = "kubeadm.k8s.io/"
	// firstV1beta4 is the minor release that brought that API version. The agent's own fields are the same in v1beta3.
	firstV1beta4 = 31
	defaultPort  = 6443
)

// New merges controlPlane.kubeadmConfig over the agent's own documents.
func New(in Input) (*Config, error) {
	c := &Config{}
	_, _ = fmt.Sscanf(in.Version, "1.%d", &c.minor) // the manifest's versions are valid
	patches, err := yamldoc.Objects([]byte(in.ControlPlane.KubeadmConfig))
	if err != nil {
		return nil, err
	}
	apiVersion := apiGroup + "v1beta4"
	if c.minor < firstV1beta4 {
		apiVersion = apiGroup + "v1beta3"
	}
	documents := in.documents()
	for _, patch := range patches {
		kind, _ := patch["kind"].(string)
		if version, _ := patch["apiVersion"].(string); strings.HasPrefix(version, apiGroup) {
			if c.minor < firstV1beta4 && version != apiVersion {
				return nil, fmt.Errorf("kubeadm %s reads only %s", in.Version, apiVersion)
			}
			apiVersion = version
		}
		at := slices.IndexFunc(documents, func(doc Object) bool { return doc["kind"] == kind })
		if at < 0 {
			at, documents = len(documents), append(documents, Object{})
		}
		yamldoc.MergePatch(documents[at], patch)
	}

	kubelet := Object{}
	for _, doc := range documents {
		version := apiVersion
		switch doc["kind"] {
		case kubeletconfig.Kind:
			version, kubelet = kubeletconfig.APIVersion, doc
		case "KubeProxyConfiguration":
			version = "kubeproxy.config.k8s.io/v1alpha1"
		case "ClusterConfiguration":
			err = convert(doc, &c.Cluster)
		default:
			err = c.readMember(doc)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", doc["kind"], err)
		}
		if doc["apiVersion"] == nil {
			doc["apiVersion"] = version
		}
		// JSON is YAML, and leaves no doubt about what is a string.
		text, err := yamldoc.JSON(doc)
		if err != nil {
			return nil, err
		}
		c.Text = fmt.Appendf(c.Text, "---\n%s", text)
	}
	if in.Join {
		return c, nil
	}
	dns, err := c.Cluster.dnsAddress()
	c.Kubelet = Object{"clusterDNS": []any{dns}, "clusterDomain": cmp.Or(c.Cluster.Networking.DNSDomain, "cluster.local")}
	yamldoc.MergePatch(c.Kubelet, kubelet)
	return c, err
}

func (in Input) documents() []Object {
	cp := in.ControlPlane
	local := Object{"bindPort": defaultPort}
	if in.Address.IsValid() {
		local["advertiseAddress"] = in.Address.String()
	}
	// With no load balancer in between, the API server itself must listen at the endpoint.
	if endpoint, err := netip.ParseAddrPort(cp.Endpoint); err == nil && endpoint.Addr() == in.Address {
		local["bindPort"] = endpoint.Port()
	}
	node := Object{"name": in.Node, "criSocket": "unix://" + paths.ContainerdSocket}
	own := withoutEmpty(Object{"localAPIEndpoint": local, "certificateKey": cp.CertificateKey})
	if in.Join {
		return []Object{{
			"kind": "JoinConfiguration", "nodeRegistration": node, "controlPlane": own,
			"discovery": Object{"file": Object{"kubeConfigPath": in.Kubeconfig}},
		}}
	}

	// kubeadm always makes a token. One that nobody knows need not last.
	token := Object{"ttl": "1m0s"}
	if in.Token != "" {
		token = Object{"token": in.Token}
	}
	yamldoc.MergePatch(own, Object{"kind": "InitConfiguration", "nodeRegistration": node, "bootstrapTokens": []any{token}})
	cluster := withoutEmpty(Object{
		"kind": "ClusterConfiguration", "kubernetesVersion": "v" + in.Version, "imageRepository": in.ImageRepository,
		"controlPlaneEndpoint": cp.Endpoint,
		"networking":           withoutEmpty(Object{"podSubnet": cp.PodSubnet, "serviceSubnet": cp.ServiceSubnet}),
	})
	if len(cp.CertSANs) > 0 {
		cluster["apiServer"] = Object{"certSANs": cp.CertSANs}
	}
	return []Object{own, cluster}
}

func withoutEmpty(o Object) Object {
	maps.DeleteFunc(o, func(_ string, value any) bool { return value == "" })
	return o
}

func (c *Config) readMember(doc Object) error {
	var m member
	if err := convert(doc, &m); err != nil {
		return err
	}
	c.skipPhases, c.SetsTaints = m.SkipPhases, m.NodeRegistration.Taints != nil
	own := cmp.Or(m.ControlPlane, &m)
	c.CertificateKey = own.CertificateKey
	local := own.LocalAPIEndpoint
	c.LocalServer = "https://" + net.JoinHostPort(local.AdvertiseAddress, strconv.Itoa(cmp.Or(local.BindPort, defaultPort)))
	return nil
}

// dnsAddress is where kubeadm puts the DNS service: at the tenth address of the first service subnet.
func (c Cluster) dnsAddress() (string, error) {
	first, _, _ := strings.Cut(cmp.Or(c.Networking.ServiceSubnet, "10.96.0.0/12"), ",")
	subnet, err := netip.ParsePrefix(strings.TrimSpace(first))
	if err != nil {
		return "", fmt.Errorf("networking.serviceSubnet: %w", err)
	}
	address := subnet.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return address.String(), nil
}

func convert(from Object, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}
