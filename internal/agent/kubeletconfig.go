package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

const (
	kubeletDir        = "/var/lib/kubelet"
	kubeletConfigFile = kubeletDir + "/config.yaml"
)

// standalonePatch takes out what needs a cluster. With no way to authenticate
// anyone, kubelet's API is off, and on loopback should a config turn it on.
const standalonePatch = `{
	"enableServer": false,
	"address": "127.0.0.1",
	"authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}, "x509": null},
	"authorization": {"mode": "AlwaysAllow"},
	"rotateCertificates": false,
	"clusterDNS": null
}`

// object is a JSON object. Which fields a KubeletConfiguration has is for the baked kubelet to say.
type object = map[string]any

// writeKubeletConfig merges over the baked settings the cluster's, the image's drop-ins, the role's and the node's.
func (a *agent) writeKubeletConfig(context.Context) error {
	config := object{}
	baked, err := a.Host.ReadFile(paths.KubeletDefaults)
	if err == nil {
		err = yaml.Unmarshal(baked, &config)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", paths.KubeletDefaults, err)
	}
	yamldoc.MergePatch(config, withoutMachineSettings(a.cluster.kubelet))
	if err := a.mergeKubeletDropIns(config); err != nil {
		return err
	}
	var patches [][]byte
	if a.standalone() {
		patches = append(patches, []byte(standalonePatch))
	}
	if len(a.config.Kubelet.Config) > 0 {
		patches = append(patches, a.config.Kubelet.Config)
	}
	for _, data := range patches {
		var patch object
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&patch); err != nil {
			return fmt.Errorf("merge kubelet's configuration: %w", err)
		}
		yamldoc.MergePatch(config, patch)
	}
	kubeletconfig.CompleteEviction(config)
	for _, taint := range a.taints() {
		taints, _ := config["registerWithTaints"].([]any)
		config["registerWithTaints"] = append(taints, taint)
	}

	// JSON is YAML, and leaves no doubt about what is a string.
	data := indentJSON(config)
	if a.healthURL, err = healthURL(data); err != nil {
		return fault.New(fault.BadConfig, "kubelet.config: %w", err)
	}
	if a.standalone() && a.healthURL == "" {
		return fault.New(fault.BadConfig, "kubelet.config: healthzPort is 0, so there is no telling whether a standalone kubelet works").
			WithHint("leave healthzPort out")
	}
	// kubelet watches this folder only if it is there at the start.
	if err := a.Host.MkdirAll(paths.StaticPodDir); err != nil {
		return err
	}
	// staticPodURLHeader, for one, may hold a secret.
	return a.Host.WriteFile(kubeletConfigFile, data, 0o600)
}

// kubeletDropIns lists the files that kubelet would read from the folder, in its order.
func (a *agent) kubeletDropIns() (files []string) {
	for _, name := range a.Host.Names(paths.KubeletDropIns) {
		if strings.HasSuffix(name, ".conf") {
			files = append(files, paths.KubeletDropIns+"/"+name)
		}
	}
	return files
}

// mergeKubeletDropIns does the work of kubelet's --config-dir, so that the node config can still
// override them, and so that config.yaml, which is all that scanners read, tells the truth.
func (a *agent) mergeKubeletDropIns(config object) error {
	for _, file := range a.kubeletDropIns() {
		var patches []object
		data, err := a.Host.ReadFile(file)
		if err == nil {
			patches, err = yamldoc.Objects(data)
		}
		if err != nil {
			return fault.New(fault.BadConfig, "read %s: %w", file, err).WithHint("mend it in the recipe's files")
		}
		for _, patch := range patches {
			yamldoc.MergePatch(config, patch)
		}
	}
	return nil
}

// withoutMachineSettings drops from a cluster's settings those that describe the
// machine on which kubeadm first ran: here the image knows better.
func withoutMachineSettings(cluster object) object {
	kept := object{}
	yamldoc.MergePatch(kept, cluster)
	for _, key := range []string{
		"apiVersion", "cgroupDriver", "containerRuntimeEndpoint", "imageServiceEndpoint", "providerID", "resolvConf", "staticPodPath",
	} {
		delete(kept, key)
	}
	if authentication, ok := kept["authentication"].(object); ok {
		delete(authentication, "x509")
	}
	return kept
}

func healthURL(kubeletConfig []byte) (string, error) {
	health := struct {
		Address string `json:"healthzBindAddress"`
		Port    int    `json:"healthzPort"`
	}{"127.0.0.1", 10248} // kubelet's defaults
	if err := json.Unmarshal(kubeletConfig, &health); err != nil || health.Port == 0 {
		return "", err
	}
	return "http://" + net.JoinHostPort(health.Address, strconv.Itoa(health.Port)) + "/healthz", nil
}

// taints are those that the Node registers with. A joining member has the control
// plane's from the start: should its join stall, no pod may land where the cluster's keys will be.
func (a *agent) taints() []manifests.Taint {
	taints := a.config.Node.ParsedTaints()
	member := manifests.Taint{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}
	listed := slices.ContainsFunc(taints, func(t manifests.Taint) bool { return t.Key == member.Key })
	if a.config.Role == manifests.RoleControlPlaneJoin && !a.cluster.kubeadm.SetsTaints && !listed {
		taints = append(taints, member)
	}
	return taints
}
