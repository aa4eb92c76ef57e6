package kubeadm

import (
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// The agent leaves three of kubeadm's phases out. preflight refuses to continue
// what an interrupted run began, and would ask a registry. kubelet-start would
// replace the node's kubelet settings. wait-control-plane does not report why it waits.

// Prepare returns the arguments that make the first member's certificates and static pods. They need no API server.
func (c *Config) Prepare() []string {
	return c.init("upload-config", "upload-certs", "mark-control-plane", "bootstrap-token", "kubelet-finalize", "addon")
}

// Populate returns the arguments that fill a new cluster, once its API server is up.
func (c *Config) Populate() []string {
	args := c.init("certs", "kubeconfig", "etcd", "control-plane")
	if c.CertificateKey != "" {
		args = append(args, "--upload-certs", "--skip-certificate-key-print")
	}
	return args
}

func (c *Config) init(skip ...string) []string {
	return []string{"init", "--skip-token-print", c.skip(append(skip, "wait-control-plane", "show-join-command"))}
}

// Join returns the arguments that make a member of a node whose kubelet has joined.
func (c *Config) Join(haveCertificates bool) []string {
	var skip []string
	// kubeadm refuses to skip a phase that it does not have.
	if c.minor >= 30 {
		skip = append(skip, "wait-control-plane")
	}
	if c.minor >= 31 {
		skip = append(skip, "kubelet-wait-bootstrap")
	}
	// The uploaded copy may have expired since an interrupted run fetched it.
	if haveCertificates {
		skip = append(skip, "control-plane-prepare/download-certs")
	}
	return []string{"join", c.skip(skip)}
}

// skip includes the configuration's skipPhases, which the flag overrides.
func (c *Config) skip(phases []string) string {
	return "--skip-phases=" + strings.Join(slices.Concat([]string{"preflight", "kubelet-start"}, phases, c.skipPhases), ",")
}

// SharedFiles returns the files that all members have in common, by their keys in the Secret kubeadm-certs.
// A path that is not absolute starts from kubeadm's certificate directory.
func (c Cluster) SharedFiles() map[string]string {
	files := map[string]string{}
	for _, name := range []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.pub", "sa.key"} {
		files[name] = name
	}
	if etcd := c.Etcd.External; etcd != nil {
		for key, name := range map[string]string{
			"external-etcd-ca.crt": etcd.CAFile, "external-etcd.crt": etcd.CertFile, "external-etcd.key": etcd.KeyFile,
		} {
			if name != "" {
				files[key] = name
			}
		}
		return files
	}
	files["etcd-ca.crt"], files["etcd-ca.key"] = "etcd/ca.crt", "etcd/ca.key"
	return files
}

var keyNames = []string{
	"ca", "apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-ca", "front-proxy-client", "sa",
	"etcd/ca", "etcd/server", "etcd/peer", "etcd/healthcheck-client",
}

// MakesKey reports whether kubeadm makes the key NAME.key in its certificate directory.
func MakesKey(name string) bool { return slices.Contains(keyNames, name) }

// Reason picks the cause out of a failed kubeadm's standard error, and says whether it got as far as a phase.
func Reason(stderr string) (reason string, inPhase bool) {
	var lines []string
	for line := range strings.Lines(stderr) {
		if !logLine.MatchString(line) {
			lines = append(lines, strings.Fields(line)...)
		}
	}
	reason = strings.Join(lines, " ")
	return reason, strings.Contains(reason, "execution phase")
}

// logLine matches klog's lines, the etcd client's, and kubeadm's advice on stack traces.
var logLine = lazyregexp.New(`^([IWE]\d{4} |\{|To see the stack trace)`)
