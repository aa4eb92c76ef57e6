package watchdog

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

type systemd struct {
	host.System
	state             func(query int) string
	queries, restarts int
}

func (s *systemd) Run(_ context.Context, argv ...string) (string, error) {
	if argv[1] == "try-restart" {
		s.restarts++
		return "", nil
	}
	s.queries++
	return s.state(s.queries), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWatchdog(t *testing.T) {
	const absent, silent, refusing = "absent", "silent", "refusing"
	active := func(int) string { return "ActiveState=active\nInvocationID=1\n" }
	activating := func(int) string { return "ActiveState=activating\nInvocationID=1\n" }
	restarting := func(n int) string { return fmt.Sprintf("ActiveState=active\nInvocationID=%d\n", n/(maxFailures-1)) }
	for name, c := range map[string]struct {
		// Each daemon is one of the constants, or else answers with this text.
		containerd, kubelet string
		state               func(int) string
		// want is the restarts of containerd and kubelet, and whether systemd is asked anything.
		want string
	}{
		"healthy":                {"ok", "ok", active, "0 0 false"},
		"unconfigured":           {absent, absent, active, "0 0 false"},
		"not listening yet":      {refusing, refusing, active, "0 0 false"},
		"containerd hangs":       {silent, "[-]syncloop failed", active, "2 0 true"},
		"kubelet hangs":          {"ok", silent, active, "0 2 true"},
		"kubelet's loop hangs":   {"ok", "[-]syncloop failed", active, "0 2 true"},
		"starting":               {silent, silent, activating, "0 0 true"},
		"restarted now and then": {silent, silent, restarting, "0 0 true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir is too long for a socket's path
			must(t, err)
			defer os.RemoveAll(root)
			s := &systemd{state: c.state}
			h := &host.Host{Root: root, System: s}
			serve := func(how, network, address string) net.Addr {
				listener, err := net.Listen(network, address)
				must(t, err)
				t.Cleanup(func() { _ = listener.Close() })
				handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, how) })
				server := &http.Server{Protocols: new(http.Protocols), Handler: handler}
				server.Protocols.SetHTTP1(network == "tcp")
				server.Protocols.SetUnencryptedHTTP2(network == "unix")
				if how == refusing {
					must(t, listener.Close())
				} else if how != silent {
					go func() { _ = server.Serve(listener) }()
				}
				return listener.Addr()
			}
			if c.containerd != absent {
				must(t, h.MkdirAll(filepath.Dir(paths.ContainerdSocket)))
				serve(c.containerd, "unix", root+paths.ContainerdSocket)
			}
			if c.kubelet != absent {
				port := serve(c.kubelet, "tcp", "127.0.0.1:0").(*net.TCPAddr).Port
				must(t, h.WriteFile("/var/lib/kubelet/config.yaml", fmt.Appendf(nil, `{"healthzPort": %d}`, port), 0o600))
			}

			var got []any
			for i, d := range []*daemon{{probe: probeContainerd}, {probe: probeKubelet}} {
				// Only a probe that must run into its limit has a short one.
				timeout := time.Minute
				if c.containerd == silent && i == 0 || c.kubelet == silent && i == 1 {
					timeout = 10 * time.Millisecond
				} else if c.containerd == silent {
					timeout = 100 * time.Millisecond
				}
				s.restarts = 0
				for range 3*maxFailures - 1 {
					d.check(t.Context(), h, slog.New(slog.DiscardHandler), timeout)
				}
				got = append(got, s.restarts)
			}
			if got := fmt.Sprint(append(got, s.queries > 0)...); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
