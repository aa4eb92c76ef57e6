package agent

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubeadm"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	kubeadmConfigFile = paths.StateDir + "/kubeadm.yaml"
	// kubeadmBegun says that the etcd data and the API server here are this machine's own work.
	kubeadmBegun  = paths.StateDir + "/kubeadm.begun"
	kubeadmDone   = paths.StateDir + "/kubeadm.done"
	addonsApplied = paths.StateDir + "/addons.done"

	pkiDir          = "/etc/kubernetes/pki"
	adminKubeconfig = "/etc/kubernetes/admin.conf"
	rootKubeconfig  = "/root/.kube/config"
)

func (a *agent) configureKubeadm() (err error) {
	in := kubeadm.Input{
		Join: !a.firstMember(), ControlPlane: a.config.ControlPlane,
		Version: a.identity.Kubernetes, ImageRepository: a.controlPlaneRepository(),
		Node: a.identity.Node, Token: a.cluster.token, Kubeconfig: bootstrapKubeconfig,
	}
	if len(a.network.ips) > 0 {
		if in.Address = a.network.ips[0]; in.Address.IsUnspecified() {
			return fault.New(fault.BadConfig, "node.ip: a member of the control plane puts its address in certificates, so it cannot be %s", in.Address).
				WithHint("name the address, or leave node.ip out")
		}
	}
	if a.cluster.kubeadm, err = kubeadm.New(in); err != nil {
		return fault.New(fault.BadConfig, "controlPlane.kubeadmConfig: %w", err).WithHint("compare it with \"kubeadm config print init-defaults\"")
	}
	if key := a.cluster.kubeadm.CertificateKey; key != "" {
		a.secrets = append(a.secrets, key)
	}
	return nil
}

// runKubeadm makes this node a member of the control plane. Each phase that it
// runs takes up what an earlier try left, so nothing is ever reset.
func (a *agent) runKubeadm(ctx context.Context) error {
	if !a.controlPlane() {
		return nil
	}
	become := a.joinControlPlane
	if a.firstMember() {
		become = a.startControlPlane
	}
	if err := become(ctx); err != nil {
		return err
	}
	// A link follows the renewals of admin.conf.
	if !a.Host.Exists(rootKubeconfig) {
		if err := a.Host.Symlink(adminKubeconfig, rootKubeconfig); err != nil {
			return err
		}
	}
	return a.markDurably(ctx, kubeadmDone)
}

func (a *agent) startControlPlane(ctx context.Context) (err error) {
	config, done := a.cluster.kubeadm, a.Host.Exists(kubeadmDone)
	if !a.cluster.prepared {
		if !done {
			if err := a.beginKubeadm(ctx, config.Prepare()); err != nil {
				return err
			}
			// etcd's data must not outlive, in a power cut, the keys that go with it.
			if err := a.Host.Run(ctx, "sync", "--file-system", "/etc/kubernetes"); err != nil {
				return err
			}
		}
		if err := a.tellKubelet(ctx, "restart"); err != nil {
			return err
		}
		a.cluster.prepared = true
	}
	if a.cluster.ca, err = a.Host.ReadFile(caFile); err != nil && a.acting() {
		return fault.New(fault.ControlPlane, "kubeadm made no CA: %w", err).WithHint("check skipPhases in controlPlane.kubeadmConfig")
	}
	if err := a.awaitOwnAPIServer(ctx); err != nil || done {
		return err
	}
	return a.kubeadm(ctx, config.Populate())
}

func (a *agent) joinControlPlane(ctx context.Context) error {
	if !a.Host.Exists(kubeadmDone) {
		// kubelet must be ready to run etcd before the cluster is told of a new member.
		if err := a.awaitKubelet(ctx); err != nil {
			return err
		}
		if err := a.refreshKubeadmToken(ctx); err != nil {
			return err
		}
		config := a.cluster.kubeadm
		missing := a.missingSharedFiles()
		if len(missing) > 0 && config.CertificateKey == "" && a.acting() {
			return fault.New(fault.BadConfig, "controlPlane.certificateKey is not set, and this machine lacks %s", strings.Join(missing, ", ")).
				WithHint("make the config with \"nodebake node-config --role control-plane-join\", or provide those files")
		}
		if err := a.beginKubeadm(ctx, config.Join(len(missing) == 0)); err != nil {
			return err
		}
	}
	return a.awaitOwnAPIServer(ctx)
}

// refreshKubeadmToken gives kubeadm, which needs a token even after kubelet has its certificate, today's.
func (a *agent) refreshKubeadmToken(ctx context.Context) error {
	if a.config.Cluster.TokenFrom == nil || !a.acting() {
		return nil
	}
	if err := a.readToken(ctx); err != nil {
		return err
	}
	return a.writeBootstrapKubeconfig()
}

