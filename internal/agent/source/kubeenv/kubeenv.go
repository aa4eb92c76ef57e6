// Package kubeenv reads the metadata attributes with which Kubernetes' own
// scripts for GCE describe a node: kube-env and those that go with it.
package kubeenv

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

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

// Node is a worker as kube-env describes it.
type Node struct {
	// Config has the cluster but no token, kubelet's settings, and the credentials as files.
	Config *manifests.NodeConfig
	// KubeconfigFlags are kubelet's flags for those credentials.
	KubeconfigFlags []string
	// Bootstraps says that kubelet trades the credentials for a certificate of its own.
	Bootstraps bool
	Secrets    []string
	// Warnings name what is not acted on.
	Warnings []string
}

// env holds the variables that have not been used yet.
type env map[string]string

func (e env) take(name string) string {
	defer delete(e, name)
	return e[name]
}

// Parse reads the attributes, by name. Its errors quote no value.
func Parse(attributes map[string][]byte) (*Node, error) {
	e := env{}
	for _, name := range []string{"kube-env", "kube-master-certs"} {
		if err := e.read(attributes[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if e.take("KUBERNETES_MASTER") == "true" {
		return nil, errors.New("KUBERNETES_MASTER is true, but only a worker can be made from kube-env; give a control plane a node config with the role control-plane-init")
	}
	n := &Node{Config: &manifests.NodeConfig{Role: manifests.RoleWorker}}
	if err := errors.Join(n.cluster(e), n.credentials(e, attributes), n.flags(e.take("KUBELET_ARGS")), n.settings(e, attributes["kubelet-config"])); err != nil {
		return nil, err
	}
	if m := regexp.MustCompile(`/v(\d+\.\d+\.\d+)/`).FindStringSubmatch(e["SERVER_BINARY_TAR_URL"]); m != nil {
		n.Config.Kubernetes.Version = m[1]
		delete(e, "SERVER_BINARY_TAR_URL")
	}
	if daemonSet, off := e.take("KUBE_PROXY_DAEMONSET"), e.take("KUBE_PROXY_DISABLE"); daemonSet != "true" && off != "true" {
		n.Warnings = append(n.Warnings, "kube-env asks for kube-proxy as a static pod, which the agent does not start. Run it as a DaemonSet and set KUBE_PROXY_DAEMONSET.")
	}
	var unused []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if e[name] != "" && e[name] != "false" {
			unused = append(unused, yamldoc.Key("", name))
		}
	}
	if len(unused) > 0 {
		n.Warnings = append(n.Warnings, "These keys of kube-env and kube-master-certs are not acted on: "+strings.Join(unused, ", ")+
			". Programs come from the image; for local disks and features, use a node config.")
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

func (n *Node) addFile(path string, content []byte, mode string) {
	n.Config.Files = append(n.Config.Files, manifests.NodeFile{Path: path, Content: string(content), Mode: mode})
}

func (n *Node) cluster(e env) error {
	name := e.take("KUBERNETES_MASTER_NAME")
	if ip, err := netip.ParseAddr(name); err == nil && ip.Is6() {
		name = "[" + name + "]"
	}
	if u, err := url.Parse("https://" + name); err != nil || name == "" || u.Host != name {
		return errors.New("KUBERNETES_MASTER_NAME: want the API server's name or address")
	}
	n.Config.Cluster = manifests.Cluster{Server: "https://" + name, CA: cmp.Or(e.take("CA_CERT_BUNDLE"), e.take("CA_CERT"))}
	ca, err := n.Config.Cluster.CAPEM()
	if err != nil {
		return fmt.Errorf("CA_CERT_BUNDLE or CA_CERT: %w", err)
	}
	n.addFile(caFile, ca, "0644")
	return nil
}

const kubeconfigFormat = `apiVersion: v1
kind: Config
clusters:
  - name: cluster
    cluster:
      server: %q
      certificate-authority: %s
users:
  - name: kubelet
    user:
      client-certificate: %[3]s/kubelet.crt
      client-key: %[3]s/kubelet.key
contexts:
  - name: kubelet
    context:
      cluster: cluster
      user: kubelet
current-context: kubelet
`

func (n *Node) credentials(e env, attributes map[string][]byte) error {
	create, fetch := e.take("CREATE_BOOTSTRAP_KUBECONFIG") != "false", e.take("FETCH_BOOTSTRAP_KUBECONFIG") == "true"
	n.Bootstraps, n.KubeconfigFlags = create || fetch, []string{"--kubeconfig=" + kubeconfig}
	attribute, path := "kubeconfig", kubeconfig
	if n.Bootstraps {
		attribute, path = "bootstrap-kubeconfig", bootstrapKubeconfig
		n.KubeconfigFlags = append(n.KubeconfigFlags, "--bootstrap-kubeconfig="+path)
	}
	for _, file := range [][2]string{{"KUBELET_CERT", "/kubelet.crt"}, {"KUBELET_KEY", "/kubelet.key"}} {
		encoded := e.take(file[0])
		if encoded == "" && !create {
			continue
		}
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || !strings.Contains(string(data), "-----BEGIN") {
			return fmt.Errorf("%s: want the base64 of a PEM file", file[0])
		}
		n.Secrets = append(n.Secrets, encoded)
		n.addFile(pkiDir+file[1], data, "0600")
	}
	content := attributes[attribute]
	if create {
		content = fmt.Appendf(nil, kubeconfigFormat, n.Config.Cluster.Server, caFile, pkiDir)
	}
	if len(content) == 0 {
		return fmt.Errorf("CREATE_BOOTSTRAP_KUBECONFIG is false, but the attribute %s is missing", attribute)
	}
	n.addFile(path, content, "0600")
	return nil
}

// flags splits KUBELET_ARGS as systemd does.
func (n *Node) flags(args string) error {
	const quoted = `"[^"]*"|'[^']*'`
	word, quotes := regexp.MustCompile(`(?:`+quoted+`|[^\s"'])+`), regexp.MustCompile(quoted)
	if strings.TrimSpace(word.ReplaceAllString(args, "")) != "" {
		return errors.New("KUBELET_ARGS: a quote is not closed")
	}
	var flags, dropped []string
	for _, arg := range word.FindAllString(args, -1) {
		arg = quotes.ReplaceAllStringFunc(arg, func(s string) string { return s[1 : len(s)-1] })
		if last := len(flags) - 1; last >= 0 && !strings.HasPrefix(arg, "-") && !strings.Contains(flags[last], "=") {
			flags[last] += "=" + arg
		} else {
			flags = append(flags, arg)
		}
	}
	for _, flag := range flags {
		switch name, value, _ := strings.Cut(flag, "="); name {
		case "--hostname-override":
			n.Config.Node.Name = strings.ToLower(value)
		case "--config", "--cert-dir", "--experimental-mounter-path", "--image-credential-provider-config", "--image-credential-provider-bin-dir":
			dropped = append(dropped, name)
		default:
			n.Config.Kubelet.Flags = append(n.Config.Kubelet.Flags, flag)
		}
	}
	if len(dropped) > 0 {
		n.Warnings = append(n.Warnings, "The image's own paths replace these flags of KUBELET_ARGS: "+strings.Join(dropped, ", ")+". Choose the mounter and credential providers in the recipe.")
	}
	return nil
}

func (n *Node) settings(e env, kubeletConfig []byte) (err error) {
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
		n.Warnings = append(n.Warnings, "cgroupDriver in kubelet-config is not acted on: the image's containerd uses systemd. Leave it out.")
	}
	if n.Config.Kubelet.Config, err = json.Marshal(settings); err != nil {
		return errors.New("kubelet-config: want a KubeletConfiguration whose keys are text")
	}
	return nil
}
