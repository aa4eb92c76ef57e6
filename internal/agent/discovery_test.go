package agent

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
)

func byHash(hash, token string) string {
	return header + "cluster: {server: \"$SERVER\", caHash: \"" + hash + "\", token: " + token + "}\n"
}

func TestDiscoveryByHash(t *testing.T) {
	m := newMachine(t)
	m.cluster.publishInfo(m.cluster.caPEM)
	for token, cause := range map[string]string{"zzzzzz." + testSecret: "no signature", "abcdef.zzzzzzzzzzzzzzzz": "another secret"} {
		m.configure(byHash(m.cluster.hash(), token))
		m.wantFailure("discovery", 165, cause)
	}
	m.configure(byHash(m.cluster.hash(), testToken))
	m.provision()
	wantIn(t, m.files.Text(caFile)+"\n", string(m.cluster.caPEM))
}

func TestTokenIsNotSentToAnUnverifiedServer(t *testing.T) {
	for cause, showsOurs := range map[string]bool{"cluster.caHash is not that of the CA": false, "did not sign": true} {
		m, ours := newMachine(t), newCluster(t)
		if showsOurs {
			m.cluster.publishInfo(append(ours.caPEM, m.cluster.caPEM...))
		} else {
			m.cluster.publishInfo(m.cluster.caPEM)
		}
		next := m.cluster.api.Config.Handler
		m.cluster.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				t.Errorf("the token was sent to %s", r.URL)
			}
			next.ServeHTTP(w, r)
		})
		m.configure(byHash(ours.hash(), testToken))
		m.wantFailure("discovery", 164, cause)
	}
}

func TestClusterKubeletSettings(t *testing.T) {
	m := newMachine(t)
	m.cluster.publish("kubelet-config", "kubelet", `{kind: KubeletConfiguration, clusterDNS: [10.200.0.10], maxPods: 50, podPidsLimit: 1000000,
  cgroupDriver: cgroupfs, containerRuntimeEndpoint: "", resolvConf: /elsewhere, authentication: {x509: {clientCAFile: /elsewhere}}}`)
	m.configure(worker + "kubelet: {config: {maxPods: 60}}\n")
	check := func() {
		m.provision()
		got := m.files.Text(kubeletConfigFile)
		wantIn(t, got, "10.200.0.10", `"maxPods": 60`, `"podPidsLimit": 1000000`, podResolvConf, caFile, "containerd.sock", `"systemd"`)
	}
	check()

	// A run that goes on after the token has expired uses kubelet's certificate.
	m.remove("/var/lib/nodebake")
	m.remove(kubeletConfigFile)
	m.configure(strings.Replace(worker, "$TOKEN", "zzzzzz."+testSecret, 1) + "kubelet: {config: {maxPods: 60}}\n")
	check()
}

func TestTokenFromFile(t *testing.T) {
	m := newMachine(t)
	m.configure(strings.Replace(worker, "token: $TOKEN", "tokenFrom: {file: /etc/token}", 1))
	m.wantFailure("discovery", 165, "no such file")
	must(t, m.files.WriteFile("/etc/token", []byte("the token is "+testToken), 0o600))
	m.wantFailure("discovery", 165, "not one token")
	must(t, m.files.WriteFile("/etc/token", []byte(testToken+"\r\n"), 0o600))
	m.provision()
	m.wantNoSecrets(nil)
}

func TestKubeletGetsTheNewToken(t *testing.T) {
	m := newMachine(t)
	m.configure(strings.Replace(worker, "token: $TOKEN", "tokenFrom: {exec: [get-token]}", 1))
	// The first token is still good for discovery, but not by the time kubelet uses it.
	const old = "oldold.0123456789oldold"
	next := m.cluster.api.Config.Handler
	m.cluster.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "configmaps") {
			r.Header.Set("Authorization", "Bearer "+testToken)
		}
		next.ServeHTTP(w, r)
	})
	answers := []string{"", old, old, testToken}
	m.commands["get-token"] = func(c host.Command) error {
		answer := answers[0]
		answers = answers[1:]
		if answer == "" {
			fmt.Fprintln(c.Stderr, "not logged in yet")
			return errors.New("exit status 1")
		}
		fmt.Fprintln(c.Stdout, answer)
		return nil
	}
	opts := m.options()
	opts.Retries = 1
	must(t, m.run(opts))
	wantIn(t, m.output.String(), "not logged in yet", "refuses the bootstrap token with the ID oldold")
	m.wantNoSecrets(nil)
}
