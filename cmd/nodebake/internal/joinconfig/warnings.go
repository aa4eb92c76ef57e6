package joinconfig

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/nodebake/nodebake/manifests"
)

// userDataLimits are the clouds' limits on the size of user data.
var userDataLimits = []struct {
	cloud string
	bytes int
}{{"AWS", 16 << 10}, {"Azure", 64 << 10}, {"GCE", 256 << 10}}

// checkConfig warns about settings that keep the config from serving a group of machines.
func (e *enrollment) checkConfig(config *manifests.NodeConfig) {
	if u, err := url.Parse(config.Cluster.Server); err == nil {
		if ip, _ := netip.ParseAddr(u.Hostname()); ip.IsLoopback() || u.Hostname() == "localhost" {
			e.warn("no other machine can reach %s; set cluster.server in the file given to --from", config.Cluster.Server)
		}
	}
	node := config.Node
	fixedIP := len(node.IP) > 0 && node.IP[0] != "0.0.0.0" && node.IP[0] != "::"
	if node.Name != "" || node.Hostname != "" || fixedIP {
		e.warn("with node.name, node.hostname or node.ip, this config is for one machine, not for a group")
	}
	for _, limit := range userDataLimits {
		if len(e.Config) > limit.bytes {
			e.warn("the config has %d bytes, and %s takes at most %d as user data; compress it with gzip, or move files into the image",
				len(e.Config), limit.cloud, limit.bytes)
		}
	}
}

// checkCluster warns about what a cluster that kubeadm did not create may lack. A user without the permission to look gets no warning.
func (e *enrollment) checkCluster(ctx context.Context, config *manifests.NodeConfig) {
	review := json.RawMessage(`{"spec": {"groups": ["system:bootstrappers", "` + tokenGroup + `"],
		"resourceAttributes": {"verb": "create", "group": "certificates.k8s.io", "resource": "certificatesigningrequests"}}}`)
	var answer struct {
		Status struct {
			Allowed bool `json:"allowed"`
		} `json:"status"`
	}
	err := e.api.do(ctx, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review, &answer)
	if err == nil && !answer.Status.Allowed {
		e.warn("a bootstrap token may not ask this cluster for a certificate; bind the group system:bootstrappers to the roles " +
			"system:node-bootstrapper and system:certificates.k8s.io:certificatesigningrequests:nodeclient")
	}
	err = e.api.do(ctx, http.MethodGet, configMaps+"/kubelet-config", nil, nil)
	if hasStatus(err, http.StatusNotFound) && !bytes.Contains(config.Kubelet.Config, []byte(`"clusterDNS"`)) {
		e.warn("the cluster has no kube-system/kubelet-config, so pods get 10.96.0.10 for DNS; if that is wrong, set kubelet.config.clusterDNS")
	}
}
