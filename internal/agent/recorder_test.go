package agent

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/internal/spec/status"
)

// runOneStep runs attempt as the second step of a run, with the real timing.
func runOneStep(t *testing.T, m *hosttest.Machine, retries int, attempt func() error) (console string, err error) {
	var printed strings.Builder
	err = runSteps(t.Context(), Options{Host: m.Host, Log: hosttest.Log(t).Logger, Console: &printed, Retries: retries}, defaultTiming, []step{
		{"first", provision, always, func(*run, context.Context) error { return nil }},
		{"second", provision, always, func(*run, context.Context) error { return attempt() }},
	})
	return printed.String(), err
}

func TestRetriesBackOffAndSpareTheConsole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times []time.Time
		console, err := runOneStep(t, hosttest.New(t), 12, func() error {
			times = append(times, time.Now())
			if len(times) == 1 {
				return fault.Retryable(fault.NoNetwork, "no address")
			}
			return fault.Retryable(fault.ServerUnreachable, "no server")
		})
		failure, _ := errors.AsType[*status.Failure](err)
		if failure == nil || failure.Cause != "no server" || len(times) != 13 {
			t.Fatalf("got %v after %d attempts", err, len(times))
		}
		for i, want := range map[int]time.Duration{0: 500 * time.Millisecond, 1: time.Second, 11: 20 * time.Second} {
			if got := times[i+1].Sub(times[i]); got > want || got < want*3/4 {
				t.Errorf("delay %d is %v, want about %v", i, got, want)
			}
		}
		// Each new exit code, and the tenth retry.
		if n := strings.Count(console, "keeps trying"); n != 3 {
			t.Errorf("the console has %d reports:\n%s", n, console)
		}
	})
}

func TestStatusShowsASlowStepWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := hosttest.New(t)
		_, err := runOneStep(t, m, 0, func() error {
			time.Sleep(time.Second)
			s, err := ReadStatus(m.Host)
			if err == nil && (len(s.Steps) != 2 || s.Steps[1].State != status.Running) {
				t.Errorf("the steps are %+v", s.Steps)
			}
			return err
		})
		must(t, err)
	})
}
