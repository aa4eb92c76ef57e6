// Package joinconfig prepares a cluster for new machines, and writes the node config with which they join it.
package joinconfig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/clusterinfo"
	"github.com/nodebake/nodebake/manifests"
)

// Options say which cluster to join, and as what.
type Options struct {
	// Kubeconfig is a path. Context, if set, replaces its current one.
	Kubeconfig, Context string
	// Role, if set, replaces the base's.
	Role string
	// TTL is how long the token lasts. Nil is the role's default, and zero is for ever.
	TTL *time.Duration
	// Base is a node config to complete, and BaseName its name in messages.
	Base     []byte
	BaseName string
	// CertsDir holds the certificates and keys that the members of the control plane share.
	CertsDir string
	// Bundle, if it has URLs, makes the result a script that installs it on a stock cloud image.
	// The script takes the agent from Agent, or else from the bundle.
	Bundle, Agent Download
}

// Result is the user data, and what to tell the user about it.
type Result struct {
	Config []byte
	Role   string
	// TokenID is the token's public part. Expires is zero if it never does.
	TokenID  string
	Expires  time.Time
	Warnings []string
}

// The default lifetimes are kubeadm's. A member's token also opens the cluster's keys.
const (
	workerTTL = 24 * time.Hour
	memberTTL = 2 * time.Hour
)

// tokenGroup is the group to which kubeadm gives the rights of a joining node.
const tokenGroup = "system:bootstrappers:kubeadm:default-node-token"

type enrollment struct {
	Result
	api *api
}

func (e *enrollment) warn(format string, args ...any) {
	e.Warnings = append(e.Warnings, fmt.Sprintf(format, args...))
}

// Run changes the cluster only once the config is known to be valid, and takes its token back if it then fails.
func Run(ctx context.Context, opts Options) (*Result, error) {
	base, err := parseBase(opts.BaseName, opts.Base)
	if err != nil {
		return nil, err
	}
	e := &enrollment{Result: Result{Role: cmp.Or(opts.Role, base.text("role"), manifests.RoleWorker)}}
	if e.Role != manifests.RoleWorker && e.Role != manifests.RoleControlPlaneJoin {
		return nil, base.invalid("role", "want "+manifests.RoleWorker+" or "+manifests.RoleControlPlaneJoin+": no other role joins a cluster")
	}
	if e.api, err = connect(opts.Kubeconfig, opts.Context); err != nil {
		return nil, fmt.Errorf("read the kubeconfig %s: %w", opts.Kubeconfig, err)
	}
	server, ca, err := e.locate(ctx)
	if err != nil {
		return nil, err
	}
	cluster := manifests.Cluster{Server: cmp.Or(base.text("cluster", "server"), server), CA: base64.StdEncoding.EncodeToString(ca), Token: newToken()}
	ttl := workerTTL
	var certs *sharedCerts
	if e.Role == manifests.RoleControlPlaneJoin {
		if certs, err = e.findCerts(ctx, opts.CertsDir, base.text("controlPlane", "certificateKey"), ca); err != nil {
			return nil, err
		}
		ttl = memberTTL
		base.set(certs.key, "controlPlane", "certificateKey")
	}
	if opts.TTL != nil {
		ttl = *opts.TTL
	}
	if len(opts.Bundle.URLs) > 0 {
		if err := e.addBundle(ctx, base, &opts); err != nil {
			return nil, err
		}
	}
	config, text, err := base.complete(e.Role, cluster)
	if err == nil && len(opts.Bundle.URLs) > 0 {
		if len(config.Network.Interfaces) > 0 {
			return nil, base.invalid("network.interfaces", "a machine that installs a bundle keeps its own network")
		}
		text, err = userData(config, text, opts.Agent)
	}
	if err != nil {
		return nil, err
	}
	e.Config = text
	e.checkConfig(config)
	e.checkCluster(ctx, config)

	token, err := e.createToken(ctx, cluster.Token, ttl)
	if err != nil {
		return nil, fmt.Errorf("make a bootstrap token in kube-system: %w", err)
	}
	if certs != nil {
		if err := e.uploadCerts(ctx, certs, token); err != nil {
			undo := e.api.do(context.WithoutCancel(ctx), http.MethodDelete, secrets+"/"+token.Name, nil, nil)
			return nil, errors.Join(fmt.Errorf("upload the certificates: %w", err), undo)
		}
	}
	return &e.Result, nil
}

