package controlplane

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/cluster"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubeadm"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/manifests"
)

// Run starts or joins the control plane, and waits until this member's API server is ready.
func (m *Member) Run(ctx context.Context) error {
	become := m.join
	if m.first() {
		become = m.start
	}
	if err := become(ctx); err != nil {
		return err
	}
	// A link follows the renewals of admin.conf.
	if !m.Host.Exists(rootKubeconfig) {
		if err := m.Host.Symlink(AdminKubeconfig, rootKubeconfig); err != nil {
			return err
		}
	}
	// The marker must not reach the disk before the files that it stands for.
	if err := m.syncFiles(ctx); err != nil {
		return err
	}
	return m.Host.WriteFile(doneFile, nil, 0o644)
}

func (m *Member) syncFiles(ctx context.Context) error {
	return m.Host.Run(ctx, "sync", "--file-system", "/etc/kubernetes")
}

func (m *Member) start(ctx context.Context) (err error) {
	if !m.prepared {
		if err := m.prepareFirst(ctx); err != nil {
			return err
		}
		m.prepared = true
	}
	m.Cluster.CA, err = m.Host.ReadFile(cluster.CAFile)
	if err != nil && m.Host.Live() {
		return fault.New(fault.ControlPlane, "kubeadm made no CA: %w", err).WithHint("check skipPhases in controlPlane.kubeadmConfig")
	}
	if err := m.waitForAPIServer(ctx); err != nil || Done(m.Host) {
		return err
	}
	return m.runKubeadm(ctx, m.kubeadm.Populate())
}

// prepareFirst writes the first member's certificates and static pods, and has kubelet run them.
func (m *Member) prepareFirst(ctx context.Context) error {
	if !Done(m.Host) {
		if err := m.beginKubeadm(ctx, m.kubeadm.Prepare()); err != nil {
			return err
		}
		// A power cut must not leave etcd's data without the keys that go with it.
		if err := m.syncFiles(ctx); err != nil {
			return err
		}
	}
	return m.Kubelet.Restart(ctx)
}

func (m *Member) join(ctx context.Context) error {
	if Done(m.Host) {
		return m.waitForAPIServer(ctx)
	}
	// kubelet must be ready to run etcd before the cluster is told of a new member.
	if err := m.Cluster.WaitJoined(ctx, m.Kubelet, m.Name); err != nil {
		return err
	}
	// kubeadm needs a valid token even after kubelet has its certificate.
	if err := m.Cluster.RefreshToken(ctx); err != nil {
		return err
	}
	missing := m.missingSharedFiles()
	if len(missing) > 0 && m.kubeadm.CertificateKey == "" && m.Host.Live() {
		return fault.New(fault.BadConfig, "controlPlane.certificateKey is not set, and this machine lacks %s", strings.Join(missing, ", ")).
			WithHint(`make the config with "nodebake node-config --role control-plane-join", or provide those files`)
	}
	if err := m.beginKubeadm(ctx, m.kubeadm.Join(len(missing) == 0)); err != nil {
		return err
	}
	return m.waitForAPIServer(ctx)
}

