package cluster

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// kubeadm's paths, which kubelet's unit and baked configuration use too.
const (
	CAFile              = "/etc/kubernetes/pki/ca.crt"
	BootstrapKubeconfig = "/etc/kubernetes/bootstrap-kubelet.conf"
)

const (
	maxTokenText = 16 << 10
	tokenHint    = `it is wrong or has expired: see "kubeadm token list", and make another with "nodebake node-config"`
)

var (
	bootstrapToken = lazyregexp.New(`^([a-z0-9]{6})\.([a-z0-9]{16})$`)
	// bearerToken is any token that an API server may know (RFC 6750, 2.1).
	bearerToken = lazyregexp.New(`^[\w.~+/-]{8,}=*$`)

	errNotAToken = errors.New("it is not one token")
)

// kubeconfigFormat takes the server, the CA's file and the token.
//
//go:embed bootstrap-kubeconfig.tmpl
var kubeconfigFormat string

// WriteCredentials gives kubelet what it needs to request its own certificate.
func (c *Connection) WriteCredentials() error {
	if err := c.Host.WriteFile(CAFile, c.CA, 0o644); err != nil {
		return err
	}
	return c.writeKubeconfig()
}

func (c *Connection) writeKubeconfig() error {
	return c.Host.WriteFile(BootstrapKubeconfig, fmt.Appendf(nil, kubeconfigFormat, c.Config.Server, CAFile, c.Token), 0o600)
}

// RemoveBootstrapFiles removes the files with which kubelet got its certificate, if it has one.
func RemoveBootstrapFiles(ctx context.Context, h *host.Host, files []string) error {
	if len(files) == 0 || !h.Exists(kubelet.CertFile) {
		return nil
	}
	// If a power cut lost the certificate, kubelet could not ask again.
	if err := h.Run(ctx, "sync", "--file-system", kubelet.CertFile, "/etc/kubernetes"); err != nil {
		return err
	}
	for _, name := range files {
		if err := h.RemoveAll(name); err != nil {
			return err
		}
	}
	return nil
}

// RefreshToken asks cluster.tokenFrom again, if it is set, and rewrites BootstrapKubeconfig.
func (c *Connection) RefreshToken(ctx context.Context) error {
	if c.Config.TokenFrom == nil || !c.Host.Live() {
		return nil
	}
	if err := c.LoadToken(ctx); err != nil {
		return err
	}
	return c.writeKubeconfig()
}

// renewKubeletToken asks cluster.tokenFrom again, and gives a changed token to a kubelet that still needs one.
func (c *Connection) renewKubeletToken(ctx context.Context, service *kubelet.Service) error {
	if c.Config.TokenFrom == nil || c.FirstMember || c.Host.Exists(kubelet.CertFile) {
		return nil
	}
	old := c.Token
	if err := c.LoadToken(ctx); err != nil || c.Token == old {
		return err
	}
	// After a failure the next attempt must see a change again.
	if err := c.writeKubeconfig(); err != nil {
		c.Token = old
		return err
	}
	// kubelet reads the file only as it starts.
	if err := service.Restart(ctx); err != nil {
		c.Token = old
		return err
	}
	return nil
}

// LoadToken sets Token. Most of its errors are retryable: something else may have yet to provide the token.
func (c *Connection) LoadToken(ctx context.Context) error {
	from := c.Config.TokenFrom
	if from == nil {
		c.Token = c.Config.Token
		return nil
	}
	if c.Host.Planned("get the token from cluster.tokenFrom") {
		return nil
	}
	if from.File != "" {
		data, err := c.Host.ReadFile(from.File)
		if err != nil {
			return noToken(from.File, err)
		}
		return c.setToken(from.File, string(data))
	}
	if !c.Host.Running() {
		return fault.New(fault.BadConfig, "cluster.tokenFrom.exec cannot run in a directory").
			WithHint("use cluster.token or cluster.tokenFrom.file with --root")
	}
	source := "the output of " + from.Exec[0]
	text, err := c.runTokenCommand(ctx, from.Exec)
	if err != nil {
		return noToken(source, err)
	}
	return c.setToken(source, text)
}

func (c *Connection) setToken(source, text string) error {
	token, form := strings.TrimSpace(text), bearerToken
	if c.Config.CAHash != "" || c.FirstMember {
		form = bootstrapToken
	}
	if len(text) >= maxTokenText || !form.MatchString(token) {
		return noToken(source, errNotAToken)
	}
	secret := token
	if parts := bootstrapToken.FindStringSubmatch(token); parts != nil {
		secret = parts[2]
	}
	c.Log.AddSecrets(secret)
	c.Token = token
	return nil
}

func noToken(source string, err error) error {
	return fault.Retryable(fault.TokenRefused, "cluster.tokenFrom: get the token from %s: %w", source, err).
		WithHint("it must give a bootstrap token and nothing else; hooks run too late to provide it")
}

func (c *Connection) runTokenCommand(ctx context.Context, argv []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.ExecTimeout)
	defer cancel()
	stdout, stderr := runlog.Tail{Limit: maxTokenText}, runlog.Tail{Limit: 4096}
	err := c.Host.Exec(ctx, host.Command{Argv: argv, Env: c.Proxy().Env(), Stdout: &stdout, Stderr: &stderr})
	switch {
	case err != nil && ctx.Err() != nil:
		return "", fmt.Errorf("it did not end in %v", c.ExecTimeout)
	case err != nil:
		return "", fmt.Errorf("%w: %s", err, stderr.LastLines(3))
	case stdout.Full():
		return "", errNotAToken
	}
	return stdout.String(), nil
}

// describeID names a bootstrap token in a message. Other kinds of token have no public part.
func describeID(token string) string {
	parts := bootstrapToken.FindStringSubmatch(token)
	if parts == nil {
		return ""
	}
	return " with the ID " + parts[1]
}
