package boottest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/manifests"
)

// scripted is a machine that answers according to its uptime, on synctest's clock.
type scripted struct {
	start  time.Time
	answer func(script string, uptime time.Duration) vm.Result
}

func (s scripted) Run(ctx context.Context, script string) (vm.Result, error) {
	return s.answer(script, time.Since(s.start)), context.Cause(ctx)
}

func (scripted) ConsoleTail(int) string { return "" }

var errTimeout = errors.New("timed out")

// runCheck returns a check's error, and how long it took.
func runCheck(t *testing.T, name string, answer func(script string, uptime time.Duration) vm.Result) (took time.Duration, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), defaultTimeout, errTimeout)
		defer cancel()
		start := time.Now()
		m := &manifests.Manifest{Images: []manifests.CachedImage{{Ref: "a:1", Digest: "sha256:aa"}}}
		g := &guest{machine: scripted{start, answer}, manifest: m}
		err = fmt.Errorf("there is no check %q", name)
		for _, s := range g.checks() {
			if s.name == name {
				_, err = s.run(ctx)
			}
		}
		took = time.Since(start)
	})
	return took, err
}

func podAnswer(state string) vm.Result {
	return vm.Result{Output: "HTTP/1.0 200 OK\r\n\r\n" + `{"items": [{"metadata": {"name": "` + staticPodName + `"},
		"status": {"phase": "Pending", "podIP": "10.244.0.2", "containerStatuses": [{"state": ` + state + `}]}}]}`}
}

// Each guest has a failure that is tried again, until it recovers.
func TestRetriedFailuresLastUntilTheTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(script string, recovered bool) vm.Result
		want   string
	}{
		"agent succeeded": {func(script string, recovered bool) vm.Result {
			switch {
			case strings.Contains(script, "echo missing"):
				return vm.Result{}
			case recovered:
				return vm.Result{Output: "inactive\n" + `{"state": "succeeded"}`}
			}
			return vm.Result{Output: "active\n" + `{"state": "running", "steps": [{"state": "running", "retries": 9}],
				"failure": {"cause": "kubelet is not healthy"}}`}
		}, "kubelet is not healthy"},
		"images cached": {func(_ string, recovered bool) vm.Result {
			if recovered {
				return vm.Result{Output: "a:1 index sha256:aa"}
			}
			return vm.Result{Output: "ctr: failed to dial: context deadline exceeded", ExitCode: 1}
		}, "failed to dial"},
		"pod runs": {func(script string, recovered bool) vm.Result {
			switch {
			case strings.Contains(script, "journalctl"):
				return vm.Result{Output: `"Error syncing pod" err="the plugin was slow"`}
			case recovered:
				return podAnswer(`{"running": {}}`)
			}
			return podAnswer(`{"waiting": {"reason": "ContainerCreating"}}`)
		}, "the plugin was slow"},
		"no failed units": {func(_ string, recovered bool) vm.Result {
			if recovered {
				return vm.Result{Output: "running"}
			}
			return vm.Result{Output: "starting\nFailed to list units: Connection timed out", ExitCode: 1}
		}, "Failed to list units"},
		"no drift": {func(script string, recovered bool) vm.Result {
			switch {
			case recovered:
				return vm.Result{}
			case strings.Contains(script, "nodebake-agent check"):
				return vm.Result{Output: "Drift in 3 entries", ExitCode: 179}
			}
			return vm.Result{Output: "active"}
		}, "cleanup has not finished"},
	} {
		t.Run(name, func(t *testing.T) {
			recovers := func(script string, uptime time.Duration) vm.Result { return c.answer(script, uptime > 9*time.Minute) }
			if _, err := runCheck(t, name, recovers); err != nil {
				t.Errorf("a guest that recovers after 9 minutes: %v", err)
			}
			_, err := runCheck(t, name, func(script string, _ time.Duration) vm.Result { return c.answer(script, false) })
			if !errors.Is(err, errTimeout) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("a guest that never recovers: got %v, want the timeout and %q", err, c.want)
			}
		})
	}
}

func TestFinalFailuresEndTheCheckAtOnce(t *testing.T) {
	for name, answer := range map[string]vm.Result{
		"agent succeeded": {Output: "failed\n" + `{"state": "failed", "failure": {"cause": "bad config"}}`},
		"images cached":   {Output: "REF TYPE DIGEST"},
		"pod runs":        podAnswer(`{"waiting": {"reason": "ErrImageNeverPull"}}`),
		"no failed units": {Output: "degraded\na.service"},
		"no drift":        {Output: "failed"},
	} {
		if took, err := runCheck(t, name, func(string, time.Duration) vm.Result { return answer }); err == nil || took > 0 {
			t.Errorf("%s: got %v after %v", name, err, took)
		}
	}
}

func TestMaskedKubeletEndsTheCheckAtOnce(t *testing.T) {
	took, err := runCheck(t, "agent succeeded", func(script string, _ time.Duration) vm.Result {
		if strings.Contains(script, "LoadState") {
			return vm.Result{Output: "loaded\n\nmasked"}
		}
		return vm.Result{Output: "active\n" + `{"state": "running", "failure": {"cause": "kubelet did not start"}}`}
	})
	if took > 0 || !strings.Contains(fmt.Sprint(err), "kubelet.service cannot start: it is masked") {
		t.Errorf("got %v after %v", err, took)
	}
}
