package agent

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/manifests"
)

const testCertificateKey = "c0ffee42c0ffee42c0ffee42c0ffee42c0ffee42c0ffee42c0ffee42c0ffee42"

// member is a machine with a control plane's images. The test's API server stands for the one that it starts.
type member struct {
	*machine
	// up says that the API server runs. Until then it hangs up, as a load balancer with no backend does.
	up atomic.Bool
	// crash, if set, ends the next program whose command line holds it, after its work.
	crash string
}

func newMember(t *testing.T) *member {
	m := &member{machine: newMachine(t)}
	manifest, err := manifests.ParseManifest([]byte(m.files.Text(manifests.ManifestPath)))
	must(t, err)
	manifest.Images = []manifests.CachedImage{{Ref: "r.example/k8s/kube-apiserver:v1.34.3"}}
	m.write(manifests.ManifestPath, string(indentJSON(manifest)))
	m.write("/addons/cni.yaml", "")
	m.cluster.serve(map[string]http.HandlerFunc{
		"/readyz": func(http.ResponseWriter, *http.Request) {},
		"/version": func(w http.ResponseWriter, _ *http.Request) {
			if !m.up.Load() {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, `{"gitVersion": "v1.34.3"}`)
		},
	})
	m.programs["sync"] = m.end
	m.programs["kubectl apply"] = m.end
	m.programs["kubeadm join"] = func(c host.Command) error {
		m.write("/var/lib/etcd/member/wal", "ours")
		return m.end(c)
	}
	m.programs["kubeadm init"] = func(c host.Command) error {
		if m.files.Exists(pkiDir+"/ca.key") && !m.files.Exists(caFile) {
			fmt.Fprintln(c.Stderr, "error execution phase certs/ca: failure loading ca certificate")
			return errors.New("exit status 1")
		}
		m.write(pkiDir+"/ca.key", "key")
		m.write(caFile, string(m.cluster.caPEM))
		m.write(adminKubeconfig, "admin")
		return m.end(c)
	}
	return m
}

func (m *member) end(c host.Command) error {
	if m.crash == "" || !strings.Contains(strings.Join(c.Argv, " "), m.crash) {
		return nil
	}
	m.crash = ""
	return errors.New("killed")
}

// config gives the member the test's API server as its own.
func (m *member) config(role, fields string) string {
	local := "localAPIEndpoint: {advertiseAddress: 127.0.0.1, bindPort: " + m.cluster.api.URL[strings.LastIndex(m.cluster.api.URL, ":")+1:] + "}"
	document := "kind: InitConfiguration, " + local
	if role == manifests.RoleControlPlaneJoin {
		document = "kind: JoinConfiguration, controlPlane: {" + local + "}"
	}
	return fmt.Sprintf("role: %s\nnode: {name: n1}\ncontrolPlane: {kubeadmConfig: '{%s}', %s}\n", role, document, fields)
}

func newFirstMember(t *testing.T) *member {
	m := newMember(t)
	m.configureFirst(m.cluster.api)
	m.kubelet = func() {
		if !m.files.Exists(caFile) {
			t.Error("kubelet was started before kubeadm had run")
		}
		m.write("/var/lib/etcd/member/wal", "ours")
		must(t, m.files.WriteFile(kubeletCert, m.cluster.issue("n1"), 0o600))
		m.cluster.register("n1", m.files.BootID())
		m.up.Store(true)
	}
	return m
}

func (m *member) configureFirst(endpoint *httptest.Server) {
	m.configure(header + "cluster: {token: $TOKEN}\n" + m.config(manifests.RoleControlPlaneInit,
		fmt.Sprintf("endpoint: %q, serviceSubnet: 10.200.0.0/16, addons: [/addons], certificateKey: %s", endpoint.Listener.Addr(), testCertificateKey)))
}

func (m *member) count(prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(m.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) }))
}

func TestFirstMember(t *testing.T) {
	m := newFirstMember(t)
	m.provision()
	wantIn(t, m.files.Text(kubeletConfigFile), "10.200.0.10")
	wantIn(t, m.files.Text(kubeadmConfigFile), "r.example/k8s", testToken)
	wantIn(t, m.files.Text(rootKubeconfig), "admin")
	if all := strings.Join(m.calls, "\n") + m.output.String(); strings.Contains(all, "c0ffee") || m.count("kubectl apply") != 1 {
		t.Errorf("want one kubectl and no key in:\n%s", all)
	}
	m.wantNoSecrets(nil)

	m.boot("boot-2")
	m.provision()
	if m.count("kube") != 0 || m.count("systemctl start kubelet") != 1 {
		t.Errorf("after a reboot the agent did %q", m.calls)
	}
}

