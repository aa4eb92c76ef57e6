// Package joinconfig prepares a cluster for new machines, and writes the node config with which they join it.
package joinconfig

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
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
	// TTL is how long the token lasts. Nil is the role's default, and zero means no expiry.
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

// Run changes the cluster only once the config is known to be valid, and deletes its token if it then fails.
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
	cluster := manifests.Cluster{
		Server: cmp.Or(base.text("cluster", "server"), server),
		CA:     base64.StdEncoding.EncodeToString(ca),
		Token:  newToken(),
	}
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
	config, err := e.render(ctx, base, cluster, opts)
	if err != nil {
		return nil, err
	}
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

// render sets e.Config to the completed node config, or to a script that holds it.
func (e *enrollment) render(ctx context.Context, b *base, cluster manifests.Cluster, opts Options) (config *manifests.NodeConfig, err error) {
	if len(opts.Bundle.URLs) == 0 {
		config, e.Config, err = b.complete(e.Role, cluster)
		return config, err
	}
	if err := e.addBundle(ctx, b, &opts); err != nil {
		return nil, err
	}
	config, text, err := b.complete(e.Role, cluster)
	if err != nil {
		return nil, err
	}
	if len(config.Network.Interfaces) > 0 {
		return nil, b.invalid("network.interfaces", "a machine that installs a bundle keeps its own network")
	}
	e.Config, err = userData(config, text, opts.Agent)
	return config, err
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
	e.TokenID = id
	if ttl > 0 {
		e.Expires = time.Now().Add(ttl).UTC().Truncate(time.Second)
		s.StringData["expiration"] = e.Expires.Format(time.RFC3339)
	}
	err := e.api.do(ctx, http.MethodPost, secrets, s, &s)
	return s.Metadata, err
}
