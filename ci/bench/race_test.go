//go:build bench && linux

package bench_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// race is the cluster that the contenders join.
type race struct {
	*harness.Cluster
	// api needs no credentials. Polling it is cheap, where kubectl would take the guest's CPU.
	api string
}

func newRace(t *testing.T, cluster *harness.Cluster) race {
	port := harness.FreePorts(t, 1)[0]
	r := race{cluster, "http://127.0.0.1:" + port + "/api/v1"}
	harness.Serve(t, testenv.Path(t, ".tools/kubernetes-"+harness.Kubernetes+"/bin/kubectl"), "--kubeconfig="+r.Kubeconfig, "proxy", "--port="+port)
	harness.Eventually(t, "kubectl's proxy", func() error { _, err := r.get("/nodes"); return err })
	return r
}

// awaitReady returns the seconds from power-on until the guest's Node is Ready.
func (r race) awaitReady(t *testing.T, g *harness.Guest, powerOn time.Time, node string) float64 {
	return r.await(t, g, powerOn, "/nodes/"+node, func(o object) bool { return slices.Contains(o.Status.Conditions, condition{"Ready", "True"}) })
}

// runPod creates a pod, and returns the seconds from power-on until it is in a phase.
func (r race) runPod(t *testing.T, g *harness.Guest, powerOn time.Time, name, manifest, phase string) float64 {
	reply, err := http.Post(r.api+"/namespaces/default/pods", "application/json", strings.NewReader(manifest))
	check(t, err)
	check(t, reply.Body.Close())
	if reply.StatusCode != http.StatusCreated {
		t.Fatalf("create a pod: %s", reply.Status)
	}
	return r.await(t, g, powerOn, "/namespaces/default/pods/"+name, func(o object) bool { return o.Status.Phase == phase })
}

func (r race) await(t *testing.T, g *harness.Guest, powerOn time.Time, path string, done func(object) bool) float64 {
	for ; ; time.Sleep(200 * time.Millisecond) {
		o, err := r.get(path)
		check(t, err)
		switch {
		case done(o):
			return time.Since(powerOn).Seconds()
		case o.Status.Phase == "Failed", strings.Contains(g.ConsoleTail(30), failureSign), time.Since(powerOn) > bootTimeout:
			t.Fatalf("gave up on %s: %+v", path, o)
		}
	}
}

// object is a Node or a Pod.
type object struct {
	Status struct {
		Phase      string
		Conditions []condition
	}
}

type condition struct{ Type, Status string }

// get returns an empty object for one that does not exist.
func (r race) get(path string) (o object, err error) {
	reply, err := http.Get(r.api + path)
	if err != nil {
		return o, err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(reply.Body).Decode(&o)
	case http.StatusNotFound:
	default:
		err = fmt.Errorf("get %s: %s", path, reply.Status)
	}
	return o, err
}