func (a *agent) missingSharedFiles() []string {
	var missing []string
	for _, name := range a.cluster.kubeadm.Cluster.SharedFiles() {
		if !path.IsAbs(name) {
			name = pkiDir + "/" + name
		}
		if a.Host.Text(name) == "" {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	return missing
}

// beginKubeadm runs the phases that write certificates and static pods.
func (a *agent) beginKubeadm(ctx context.Context, args []string) error {
	var err error
	if a.Host.Exists(kubeadmBegun) {
		err = a.removeHalfWritten()
	} else {
		err = a.Host.WriteFile(kubeadmBegun, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return a.kubeadm(ctx, args)
}

// removeHalfWritten clears what a killed kubeadm leaves and then refuses: an empty
// file, or a key without the certificate that it writes next. Nothing has used either.
func (a *agent) removeHalfWritten() error {
	for _, dir := range []string{path.Dir(pkiDir), pkiDir, pkiDir + "/etcd"} {
		for _, base := range a.Host.Names(dir) {
			name := dir + "/" + base
			if !slices.Contains([]string{".key", ".crt", ".pub", ".conf"}, path.Ext(name)) ||
				slices.ContainsFunc(a.config.Files, func(f manifests.NodeFile) bool { return f.Path == name }) {
				continue
			}
			stem, isKey := strings.CutSuffix(name, ".key")
			alone := isKey && kubeadm.MakesKey(strings.TrimPrefix(stem, pkiDir+"/")) && a.Host.Text(stem+".crt")+a.Host.Text(stem+".pub") == ""
			if data, err := a.Host.ReadFile(name); err == nil && (len(data) == 0 || alone) {
				if err := a.Host.RemoveAll(name); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (a *agent) kubeadm(ctx context.Context, args []string) error {
	argv := slices.Concat([]string{"kubeadm"}, args, []string{"--config=" + kubeadmConfigFile})
	stderr := lastBytes{limit: 64 << 10}
	err := a.Host.Exec(ctx, host.Command{Argv: argv, Env: a.proxyEnv(), Stdout: io.Discard, Stderr: &stderr})
	said := a.redact(stderr.text())
	for line := range strings.Lines(said) {
		// Among these are its warnings of fields that it does not know.
		if !strings.HasPrefix(line, "{") && !strings.HasPrefix(line, "To see the stack trace") {
			a.Log.Warn("kubeadm: " + strings.TrimSpace(line))
		}
	}
	if err == nil {
		return nil
	}
	reason, inPhase := kubeadm.Reason(said)
	hint := "read \"journalctl -u nodebake-agent -u kubelet\", and the control plane's logs in /var/log/pods"
	switch {
	case !inPhase && ctx.Err() == nil && a.firstMember() && reason != "":
		return fault.New(fault.BadConfig, "kubeadm refuses its configuration: %.600s", reason).WithHint("check controlPlane in the node config, against " + kubeadmConfigFile)
	case strings.Contains(reason, "download-certs"):
		hint = "the uploaded certificates have expired, or have another key than controlPlane.certificateKey: " +
			"make a new config with \"nodebake node-config --role control-plane-join\""
	}
	return fault.Retryable(fault.ControlPlane, "kubeadm %s: %w: %.600s", args[0], err, reason).WithHint(hint)
}

// awaitOwnAPIServer waits until this member's API server is ready, and so its etcd.
func (a *agent) awaitOwnAPIServer(ctx context.Context) error {
	if !a.acting() {
		return nil
	}
	api := a.newAPIServer(a.cluster.kubeadm.LocalServer, a.cluster.ca)
	defer api.close()
	// With the usual patience, this is kubeadm's four minutes.
	const rounds = 12
	var err error
	for range rounds {
		for start := time.Now(); time.Since(start) < a.pace.patience; {
			var code int
			// 401 is from a server that answers no anonymous request.
			if code, _, err = api.get(ctx, "/readyz", ""); code == http.StatusOK || code == http.StatusUnauthorized {
				return nil
			} else if err == nil {
				err = fmt.Errorf("it answers %d %s", code, http.StatusText(code))
			}
			if err := sleep(ctx, 5*a.pace.poll); err != nil {
				return err
			}
		}
		if exits := a.checkKubeletStays(ctx); exits != nil {
			return exits
		}
	}
	return fault.Retryable(fault.ControlPlane, "this member's control plane is not up: %w", err).
		WithHint("read the logs of etcd and kube-apiserver in /var/log/pods, and " + kubeletLogHint)
}

// markDurably writes a marker, once what it vouches for is on the disk.
func (a *agent) markDurably(ctx context.Context, marker string) error {
	if err := a.Host.Run(ctx, "sync", "--file-system", "/etc/kubernetes"); err != nil {
		return err
	}
	return a.Host.WriteFile(marker, nil, 0o644)
}

// applyAddons applies the manifests once. After that they are the cluster's to change.
func (a *agent) applyAddons(ctx context.Context) error {
	addons := a.config.ControlPlane.Addons
	if len(addons) == 0 || a.Host.Exists(addonsApplied) {
		return nil
	}
	for i, name := range addons {
		if a.acting() && !a.Host.Exists(name) {
			return fault.New(fault.BadConfig, "controlPlane.addons[%d]: %s does not exist", i, name).WithHint("put it in the recipe's or the node config's files")
		}
		stderr := lastBytes{limit: 4096}
		// On the server's side, because large CRDs do not fit in kubectl's annotation.
		err := a.Host.Exec(ctx, host.Command{Env: a.proxyEnv(), Stdout: io.Discard, Stderr: &stderr, Argv: []string{
			"kubectl", "apply", "--kubeconfig=" + adminKubeconfig, "--cache-dir=" + runDir + "/kubectl",
			"--server-side", "--force-conflicts", "--recursive", "--filename", csvField(name),
		}})
		if err != nil {
			// Retryable, since an object may come before its CRD or webhook is ready.
			return fault.Retryable(fault.ControlPlane, "apply the add-on %s: %w: %.600s", name, err, a.redact(stderr.lines(3))).
				WithHint("try it with \"kubectl apply --server-side --dry-run=server --filename\"")
		}
	}
	return a.Host.WriteFile(addonsApplied, nil, 0o644)
}

// csvField keeps kubectl from splitting a file's name at a comma.
func csvField(s string) string {
	if !strings.ContainsAny(s, `,"`) {
		return s
	}
	return `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
}
