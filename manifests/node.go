package manifests

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// The values of NodeConfig.Role.
const (
	// RoleWorker joins a cluster.
	RoleWorker = "worker"
	// RoleControlPlaneInit starts a cluster, and RoleControlPlaneJoin adds a member to its control plane.
	RoleControlPlaneInit = "control-plane-init"
	RoleControlPlaneJoin = "control-plane-join"
	// RoleStandalone runs kubelet with static pods and no cluster.
	RoleStandalone = "standalone"
)

// NodeConfig tells a booted image which node it is.
type NodeConfig struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	// Role is what the node does in its cluster. The default is RoleWorker.
	Role string `json:"role,omitempty"`
	// Cluster is complete for RoleWorker and empty for RoleStandalone.
	Cluster    Cluster        `json:"cluster,omitzero"`
	Node       Node           `json:"node,omitzero"`
	Kubernetes NodeKubernetes `json:"kubernetes,omitzero"`
	Kubelet    Kubelet        `json:"kubelet,omitzero"`
	Network    Network        `json:"network,omitzero"`
	Storage    Storage        `json:"storage,omitzero"`
	// Users are accounts to create.
	Users []User `json:"users,omitempty"`
	// Registries say how containerd reaches registries: mirrors, CAs and passwords.
	Registries []Registry `json:"registries,omitempty"`
	Proxy      Proxy      `json:"proxy,omitzero"`
	// TrustedCAs are each PEM, or the base64 of it.
	TrustedCAs []string `json:"trustedCAs,omitempty"`
	// Files are written before kubelet starts.
	Files []NodeFile `json:"files,omitempty"`
	Hooks Hooks      `json:"hooks,omitzero"`
	// Features are those of the image's to switch on, whatever the hardware.
	Features     []string     `json:"features,omitempty"`
	ControlPlane ControlPlane `json:"controlPlane,omitzero"`
	// Reboot restarts the machine once, after provisioning.
	Reboot bool `json:"reboot,omitempty"`
	// RequireBaked makes a missing manifest an error. It is the default. With false, Bundle is installed instead.
	RequireBaked *bool  `json:"requireBaked,omitempty"`
	Bundle       Bundle `json:"bundle,omitzero"`
}

// Bundle says where a bundle is.
type Bundle struct {
	// URLs are tried in order.
	URLs   []string `json:"urls,omitempty"`
	SHA256 string   `json:"sha256,omitempty"`
}

// Cluster is the cluster to join.
type Cluster struct {
	// Server is the API server's https URL.
	Server string `json:"server,omitempty"`
	// CA is the cluster's certificate authority, as PEM or the base64 of it.
	CA string `json:"ca,omitempty"`
	// CAHash, instead of CA, is "sha256:" and the digest of its public key, as kubeadm prints it.
	CAHash string `json:"caHash,omitempty"`
	// Token is a bootstrap token. It is a secret.
	Token     string       `json:"token,omitempty"`
	TokenFrom *TokenSource `json:"tokenFrom,omitempty"`
}

// CAPEM returns the certificates in CA as PEM, in whichever form they were given.
func (c Cluster) CAPEM() ([]byte, error) {
	rest := []byte(c.CA)
	if !strings.Contains(c.CA, "-----BEGIN") {
		var err error
		if rest, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(c.CA), "")); err != nil {
			return nil, errors.New("want a PEM certificate or the base64 of one, as in a kubeconfig's certificate-authority-data")
		}
	}
	// pem.Decode passes over a damaged block without a word.
	blocks := bytes.Count(rest, []byte("-----BEGIN"))
	var out []byte
	for n := 1; n <= max(blocks, 1); n++ {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, errors.New("a PEM certificate is missing or damaged; its line breaks must be kept (in YAML, write it after |)")
		}
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("PEM block %d is not a CERTIFICATE", n)
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("certificate %d: %w", n, err)
		}
		out = append(out, pem.EncodeToMemory(block)...)
	}
	return out, nil
}

// Node is how the machine presents itself to the cluster.
type Node struct {
	// Name is the name of the Node object. It is lower-cased.
	Name     string `json:"name,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	// IP is kubelet's --node-ip: one address, or one of each family.
	IP []string `json:"ip,omitempty"`
	// Labels are given to the Node when it registers.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints are each KEY=VALUE:EFFECT or KEY:EFFECT.
	Taints []string `json:"taints,omitempty"`
	// CloudProvider is "none" or "external".
	CloudProvider string `json:"cloudProvider,omitempty"`
}

// Taint is a taint in the form of KubeletConfiguration's registerWithTaints.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// ParsedTaints returns Taints split into their parts. ParseNodeConfig has checked them.
func (n Node) ParsedTaints() []Taint {
	var taints []Taint
	for _, s := range n.Taints {
		pair, effect, _ := strings.Cut(s, ":")
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, Taint{Key: key, Value: value, Effect: effect})
	}
	return taints
}

// NodeKubernetes chooses among the Kubernetes versions in the image.
type NodeKubernetes struct {
	// Version is MAJOR.MINOR or MAJOR.MINOR.PATCH, with no leading "v" once the
	// config is parsed. Empty means the image's default.
	Version string `json:"version,omitempty"`
}

// Kubelet adds to kubelet's settings.
type Kubelet struct {
	// Config is a JSON object of KubeletConfiguration fields, or empty.
	Config json.RawMessage `json:"config,omitempty"`
	// Flags are each one argument: --NAME or --NAME=VALUE.
	Flags []string `json:"flags,omitempty" yamldoc:"args"`
}

// NodeFile is a file to write before kubelet starts.
type NodeFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	// Mode is in octal, such as "0600".
	Mode string `json:"mode,omitempty"`
}

// Perm returns Mode as Unix permission bits, and whether a mode was given.
func (f NodeFile) Perm() (mode uint32, set bool) { return parseMode(f.Mode) }
