package agent

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// consoleEvery is how often the console, which is slow and shared, hears of an error that keeps recurring.
const consoleEvery = 10

// recorder keeps status.json up to date during a run.
type recorder struct {
	host    *host.Host
	log     *runlog.Logger
	console io.Writer
	// saveDelay is how long a step may run before the file must show it.
	// Faster steps share a later save, and no step waits for the disk.
	saveDelay time.Duration
	started   time.Time

	// mu guards status, and writing keeps the saves in order.
	mu, writing sync.Mutex
	status      status.Status
	background  sync.WaitGroup
	// paused, which writing guards, is set while another run may own the file.
	paused bool
}

// begin starts the record of a run. One that restores is added to that of provisioning.
func (r *recorder) begin(restoring bool) {
	s := &r.status
	if restoring {
		if saved, err := ReadStatus(r.host); err == nil {
			*s = *saved
		}
		// The marker is the authority: the agent may have been killed just after writing it.
		s.State, s.Failure, s.Restore = status.Succeeded, nil, &status.Run{}
		for i := range s.Steps {
			s.Steps[i].State = status.Succeeded
		}
	}
	r.started, s.Agent = time.Now(), version.Release()
	*s.Latest() = status.Run{State: status.Running, BootID: r.host.BootID(), Started: r.started.UTC()}
	_, _ = fmt.Sscan(r.host.Text("/proc/uptime"), &s.Latest().Uptime)
}

func (r *recorder) update(change func(*status.Status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

// updateStep changes this run and its latest step, and sets how long that has taken.
func (r *recorder) updateStep(start time.Time, change func(*status.Run, *status.Step)) {
	r.update(func(s *status.Status) {
		run := s.Latest()
		step := &run.Steps[len(run.Steps)-1]
		step.Seconds = secondsSince(start)
		change(run, step)
	})
}

// runStep calls attempt, again after each retryable error as policy allows, and records the outcome.
func (r *recorder) runStep(ctx context.Context, name string, policy retry.Policy, attempt func() error) error {
	if r.host.DryRun() {
		fmt.Fprintln(r.host.Plan, name)
	}
	start := time.Now()
	cancelSave := r.beginStep(name)
	defer cancelSave()

	// retried is the failure before the current attempt.
	var retried *status.Failure
	var last error
	policy.Retryable = func(err error) (time.Duration, bool) { return 0, fault.From(err).Retryable }
	policy.OnRetry = func(err error, _ time.Duration) {
		retried = r.failure(name, err)
		r.retrying(start, retried)
	}
	// The step's own error is reported, without the count of attempts that Do adds.
	if policy.Do(ctx, func() error { last = attempt(); return last }) == nil {
		r.updateStep(start, func(run *status.Run, step *status.Step) { run.Failure, step.State = nil, status.Succeeded })
		if time.Since(start) >= r.saveDelay/10 { // most steps have nothing to do
			r.log.Info("step done", "step", name, "seconds", secondsSince(start))
		}
		return nil
	}
	if ctx.Err() != nil {
		last = interrupted(retried)
	}
	failure := r.failure(name, last)
	r.updateStep(start, func(run *status.Run, step *status.Step) {
		run.Failure, run.State, step.State = failure, status.Failed, status.Failed
	})
	cancelSave()
	r.background.Wait()
	r.saveOrWarn()
	return failure
}

// beginStep adds a step, and saves the status in the background unless cancel is called within saveDelay.
func (r *recorder) beginStep(name string) (cancel func()) {
	var first bool
	r.update(func(s *status.Status) {
		run := s.Latest()
		first = len(run.Steps) == 0
		run.Steps = append(run.Steps, status.Step{Name: name, State: status.Running})
	})
	if first {
		r.background.Go(r.saveOrWarn) // what an earlier run left is out of date
		return func() {}
	}
	r.background.Add(1)
	timer := time.AfterFunc(r.saveDelay, func() {
		defer r.background.Done()
		r.saveOrWarn()
	})
	return func() {
		if timer.Stop() {
			r.background.Done()
		}
	}
}

func (r *recorder) retrying(start time.Time, failure *status.Failure) {
	var report bool
	r.updateStep(start, func(run *status.Run, step *status.Step) {
		report = run.Failure == nil || run.Failure.ExitCode != failure.ExitCode || step.Retries%consoleEvery == 0
		run.Failure = failure
		step.Retries++
	})
	if report {
		fmt.Fprintln(r.console, failure.Retrying())
	}
	r.saveOrWarn()
}

func (r *recorder) failure(step string, err error) *status.Failure {
	f := fault.From(err)
	return &status.Failure{Step: step, Cause: r.log.Redact(f.Error()), Hint: f.Hint, ExitCode: int(f.Code)}
}

func interrupted(retried *status.Failure) error {
	cause := "interrupted"
	if retried != nil {
		cause += " while retrying: " + retried.Cause
	}
	return fault.New(fault.Other, "%s", cause).WithHint(`run "systemctl start nodebake-agent" to continue`)
}

// finish ends the record of a run in which no step has failed.
func (r *recorder) finish(configured bool) error {
	r.background.Wait()
	run := r.status.Latest()
	switch {
	case !configured:
		run.State = status.Unconfigured
	case !r.host.Running():
		run.State = status.Prepared
	default:
		run.State = status.Succeeded
	}
	if err := r.save(); err != nil {
		return err
	}
	r.log.Info("finished", "state", run.State, "seconds", run.Seconds)
	return nil
}

// pause saves the status, and then leaves the file alone.
func (r *recorder) pause() {
	r.saveOrWarn()
	r.writing.Lock()
	defer r.writing.Unlock()
	r.paused = true
}

// resume undoes pause and returns true, unless another run has written the file since.
func (r *recorder) resume() bool {
	saved, err := ReadStatus(r.host)
	r.writing.Lock()
	defer r.writing.Unlock()
	r.paused = err == nil && !saved.Latest().Started.Equal(r.started)
	return !r.paused
}

func (r *recorder) save() error {
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.paused {
		return nil
	}
	data, metrics, err := r.encode()
	if err != nil || r.host.DryRun() {
		return err
	}
	if metrics != nil && r.host.Running() {
		if err := r.host.WriteFile(paths.Metrics, metrics, 0o644); err != nil {
			r.log.Warn("cannot save the metrics", "error", err)
		}
	}
	return r.host.WriteFile(paths.Status, data, 0o644)
}

// encode returns metrics only for a run that has ended or is retrying.
func (r *recorder) encode() (data, metrics []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	run := r.status.Latest()
	run.Seconds, run.Message = secondsSince(r.started), r.log.Notices()
	if run.State == status.Prepared {
		run.Message = "The files are written. Nothing was mounted or started, because the root is a directory."
	}
	if run.State != status.Running || run.Failure != nil {
		metrics = r.status.Metrics()
	}
	data, err = yamldoc.JSON(r.status)
	return data, metrics, err
}

func (r *recorder) saveOrWarn() {
	if err := r.save(); err != nil {
		r.log.Warn("cannot save the status", "error", err)
	}
}

func secondsSince(t time.Time) float64 { return float64(time.Since(t).Milliseconds()) / 1000 }
