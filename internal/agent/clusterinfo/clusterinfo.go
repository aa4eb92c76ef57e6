// Package clusterinfo reads the ConfigMap kube-public/cluster-info, from which a
// node that knows only a digest and a bootstrap token learns its cluster's CA.
// See "Bootstrap Tokens" in Kubernetes' reference.
package clusterinfo

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// Path is where the API server serves the ConfigMap, to anyone.
const Path = "/api/v1/namespaces/kube-public/configmaps/cluster-info"

// Info is the ConfigMap. Nothing in it can be trusted until it is checked.
type Info struct {
	// Server is the URL at which nodes reach the cluster, and CA its certificate authorities in PEM.
	Server string
	CA     []byte

	data map[string]string
}

// Parse reads the API server's answer.
func Parse(body []byte) (*Info, error) {
	var configMap struct {
		Data map[string]string `json:"data"`
	}
	if err := json.Unmarshal(body, &configMap); err != nil {
		return nil, fmt.Errorf("not a ConfigMap: %w", err)
	}
	documents, err := yamldoc.Objects([]byte(configMap.Data["kubeconfig"]))
	if err != nil {
		return nil, fmt.Errorf("its kubeconfig: %w", err)
	}
	var kubeconfigs []struct {
		Clusters []struct {
			Cluster struct {
				Server string `json:"server"`
				CA     string `json:"certificate-authority-data"`
			} `json:"cluster"`
		} `json:"clusters"`
	}
	text, _ := json.Marshal(documents)
	if json.Unmarshal(text, &kubeconfigs) != nil || len(kubeconfigs) != 1 || len(kubeconfigs[0].Clusters) != 1 {
		return nil, errors.New("it holds no kubeconfig with one cluster")
	}
	cluster := kubeconfigs[0].Clusters[0].Cluster
	ca, err := manifests.Cluster{CA: cluster.CA}.CAPEM()
	if err != nil {
		return nil, fmt.Errorf("its CA: %w", err)
	}
	return &Info{Server: cluster.Server, CA: ca, data: configMap.Data}, nil
}

// CheckSignature returns nil if the token has signed the kubeconfig. The
// signature is a JWS with detached content (RFC 7515, appendix F).
func (i *Info) CheckSignature(token string) error {
	id, secret, _ := strings.Cut(token, ".")
	jws, ok := i.data["jws-kubeconfig-"+id]
	if !ok {
		return errors.New("cluster-info has no signature for it")
	}
	// Whatever algorithm the header names, only HS256 can match.
	header, signature, _ := strings.Cut(jws, "..")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(header + "." + base64.RawURLEncoding.EncodeToString([]byte(i.data["kubeconfig"]))))
	if !hmac.Equal([]byte(signature), []byte(base64.RawURLEncoding.EncodeToString(mac.Sum(nil)))) {
		return errors.New("cluster-info is signed with another secret for that ID")
	}
	return nil
}

// Pinned returns those certificates of a PEM bundle whose public key has the given hash, and the hashes of all.
func Pinned(bundle []byte, hash string) (pinned []byte, hashes []string) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue
		}
		found := fmt.Sprintf("sha256:%x", sha256.Sum256(cert.RawSubjectPublicKeyInfo))
		hashes = append(hashes, found)
		if strings.EqualFold(found, hash) {
			pinned = append(pinned, pem.EncodeToMemory(block)...)
		}
	}
	return pinned, hashes
}
