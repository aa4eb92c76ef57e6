package network

import (
	"net/http"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/manifests"
)

func TestOnlyAControlPlaneReachesItsClusterDirectly(t *testing.T) {
	for role, direct := range map[string]bool{manifests.RoleWorker: false, manifests.RoleControlPlaneJoin: true} {
		config := &manifests.NodeConfig{
			Role: role, Cluster: manifests.Cluster{Server: "https://api.test:6443"}, Proxy: manifests.Proxy{HTTPS: "http://proxy.test"},
		}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Cluster.Server, nil)
		hosttest.Must(t, err)
		if got, err := ProxySettings(config, nil, nil, nil).ForRequest(req); err != nil || (got == nil) != direct {
			t.Errorf("a %s goes through %v (%v)", role, got, err)
		}
	}
}