// locate prefers what the cluster tells its nodes: an administrator may come in by a tunnel or a proxy.
func (e *enrollment) locate(ctx context.Context) (server string, ca []byte, err error) {
	var body json.RawMessage
	err = e.api.do(ctx, http.MethodGet, clusterinfo.Path, nil, &body)
	if err != nil && !hasStatus(err, http.StatusNotFound) && !hasStatus(err, http.StatusForbidden) {
		return "", nil, fmt.Errorf("ask the cluster at %s: %w", e.api.server, err)
	}
	if info, err := clusterinfo.Parse(body); err == nil {
		return info.Server, info.CA, nil
	}
	if len(e.api.ca) > 0 {
		return e.api.server, e.api.ca, nil
	}
	var root configMap
	if err := e.api.do(ctx, http.MethodGet, configMaps+"/kube-root-ca.crt", nil, &root); err != nil {
		return "", nil, fmt.Errorf("find the cluster's CA, which the kubeconfig lacks, in kube-system/kube-root-ca.crt: %w", err)
	}
	return e.api.server, []byte(root.Data["ca.crt"]), nil
}

func newToken() string {
	text := strings.ToLower(rand.Text())
	return text[:6] + "." + text[6:22]
}

func (e *enrollment) createToken(ctx context.Context, token string, ttl time.Duration) (metadata, error) {
	id, key, _ := strings.Cut(token, ".")
	s := secret{Metadata: metadata{Name: "bootstrap-token-" + id}, Type: "bootstrap.kubernetes.io/token", StringData: map[string]string{
		"token-id": id, "token-secret": key, "auth-extra-groups": tokenGroup,
		"usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true",
		"description": "Made by nodebake node-config for the role " + e.Role,
	}}
	if e.TokenID = id; ttl > 0 {
		e.Expires = time.Now().Add(ttl).UTC().Truncate(time.Second)
		s.StringData["expiration"] = e.Expires.Format(time.RFC3339)
	}
	err := e.api.do(ctx, http.MethodPost, secrets, s, &s)
	return s.Metadata, err
}

// checkConfig warns of what keeps the config from serving a group of machines.
func (e *enrollment) checkConfig(config *manifests.NodeConfig) {
	if u, err := url.Parse(config.Cluster.Server); err == nil {
		if ip, _ := netip.ParseAddr(u.Hostname()); ip.IsLoopback() || u.Hostname() == "localhost" {
			e.warn("no other machine can reach %s; set cluster.server in the file given to --from", config.Cluster.Server)
		}
	}
	if config.Node.Name != "" || config.Node.Hostname != "" || len(config.Node.IP) > 0 && config.Node.IP[0] != "0.0.0.0" && config.Node.IP[0] != "::" {
		e.warn("with node.name, node.hostname or node.ip, this config is for one machine, not for a group")
	}
	for _, limit := range []struct {
		cloud string
		bytes int
	}{{"AWS", 16 << 10}, {"Azure", 64 << 10}, {"GCE", 256 << 10}} {
		if len(e.Config) > limit.bytes {
			e.warn("the config has %d bytes, and %s takes at most %d as user data; compress it with gzip, or move files into the image",
				len(e.Config), limit.cloud, limit.bytes)
		}
	}
}

// checkCluster warns of what a cluster that kubeadm did not make may lack. A user who may not look gets no warning.
func (e *enrollment) checkCluster(ctx context.Context, config *manifests.NodeConfig) {
	review := json.RawMessage(`{"spec": {"groups": ["system:bootstrappers", "` + tokenGroup + `"],
		"resourceAttributes": {"verb": "create", "group": "certificates.k8s.io", "resource": "certificatesigningrequests"}}}`)
	var answer struct {
		Status struct {
			Allowed bool `json:"allowed"`
		} `json:"status"`
	}
	if e.api.do(ctx, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review, &answer) == nil && !answer.Status.Allowed {
		e.warn("a bootstrap token may not ask this cluster for a certificate; bind the group system:bootstrappers to the roles " +
			"system:node-bootstrapper and system:certificates.k8s.io:certificatesigningrequests:nodeclient")
	}
	err := e.api.do(ctx, http.MethodGet, configMaps+"/kubelet-config", nil, nil)
	if hasStatus(err, http.StatusNotFound) && !bytes.Contains(config.Kubelet.Config, []byte(`"clusterDNS"`)) {
		e.warn("the cluster has no kube-system/kubelet-config, so pods get 10.96.0.10 for DNS; if that is wrong, set kubelet.config.clusterDNS")
	}
}
