package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/redact"
	"github.com/nodebake/nodebake/internal/agent/status"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// record is the account that a run gives of itself.
type record struct {
	status status.Status
	// current is this run within status.
	current *status.Run
	started time.Time
	// saved is closed once the last snapshot that was begun is written. Before the first it is nil.
	saved <-chan struct{}
	// secrets are taken out of every failure.
	secrets []string
}

func (a *agent) begin() {
	a.current = &a.status.Run
	if a.mode == restore {
		if old, err := ReadStatus(a.Host); err == nil {
			a.status = *old
		}
		// The marker is the authority: the agent may have been killed just after writing it.
		a.status.State, a.status.Failure = status.Succeeded, nil
		for i := range a.status.Steps {
			a.status.Steps[i].State = status.Succeeded
		}
		a.status.Restore = &status.Run{}
		a.current = a.status.Restore
		if a.Config != "" {
			a.Log.Warn("this node is provisioned already, so --config is not read")
		}
	}
	a.started = time.Now()
	a.status.Agent = version.Release()
	*a.current = status.Run{State: status.Running, BootID: bootID(a.Host), Started: a.started.UTC()}
	_, _ = fmt.Sscan(a.Host.Text("/proc/uptime"), &a.current.Uptime)
}

// runStep runs s, again after each passing fault, and records how it went.
func (a *agent) runStep(ctx context.Context, s step) error {
	if a.Host.DryRun() {
		fmt.Fprintf(a.Host.Plan, "%s\n", s.name)
	}
	a.current.Steps = append(a.current.Steps, status.Step{Name: s.name, State: status.Running})
	entry := &a.current.Steps[len(a.current.Steps)-1]
	start := time.Now()
	// Steps that are over at once share a later save, and none waits for the disk to take one.
	earlier, saved := a.saved, make(chan struct{})
	slow := time.AfterFunc(a.saveDelay(), a.snapshot(earlier, saved))
	err := s.run(a, ctx)
	if !slow.Stop() {
		a.saved = saved
	}

	for pause := a.pace.backoff; err != nil; pause = min(2*pause, a.pace.patience) {
		f := fault.From(err)
		if ctx.Err() != nil {
			f = fault.From(a.interrupted())
		}
		failure := &status.Failure{Step: s.name, Cause: a.redact(f.Error()), Hint: f.Hint, ExitCode: int(f.Code)}
		entry.Seconds = seconds(time.Since(start))
		previous := a.current.Failure
		a.current.Failure = failure
		if !f.Retryable || entry.Retries == a.Retries || a.Host.DryRun() {
			entry.State, a.current.State = status.Failed, status.Failed
			a.warnUnless(a.save())
			return failure
		}
		// The console is slow and shared: it hears of a fault when it is new, and now and then.
		if previous == nil || previous.ExitCode != failure.ExitCode || entry.Retries%10 == 0 {
			fmt.Fprintln(a.Console, failure.Retrying())
		}
		entry.Retries++
		a.warnUnless(a.save())
		if err = sleep(ctx, pause); err == nil {
			err = s.run(a, ctx)
		}
	}
	entry.State, entry.Seconds, a.current.Failure = status.Succeeded, seconds(time.Since(start)), nil
	a.Log.Info("step done", "step", s.name, "seconds", entry.Seconds)
	return nil
}

// saveDelay is how long a step may run before the status must show it.
func (a *agent) saveDelay() time.Duration {
	if len(a.current.Steps) == 1 {
		return 0 // what an earlier run left is out of date
	}
	return a.pace.poll
}

func (a *agent) interrupted() error {
	cause := "interrupted"
	if retried := a.current.Failure; retried != nil {
		cause += " while retrying: " + retried.Cause
	}
	return fault.New(fault.Other, "%s", cause).WithHint("run \"systemctl start nodebake-agent\" to go on")
}

func (a *agent) finish() error {
	switch {
	case a.mode == idle:
		a.current.State = status.Unconfigured
	case !a.Host.Running():
		a.current.State, a.current.Message = status.Prepared, "The files are written. Nothing was mounted or started, because the root is a folder."
	default:
		a.current.State = status.Succeeded
	}
	if err := a.save(); err != nil {
		return err
	}
	a.Log.Info("finished", "state", a.current.State, "seconds", a.current.Seconds)
	return nil
}

func (a *agent) save() error {
	if a.saved != nil {
		<-a.saved
	}
	a.current.Seconds = seconds(time.Since(a.started))
	return a.writeStatus(a.status)
}

// snapshot returns a function that saves the status as it is now, once the snapshot earlier
// is saved, and then closes done. It shares no memory with the steps that run meanwhile.
func (a *agent) snapshot(earlier <-chan struct{}, done chan<- struct{}) func() {
	a.current.Seconds = seconds(time.Since(a.started))
	s := a.status
	if s.Restore != nil {
		s.Restore = new(*s.Restore)
	}
	s.Latest().Steps = slices.Clone(a.current.Steps)
	return func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		a.warnUnless(a.writeStatus(s))
	}
}

func (a *agent) writeStatus(s status.Status) error {
	if a.Host.DryRun() {
		return nil
	}
	return a.Host.WriteFile(paths.Status, indentJSON(s), 0o644)
}

func (a *agent) warnUnless(err error) {
	if err != nil {
		a.Log.Warn("cannot save the status", "error", err)
	}
}

// redact is the last defence: no step means to put a secret in an error, but
// some quote a parser or another program.
func (a *agent) redact(s string) string {
	s = safeurl.Text(s, a.Config, a.MetadataURL)
	return redact.Known(s, slices.Concat(a.secrets, hostSecrets(a.config)))
}

// ReadStatus returns the status that the agent last saved.
func ReadStatus(h *host.Host) (*status.Status, error) {
	data, err := h.ReadFile(paths.Status)
	if err != nil {
		return nil, err
	}
	return status.Parse(data)
}

// AwaitStatus returns the status once this boot's run of the agent has ended.
func AwaitStatus(ctx context.Context, h *host.Host) (*status.Status, error) {
	for {
		s, err := ReadStatus(h)
		if err == nil && s.Latest().State != status.Running && s.Latest().BootID == bootID(h) {
			return s, nil
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// LoginMessage is what to tell someone who logs in, which is nothing once all is well.
func LoginMessage(h *host.Host) string {
	const where = "See \"nodebake-agent status\" and \"sudo journalctl -u nodebake-agent\"; \"sudo nodebake-agent logs\" packs all there is.\n"
	s, err := ReadStatus(h)
	if err != nil || s.Latest().BootID != bootID(h) {
		return "\nnodebake: the agent has not started in this boot.\n" + where
	}
	if s.State == status.Unconfigured && h.Exists("/etc/kubernetes/kubelet.conf") {
		return "" // kubeadm has made it a node
	}
	if summary := s.Summary(); summary != "" {
		return "\nnodebake: " + summary + "\n" + where
	}
	return ""
}

func bootID(h *host.Host) string { return h.Text("/proc/sys/kernel/random/boot_id") }

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// indentJSON encodes one of the agent's own documents, which cannot fail.
func indentJSON(v any) []byte {
	data, err := yamldoc.JSON(v)
	if err != nil {
		panic(err)
	}
	return data
}
