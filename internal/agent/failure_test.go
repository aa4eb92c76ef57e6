package agent

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
	"github.com/nodebake/nodebake/manifests"
)

func TestFailures(t *testing.T) {
	const named = worker + "node: {name: n1}\n"
	stalled := func(m *machine) { m.kubelet = func() {} }
	for name, c := range map[string]struct {
		breakIt     func(*machine)
		step, cause string
		code        int
		retried     bool
	}{
		"no manifest":      {func(m *machine) { m.remove(manifests.ManifestPath) }, "manifest", "not a baked image", 186, false},
		"corrupt manifest": {func(m *machine) { m.write(manifests.ManifestPath, "{") }, "manifest", "not a nodebake manifest", 186, false},
		"unknown key":      {func(m *machine) { m.configure(worker + "$TOKEN: 1\n") }, "config", "not valid", 160, false},
		"broken YAML":      {func(m *machine) { m.configure("cluster: {token: \"$TOKEN") }, "config", "not valid", 160, false},
		"corrupt cidata":   {func(m *machine) { m.remove(fwCfg); m.write("/dev/disk/by-label/cidata", "") }, "seed-network", "cidata", 161, false},
		"unbaked version":  {func(m *machine) { m.configure(worker + "kubernetes: {version: \"1.35\"}\n") }, "kubernetes", "1.35 is not in this image, which has: 1.34.3", 163, false},
		"no address":       {func(m *machine) { m.nics = func() []host.Interface { return nil } }, "network", "no network interface", 50, true},
		"foreign node.ip":  {func(m *machine) { m.configure(worker + "node: {ip: [10.9.9.9]}\n") }, "network", "10.9.9.9", 50, true},
		"corrupt mounter": {func(m *machine) {
			m.bake(manifests.Component{Name: "mounter"})
			m.remove(paths.MounterRoot + "/proc")
		}, "mounter", "rootfs/proc", 167, false},
		"server down": {func(m *machine) { stalled(m); m.cluster.api.Close() }, "discovery", "cannot be reached", 51, true},
		"wrong token": {func(m *machine) { m.configure(strings.Replace(named, "$TOKEN", "zzzzzz."+testSecret, 1)) }, "discovery", "refuses the bootstrap token with the ID zzzzzz", 165, true},
		"wrong CA": {func(m *machine) {
			stalled(m)
			m.configure(strings.Replace(named, "$CA", newCluster(t).expand("$CA"), 1))
		}, "discovery", "cluster.ca did not sign", 164, false},
		"request not approved": {stalled, "join", "no certificate yet", 166, true},
		"not registered":       {func(m *machine) { stalled(m); m.write(kubeletCert, string(m.cluster.issue("n1"))) }, "join", "has not registered the Node n1", 166, true},
		"another's Node": {func(m *machine) {
			m.kubelet = func() { m.joinAsKubeletDoes(); m.cluster.register("n1", "elsewhere") }
		}, "join", "another machine", 166, true},
		"another's certificate": {func(m *machine) { m.write(kubeletCert, string(m.cluster.issue("n2"))) }, "join", "403", 166, true},
		"standalone unhealthy": {func(m *machine) {
			stalled(m)
			m.configure(header + "role: standalone\nkubelet: {config: {healthzPort: $HEALTH}}\n")
		}, "join", "not healthy", 34, true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.configure(named)
			c.breakIt(m)
			opts := m.options()
			opts.Retries = 2
			err := m.run(opts)

			var failure *status.Failure
			if !errors.As(err, &failure) || failure.Step != c.step || failure.ExitCode != c.code || failure.Hint == "" {
				t.Fatalf("got %v, want step %s to fail with code %d and a hint", err, c.step, c.code)
			}
			wantIn(t, failure.Cause, c.cause)
			s := m.status()
			last := s.Steps[len(s.Steps)-1]
			if s.State != status.Failed || *s.Failure != *failure || last.State != status.Failed || m.files.Exists(paths.ProvisionComplete) {
				t.Errorf("status is %+v", s)
			}
			if c.retried {
				wantIn(t, m.output.String(), failure.Hint, "keeps trying")
			}
			if (last.Retries == 2) != c.retried {
				t.Errorf("the step was retried %d times", last.Retries)
			}
			m.wantNoSecrets(err)
		})
	}
}

func TestKubeletThatExitsIsQuoted(t *testing.T) {
	m := newWorker(t)
	m.kubelet = func() {
		m.restarts = 4
		m.journal = `E0101 00:00:00.0 1 run.go:72] "command failed" err="unknown flag: --x` + testSecret + "\"\nI0101 00:00:02.0 2 server.go:1] starting\n"
	}
	err := m.run(m.options())
	if err == nil {
		t.Fatal("provisioning succeeded")
	}
	wantIn(t, err.Error(), "exit code 34", "unknown flag: --x[redacted]")
	m.wantNoSecrets(err)
}

// console is a Console that acts when the agent reports an error.
type console func(text string)

func (c console) Write(p []byte) (int, error) {
	c(string(p))
	return len(p), nil
}

func TestRetryableErrorIsRetriedUntilItEnds(t *testing.T) {
	m := newWorker(t)
	m.kubelet = func() {}
	opts := m.options()
	opts.Retries = -1
	opts.Console = console(func(text string) {
		wantIn(t, text, "step join keeps trying (code 166)", "hint: ")
		m.joinAsKubeletDoes()
	})
	must(t, m.run(opts))
	s := m.status()
	if join := stepNamed(t, s, "join"); join.Retries != 1 || join.Seconds == 0 || s.Failure != nil || !m.files.Exists(paths.ProvisionComplete) {
		t.Errorf("status is %+v", s)
	}
}

func TestInterruptKeepsTheCause(t *testing.T) {
	m := newWorker(t)
	m.kubelet = func() {}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	opts := m.options()
	opts.Retries, opts.Console = -1, console(func(string) { cancel() })
	if err := runSteps(ctx, opts, quick, steps); err == nil || m.status().State != status.Failed {
		t.Fatalf("got %v and status %+v", err, m.status())
	}
	wantIn(t, m.status().Failure.Cause, "interrupted while retrying", "no certificate yet")
}
