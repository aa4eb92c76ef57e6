package agent

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

const (
	bootstrapTokenForm = `^[a-z0-9]{6}\.[a-z0-9]{16}$`
	maxTokenText       = 16 << 10
)

// kubeadm's paths, which kubelet's unit and baked configuration name too.
const (
	caFile              = "/etc/kubernetes/pki/ca.crt"
	bootstrapKubeconfig = "/etc/kubernetes/bootstrap-kubelet.conf"
)

const kubeconfigFormat = `apiVersion: v1
kind: Config
clusters:
  - name: cluster
    cluster:
      server: %q
      certificate-authority: %s
users:
  - name: bootstrap
    user:
      token: %q
contexts:
  - name: bootstrap
    context:
      cluster: cluster
      user: bootstrap
current-context: bootstrap
`

// writeCredentials gives kubelet what it needs to ask for its own certificate.
// The token stays, so that kubelet can ask again if a power cut loses the answer.
func (a *agent) writeCredentials(context.Context) error {
	if a.controlPlane() {
		if err := a.Host.WriteFile(kubeadmConfigFile, a.cluster.kubeadm.Text, 0o600); err != nil {
			return err
		}
	}
	// kubeadm makes the first member's.
	if a.standalone() || a.firstMember() {
		return nil
	}
	if err := a.Host.WriteFile(caFile, a.cluster.ca, 0o644); err != nil {
		return err
	}
	return a.writeBootstrapKubeconfig()
}

func (a *agent) writeBootstrapKubeconfig() error {
	return a.Host.WriteFile(bootstrapKubeconfig, fmt.Appendf(nil, kubeconfigFormat, a.config.Cluster.Server, caFile, a.cluster.token), 0o600)
}

// renewToken asks cluster.tokenFrom again, and hands a new token to a kubelet that still needs one.
func (a *agent) renewToken(ctx context.Context) error {
	if a.config.Cluster.TokenFrom == nil || a.firstMember() || a.Host.Exists(kubeletCert) {
		return nil
	}
	old := a.cluster.token
	if err := a.readToken(ctx); err != nil || a.cluster.token == old {
		return err
	}
	err := a.writeBootstrapKubeconfig()
	if err == nil {
		// kubelet reads the file only as it starts.
		err = a.tellKubelet(ctx, "restart")
	}
	if err != nil {
		a.cluster.token = old
	}
	return err
}

// readToken sets a.cluster.token. Its faults are passing: something else may be yet to provide the token.
func (a *agent) readToken(ctx context.Context) error {
	from := a.config.Cluster.TokenFrom
	var text, source string
	var err error
	switch {
	case from == nil:
		a.cluster.token = a.config.Cluster.Token
		return nil
	case a.Host.DryRun():
		fmt.Fprintln(a.Host.Plan, "  get the token from cluster.tokenFrom")
		return nil
	case from.File != "":
		var data []byte
		data, err = a.Host.ReadFile(from.File)
		text, source = string(data), from.File
	case !a.Host.Running():
		return fault.New(fault.BadConfig, "cluster.tokenFrom.exec cannot run in a folder").WithHint("use cluster.token or cluster.tokenFrom.file with --root")
	default:
		source = "the output of " + from.Exec[0]
		text, err = a.runTokenProgram(ctx, from.Exec)
	}
	// An API server may know other bearer tokens (RFC 6750, 2.1) than kubeadm's.
	token, form := strings.TrimSpace(text), `^[\w.~+/-]{8,}=*$`
	if a.config.Cluster.CAHash != "" || a.firstMember() {
		form = bootstrapTokenForm
	}
	if err == nil && (len(text) >= maxTokenText || !regexp.MustCompile(form).MatchString(token)) {
		err = errors.New("it is not one token")
	}
	if err != nil {
		return fault.Retryable(fault.TokenRefused, "cluster.tokenFrom: get the token from %s: %w", source, err).
			WithHint("it must give a bootstrap token and nothing else; hooks run too late to provide it")
	}
	secret := token
	if tokenID(token) != "" {
		_, secret, _ = strings.Cut(token, ".")
	}
	if !slices.Contains(a.secrets, secret) {
		a.secrets = append(a.secrets, secret)
	}
	a.cluster.token = token
	return nil
}

func (a *agent) runTokenProgram(ctx context.Context, argv []string) (string, error) {
	limit := 2 * a.pace.patience
	ctx, cancel := context.WithTimeout(ctx, max(limit, time.Second))
	defer cancel()
	stdout, stderr := lastBytes{limit: maxTokenText}, lastBytes{limit: 4096}
	err := a.Host.Exec(ctx, host.Command{Argv: argv, Env: a.proxyEnv(), Stdout: &stdout, Stderr: &stderr})
	switch {
	case err != nil && ctx.Err() != nil:
		return "", fmt.Errorf("it did not end in %v", limit)
	case err != nil:
		return "", fmt.Errorf("%w: %s", err, stderr.lines(3))
	}
	return string(stdout.data), nil
}

// tokenID names a bootstrap token in a message. Other kinds of token have no public part.
func tokenID(token string) string {
	if !regexp.MustCompile(bootstrapTokenForm).MatchString(token) {
		return ""
	}
	id, _, _ := strings.Cut(token, ".")
	return " with the ID " + id
}

// lastBytes keeps the end of a program's output.
type lastBytes struct {
	limit int
	data  []byte
}

func (b *lastBytes) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	b.data = b.data[max(0, len(b.data)-b.limit):]
	return len(p), nil
}

// text leaves out a line that has lost its start, and maybe with it half of a secret.
func (b *lastBytes) text() string {
	text := string(b.data)
	if len(text) == b.limit {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

// lines returns the last n lines as one.
func (b *lastBytes) lines(n int) string {
	lines := strings.Split(strings.TrimSpace(b.text()), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "; ")
}
