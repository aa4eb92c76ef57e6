package kubeenv

import (
	"cmp"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// The paths that KUBELET_ARGS and kubelet-config expect.
const (
	pkiDir              = "/etc/srv/kubernetes/pki"
	caFile              = pkiDir + "/ca-certificates.crt"
	bootstrapKubeconfig = "/var/lib/kubelet/bootstrap-kubeconfig"
	kubeconfig          = "/var/lib/kubelet/kubeconfig"
)

const quoted = `"[^"]*"|'[^']*'`

var (
	versionInURL = lazyregexp.New(`/v(\d+\.\d+\.\d+)/`)
	quotedText   = lazyregexp.New(quoted)
	argument     = lazyregexp.New(`(?:` + quoted + `|[^\s"'])+`)
)

// node is a worker as kube-env describes it.
type node struct {
	// config has the cluster but no token, kubelet's settings, and the credentials as files.
	config dialect.Config
	// kubeconfigFlags are kubelet's flags for those credentials.
	kubeconfigFlags []string
	// bootstraps says that kubelet trades the credentials for a certificate of its own.
	bootstraps bool
	// encodedKey is KUBELET_KEY.
	encodedKey string
}

func (n *node) warn(text string) { n.config.Warnings = append(n.config.Warnings, text) }

// env holds the variables that have not been used yet.
type env map[string]string

func (e env) take(name string) string {
	defer delete(e, name)
	return e[name]
}

// parseAttributes takes them by name. Its errors quote no value.
func parseAttributes(attributes map[string][]byte) (*node, error) {
	e := env{}
	for _, name := range []string{"kube-env", "kube-master-certs"} {
		if err := e.read(attributes[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if e.take("KUBERNETES_MASTER") == "true" {
		return nil, errors.New("KUBERNETES_MASTER is true, but only a worker can be made from kube-env; " +
			"give a control plane a node config with the role control-plane-init")
	}
	n := &node{config: dialect.Config{
		NodeConfig:   manifests.NodeConfig{Role: manifests.RoleWorker},
		VersionField: "the version in SERVER_BINARY_TAR_URL",
	}}
	err := errors.Join(
		n.cluster(e), n.credentials(e, attributes), n.flags(e.take("KUBELET_ARGS")), n.settings(e, attributes["kubelet-config"]))
	if err != nil {
		return nil, err
	}
	if m := versionInURL.FindStringSubmatch(e["SERVER_BINARY_TAR_URL"]); m != nil {
		n.config.Kubernetes.Version = m[1]
		delete(e, "SERVER_BINARY_TAR_URL")
	}
	if daemonSet, off := e.take("KUBE_PROXY_DAEMONSET"), e.take("KUBE_PROXY_DISABLE"); daemonSet != "true" && off != "true" {
		n.warn("kube-env asks for kube-proxy as a static pod, which the agent does not start. " +
			"Run it as a DaemonSet and set KUBE_PROXY_DAEMONSET.")
	}
	var unused []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if e[name] != "" && e[name] != "false" {
			unused = append(unused, yamldoc.Key("", name))
		}
	}
	if len(unused) > 0 {
		n.warn("These keys of kube-env and kube-master-certs are not acted on: " + strings.Join(unused, ", ") +
			". Binaries come from the image; for local disks and features, use a node config.")
	}
	return n, nil
}

func (e env) read(data []byte) error {
	if strings.TrimSpace(string(data)) == "" {
		return nil
	}
	doc, problem := yamldoc.Parse(data)
	if problem != nil {
		return errors.New(problem.String())
	}
	// The scripts that write kube-env repeat keys. As in a shell, the last one counts.
	for _, entry := range doc.Root().Pairs() {
		var ok bool
		if e[entry.Name], ok = entry.Scalar(); !ok {
			problem := entry.Problem("want text")
			return errors.New(problem.String())
		}
	}
	return nil
}

func (n *node) addFile(path string, content []byte, mode string) {
	n.config.Files = append(n.config.Files, manifests.NodeFile{Path: path, Content: string(content), Mode: mode})
}

func (n *node) cluster(e env) error {
	name := e.take("KUBERNETES_MASTER_NAME")
	if ip, err := netip.ParseAddr(name); err == nil && ip.Is6() {
		name = "[" + name + "]"
	}
	if u, err := url.Parse("https://" + name); err != nil || name == "" || u.Host != name {
		return errors.New("KUBERNETES_MASTER_NAME: want the API server's name or address")
	}
	n.config.Cluster = manifests.Cluster{Server: "https://" + name, CA: cmp.Or(e.take("CA_CERT_BUNDLE"), e.take("CA_CERT"))}
	ca, err := n.config.Cluster.CAPEM()
	if err != nil {
		return fmt.Errorf("CA_CERT_BUNDLE or CA_CERT: %w", err)
	}
	n.addFile(caFile, ca, "0644")
	return nil
}

// kubeconfigFormat takes the server, the CA's file and the directory of kubelet's certificate.
//
//go:embed kubeconfig.tmpl
var kubeconfigFormat string

func (n *node) credentials(e env, attributes map[string][]byte) error {
	create, fetch := e.take("CREATE_BOOTSTRAP_KUBECONFIG") != "false", e.take("FETCH_BOOTSTRAP_KUBECONFIG") == "true"
	n.bootstraps, n.kubeconfigFlags = create || fetch, []string{"--kubeconfig=" + kubeconfig}
	attribute, path := "kubeconfig", kubeconfig
	if n.bootstraps {
		attribute, path = "bootstrap-kubeconfig", bootstrapKubeconfig
		n.kubeconfigFlags = append(n.kubeconfigFlags, "--bootstrap-kubeconfig="+path)
		n.config.BootstrapFiles = []string{path, pkiDir + "/kubelet.key"}
	}
	n.encodedKey = e["KUBELET_KEY"]
	for _, file := range [][2]string{{"KUBELET_CERT", "/kubelet.crt"}, {"KUBELET_KEY", "/kubelet.key"}} {
		encoded := e.take(file[0])
		if encoded == "" && !create {
			continue
		}
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || !strings.Contains(string(data), "-----BEGIN") {
			return fmt.Errorf("%s: want the base64 of a PEM file", file[0])
		}
		n.config.Secrets = append(n.config.Secrets, encoded)
		n.addFile(pkiDir+file[1], data, "0600")
	}
	content := attributes[attribute]
	if create {
		content = fmt.Appendf(nil, kubeconfigFormat, n.config.Cluster.Server, caFile, pkiDir)
	}
	if len(content) == 0 {
		return fmt.Errorf("CREATE_BOOTSTRAP_KUBECONFIG is false, but the attribute %s is missing", attribute)
	}
	n.addFile(path, content, "0600")
	return nil
}

// flags splits KUBELET_ARGS as systemd does.
func (n *node) flags(args string) error {
	if strings.TrimSpace(argument.ReplaceAllString(args, "")) != "" {
		return errors.New("KUBELET_ARGS: a quote is not closed")
	}
	var flags, dropped []string
	for _, arg := range argument.FindAllString(args, -1) {
		arg = quotedText.ReplaceAllStringFunc(arg, func(s string) string { return s[1 : len(s)-1] })
		if last := len(flags) - 1; last >= 0 && !strings.HasPrefix(arg, "-") && !strings.Contains(flags[last], "=") {
			flags[last] += "=" + arg
		} else {
			flags = append(flags, arg)
		}
	}
	for _, flag := range flags {
		switch name, value, _ := strings.Cut(flag, "="); name {
		case "--hostname-override":
			n.config.Node.Name = strings.ToLower(value)
		case "--config", "--cert-dir", "--experimental-mounter-path",
			"--image-credential-provider-config", "--image-credential-provider-bin-dir":
			dropped = append(dropped, name)
		default:
			n.config.Kubelet.Flags = append(n.config.Kubelet.Flags, flag)
		}
	}
	if len(dropped) > 0 {
		n.warn("The image's own paths replace these flags of KUBELET_ARGS: " + strings.Join(dropped, ", ") +
			". Choose the mounter and credential providers in the recipe.")
	}
	return nil
}

func (n *node) settings(e env, kubeletConfig []byte) (err error) {
	settings := map[string]any{"authentication": map[string]any{"x509": map[string]any{"clientCAFile": caFile}}}
	if ip := e.take("DNS_SERVER_IP"); ip != "" {
		settings["clusterDNS"] = []string{ip}
	}
	if domain := e.take("DNS_DOMAIN"); domain != "" {
		settings["clusterDomain"] = domain
	}
	if endpoint := e.take("CONTAINER_RUNTIME_ENDPOINT"); endpoint != "" {
		settings["containerRuntimeEndpoint"] = endpoint
	}
	if len(kubeletConfig) > 0 {
		doc, problem := yamldoc.Parse(kubeletConfig)
		if problem != nil {
			return errors.New("kubelet-config: " + problem.String())
		}
		if doc.Root().Decode(&settings) != nil {
			return errors.New("kubelet-config: want a KubeletConfiguration in which each key occurs once")
		}
	}
	// The baked file of client CAs is not written for such a node.
	if authentication, ok := settings["authentication"].(map[string]any); ok && authentication["x509"] == nil {
		authentication["x509"] = map[string]any{"clientCAFile": caFile}
	}
	if driver, set := settings["cgroupDriver"]; set && driver != "systemd" {
		delete(settings, "cgroupDriver")
		n.warn("cgroupDriver in kubelet-config is not acted on: the image's containerd uses systemd. Leave it out.")
	}
	if n.config.Kubelet.Config, err = json.Marshal(settings); err != nil {
		return errors.New("kubelet-config: want a KubeletConfiguration whose keys are text")
	}
	return nil
}
