package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/manifests"
)

func TestRoutesLeaveTheEndpointAloneWhileItIsNeeded(t *testing.T) {
	for role, want := range map[string]string{
		manifests.RoleControlPlaneInit: "[discovery routes join]",
		manifests.RoleControlPlaneJoin: "[discovery join routes]",
	} {
		m := newMachine(t)
		var order []string
		m.commands["systemctl start"] = func(host.Command) error { order = append(order, "routes"); return nil }
		r := newRun(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{})), quick)
		r.config.Role = role
		for _, s := range steps {
			switch s.name {
			case "discovery", "join":
				order = append(order, s.name)
			case "manifest", "platform", "routes", "member-routes":
				must(t, s.run(r, t.Context()))
			}
		}
		if fmt.Sprint(order) != want {
			t.Errorf("the order for %s is %v, want %s", role, order, want)
		}
	}
}

func TestRoutesAfterClusterAPIJoin(t *testing.T) {
	config := strings.Replace(clusterAPIJoin, "    kind: JoinConfiguration\n", "    kind: JoinConfiguration\n    controlPlane: {localAPIEndpoint: {}}\n", 1)
	m := newKubeadmMachine(t, "")
	must(t, m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: config}))))
	if routes, join := slices.Index(m.calls, "systemctl start --no-block "+routesUnit), slices.Index(m.calls, "/bin/sh "+runDir+"/runcmd"); routes < join {
		t.Errorf("routes at %d, kubeadm at %d", routes, join)
	}
}

func TestRoutesWaitForAJoinInAScript(t *testing.T) {
	m := scriptedMachine(t, "", func(m *kubeadmMachine) error {
		if m.files.Exists(routesEnv) {
			t.Error("the load balancer's address leads to this machine, which has no API server yet")
		}
		return joins(m)
	})
	must(t, m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: joinInScript}))))
	wantIn(t, strings.Join(m.calls, "\n"), routesUnit)
}

func TestRoutesDoNotWaitForAnInitInAScript(t *testing.T) {
	m := scriptedMachine(t, "", func(m *kubeadmMachine) error {
		m.write("/etc/kubernetes/super-admin.conf", "")
		// kubeadm waits for its own API server, through the load balancer.
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for !m.files.Exists(routesEnv) {
			if err := retry.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
		return nil
	})
	must(t, m.run(m.moveTo(fakemetadata.GCE(fakemetadata.Instance{UserData: joinInScript}))))
}