func (m *Member) missingSharedFiles() []string {
	var missing []string
	for _, name := range m.kubeadm.Cluster.SharedFiles() {
		if !path.IsAbs(name) {
			name = pkiDir + "/" + name
		}
		if m.Host.Text(name) == "" {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	return missing
}

// beginKubeadm runs the phases that write certificates and static pods.
func (m *Member) beginKubeadm(ctx context.Context, args []string) error {
	var err error
	if m.Host.Exists(begunFile) {
		err = removeHalfWritten(m.Host, m.Config.Files)
	} else {
		err = m.Host.WriteFile(begunFile, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return m.runKubeadm(ctx, args)
}

var credentialExtensions = []string{".key", ".crt", ".pub", ".conf"}

// removeHalfWritten removes what a killed kubeadm leaves and then refuses: an empty file, or a key
// without the certificate that it writes next. Nothing has used either. The config's own files stay.
func removeHalfWritten(h *host.Host, own []manifests.NodeFile) error {
	for _, dir := range []string{path.Dir(pkiDir), pkiDir, pkiDir + "/etcd"} {
		for _, base := range h.Names(dir) {
			name := dir + "/" + base
			isOwn := slices.ContainsFunc(own, func(f manifests.NodeFile) bool { return f.Path == name })
			if isOwn || !slices.Contains(credentialExtensions, path.Ext(name)) || !isHalfWritten(h, name) {
				continue
			}
			if err := h.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func isHalfWritten(h *host.Host, name string) bool {
	stem, isKey := strings.CutSuffix(name, ".key")
	loneKey := isKey && kubeadm.MakesKey(strings.TrimPrefix(stem, pkiDir+"/")) && h.Text(stem+".crt")+h.Text(stem+".pub") == ""
	data, err := h.ReadFile(name)
	return err == nil && (len(data) == 0 || loneKey)
}

func (m *Member) runKubeadm(ctx context.Context, args []string) error {
	argv := slices.Concat([]string{"kubeadm"}, args, []string{"--config=" + configFile})
	stderr := runlog.Tail{Limit: 64 << 10}
	err := m.Host.Exec(ctx, host.Command{Argv: argv, Env: m.Cluster.Proxy().Env(), Stdout: io.Discard, Stderr: &stderr})
	output := m.Log.Redact(stderr.String())
	for line := range strings.Lines(output) {
		// These include its warnings about unknown fields.
		if !strings.HasPrefix(line, "{") && !strings.HasPrefix(line, "To see the stack trace") {
			m.Log.Warn("kubeadm: " + strings.TrimSpace(line))
		}
	}
	if err == nil {
		return nil
	}
	reason, inPhase := kubeadm.Reason(output)
	hint := `read "journalctl -u nodebake-agent -u kubelet", and the control plane's logs in /var/log/pods`
	switch {
	case !inPhase && ctx.Err() == nil && m.first() && reason != "":
		return fault.New(fault.BadConfig, "kubeadm refuses its configuration: %.600s", reason).
			WithHint("check controlPlane in the node config, against " + configFile)
	case strings.Contains(reason, "download-certs"):
		hint = "the uploaded certificates have expired, or have another key than controlPlane.certificateKey: " +
			`make a new config with "nodebake node-config --role control-plane-join"`
	}
	return fault.Retryable(fault.ControlPlane, "kubeadm %s: %w: %.600s", args[0], err, reason).WithHint(hint)
}

// apiServerTimeouts, times the default timeout, is the four minutes that kubeadm waits.
const apiServerTimeouts = 12

// waitForAPIServer waits until this member's API server is ready, and therefore its etcd.
func (m *Member) waitForAPIServer(ctx context.Context) error {
	if !m.Host.Live() {
		return nil
	}
	client := m.Cluster.NewClient(m.kubeadm.LocalServer, m.Cluster.CA)
	defer client.Close()
	poll := retry.Poller{Interval: 5 * m.Poll.Interval, Timeout: m.Poll.Timeout}
	var notReady error
	for range apiServerTimeouts {
		ready, err := poll.Until(ctx, func() (bool, error) {
			notReady = checkReady(ctx, client)
			return notReady == nil, nil
		})
		if ready || err != nil {
			return err
		}
		if err := m.Kubelet.CheckRestarts(ctx); err != nil {
			return err
		}
	}
	return fault.Retryable(fault.ControlPlane, "this member's control plane is not up: %w", notReady).
		WithHint("read the logs of etcd and kube-apiserver in /var/log/pods, and " + kubelet.LogHint)
}

func checkReady(ctx context.Context, client *cluster.Client) error {
	resp, err := client.Get(ctx, "/readyz")
	// 401 is from a server that answers no anonymous request.
	if err != nil || resp.Code == http.StatusOK || resp.Code == http.StatusUnauthorized {
		return err
	}
	return fmt.Errorf("it answers %s", resp.Status())
}