func TestFirstMemberGoesOn(t *testing.T) {
	for _, crash := range []string{"upload-config", "sync", "--upload-certs", "kubectl"} {
		t.Run("after "+crash, func(t *testing.T) {
			m := newFirstMember(t)
			if m.crash = crash; m.run(m.options()) == nil {
				t.Fatal("the run was not cut short")
			}
			if crash == "upload-config" {
				m.remove(caFile) // kubeadm writes the key first
			}
			m.provision()
		})
	}
	t.Run("after the add-ons", func(t *testing.T) {
		m := newFirstMember(t)
		_ = runSteps(t.Context(), m.options(), quick, killedAfter(stepsThrough("addons")))
		m.provision()
		if m.count("kubeadm") != 2 || m.count("kubectl") != 1 {
			t.Errorf("the two runs did %q", m.calls)
		}
	})
}

func TestReplacementStartsNoCluster(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*member)
		code  int
		cause string
	}{
		"the endpoint answers": {func(m *member) { m.up.Store(true) }, 173, "second cluster"},
		"with the same CA":     {func(m *member) { m.up.Store(true); m.write(caFile, string(m.cluster.caPEM)) }, 173, "second cluster"},
		"another was quicker": {func(m *member) {
			m.up.Store(true)
			m.write(kubeadmBegun, "")
			m.write(caFile, string(newCluster(t).caPEM))
		}, 173, "second cluster"},
		"etcd has data":    {func(m *member) { m.write("/var/lib/etcd/member/wal", "theirs") }, 173, "etcd data"},
		"a worker's image": {func(m *member) { m.bake() }, 163, "no control plane"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newFirstMember(t)
			c.spoil(m)
			m.wantFailure("discovery", c.code, c.cause)
			if m.count("kubeadm")+m.count("systemctl restart kubelet") > 0 {
				t.Errorf("the agent did %q", m.calls)
			}
		})
	}
}

func TestEmptyLoadBalancerIsNoCluster(t *testing.T) {
	m := newFirstMember(t)
	balancer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	}))
	defer balancer.Close()
	m.configureFirst(balancer)
	must(t, m.files.MkdirAll("/var/lib/etcd/lost+found"))
	m.provision()
}

func TestKubeadmIsQuoted(t *testing.T) {
	m := newFirstMember(t)
	m.programs["kubeadm init"] = func(c host.Command) error {
		fmt.Fprintf(c.Stderr, "W0101 00:00:00.0 1 strict.go:1] unknown field\nerror: bad key %s\nTo see the stack trace of this error\n", testCertificateKey)
		return errors.New("exit status 3")
	}
	m.wantFailure("kubeadm", 160, "configuration: error: bad key [redacted]")
	wantIn(t, m.output.String(), "unknown field")
}

func TestJoiningMember(t *testing.T) {
	newJoiner := func(cluster, fields string) *member {
		m := newMember(t)
		m.up.Store(true)
		m.cluster.publish("kubeadm-config", "ClusterConfiguration", cluster)
		next := m.cluster.api.Config.Handler
		m.cluster.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !m.up.Load() {
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
		m.configure(worker + m.config(manifests.RoleControlPlaneJoin, fields))
		return m
	}
	const stable, key = "controlPlaneEndpoint: api:6443", "certificateKey: " + testCertificateKey
	newJoiner("", key).wantFailure("discovery", 30, "kubeadm-config")
	newJoiner("clusterName: x", key).wantFailure("discovery", 30, "no controlPlaneEndpoint")
	newJoiner(stable, "").wantFailure("kubeadm", 160, "lacks /etc/kubernetes/pki/ca.key")

	m := newJoiner(stable, key)
	m.write("/var/lib/etcd/member/wal", "theirs")
	m.wantFailure("discovery", 173, "etcd data")
	m.remove("/var/lib/etcd")
	m.crash = "kubeadm join"
	m.wantFailure("kubeadm", 30, "killed")

	// After a power cut, etcd has no quorum until this member's kubelet is back.
	m.boot("boot-2")
	m.up.Store(false)
	m.kubelet = func() { m.up.Store(true); m.joinAsKubeletDoes() }
	m.provision()
	wantIn(t, m.output.String(), "not the cached ones")
}
