//go:build linux

package aws

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

// lifecycleScenario sets up a command. run checks the outcome if it succeeds, and safe what must hold however it ends.
type lifecycleScenario func(*world) (run func(context.Context) error, safe func())

var lifecycleScenarios = map[string]lifecycleScenario{
	"candidate": publishingCandidate, "promote": promoting, "rollback": rollingBack,
	"deprecate": deprecating, "delete": deleting, "terminate": terminating,
}

func publishingCandidate(w *world) (func(context.Context) error, func()) {
	current := w.seed("1.0.0", home, abroad)
	w.pointAt(latest, current)
	untouched := w.guard(current...)
	w.o.Candidate, w.o.Version, w.o.CopyTo, w.o.Tags = true, "1.1.0", []string{abroad}, map[string]string{"team": "k8s"}
	run := func(ctx context.Context) error {
		result, err := w.try(ctx, "a", w.o)
		if err == nil {
			for _, r := range result.Regions {
				equal(w.t, "deprecated", w.image(r.ID).DeprecateAt.IsZero(), false)
			}
		}
		return err
	}
	return run, func() {
		untouched()
		w.resolvesToOneOf(current)
		equal(w.t, "AMIs with the user's tag", slices.ContainsFunc(w.Images, func(i *fakeaws.Image) bool { return i.Tags["team"] != "" }), false)
	}
}

func (w *world) resolvesToOneOf(images []*fakeaws.Image) {
	w.t.Helper()
	for _, region := range []string{home, abroad} {
		id := w.Parameter(region, latest).Value()
		if !slices.ContainsFunc(images, func(i *fakeaws.Image) bool { return i.ID == id && i.Region == region }) {
			w.t.Errorf("the latest in %s is %q", region, id)
		}
	}
}

// succession promotes next, which is deprecated, in place of current.
func succession(w *world, current, next []*fakeaws.Image) (func(context.Context) error, func()) {
	w.pointAt(latest, current)
	for _, image := range next {
		image.DeprecateAt = time.Now()
	}
	untouched := w.guard(append(w.seed("3.0.0", home), current[0], current[1], w.copyByHand(next[0], abroad))...)
	run := func(ctx context.Context) error {
		_, err := w.catalog().Promote(ctx, next[0].ID, w.o.Common)
		if err == nil {
			w.resolvesToOneOf(next)
			for _, image := range next {
				equal(w.t, "deprecation and state", fmt.Sprint(image.DeprecateAt.IsZero(), image.Tags[publish.StateTag]), fmt.Sprint(true, ""))
			}
		}
		return err
	}
	return run, func() {
		untouched()
		w.resolvesToOneOf(slices.Concat(current, next))
	}
}

func promoting(w *world) (func(context.Context) error, func()) {
	current, next := w.seed("1.0.0", home, abroad), w.seed("2.0.0", home, abroad)
	for _, image := range next {
		maps.Copy(image.Tags, map[string]string{publish.StateTag: "candidate", client.HeldPrefix + "team": "k8s"})
	}
	return succession(w, current, next)
}

func rollingBack(w *world) (func(context.Context) error, func()) {
	old := w.released("1.0.0", home, abroad)
	return succession(w, w.seed("2.0.0", home, abroad), old)
}

// retiring has one image to retire, which 0f0a067 has published, and others that each have a reason to stay.
func retiring(w *world, o publish.RetireOptions, retired func(*fakeaws.Image) bool) (func(context.Context) error, func()) {
	old := w.released("1.0.0", home, abroad)
	running, pinned, current := w.seed("2.0.0", home, abroad), w.seed("3.0.0", home), w.seed("4.0.0", home, abroad)
	w.AddInstance(running[1])
	w.AddTemplate(home, "nodes", pinned[0].ID, parameterAlias+latest)
	w.pointAt(latest, current)
	untouched := w.guard(slices.Concat(running, pinned, current, []*fakeaws.Image{w.copyByHand(old[0], elsewhere)})...)
	run := func(ctx context.Context) error {
		err := w.retire(ctx, o)
		if err == nil {
			equal(w.t, "retired at home", retired(old[0]), true)
		}
		return err
	}
	return run, func() {
		untouched()
		w.resolvesToOneOf(current)
	}
}

func deprecating(w *world) (func(context.Context) error, func()) {
	w.seed("0.1.0", home)[0].Tags[publish.StateTag] = "candidate"
	return retiring(w, publish.RetireOptions{}, func(i *fakeaws.Image) bool { return !i.DeprecateAt.IsZero() })
}

func deleting(w *world) (func(context.Context) error, func()) {
	return retiring(w, publish.RetireOptions{Delete: true}, func(i *fakeaws.Image) bool { return w.Snapshot(i.Snapshot.ID) == nil })
}

func terminating(w *world) (func(context.Context) error, func()) {
	l := newLaunch(w)
	m, other := l.run(), w.AddInstance(l.ami)
	w.Volumes[0].DeleteOnTermination = true
	run := func(ctx context.Context) error {
		_, err := l.terminate(ctx)
		if err == nil {
			w.holds(l.ami.ID, l.ami.Snapshot.ID, other.ID, m.DataDisk)
		}
		return err
	}
	return run, func() {
		equal(w.t, "volumes, and the other machine", fmt.Sprint(len(w.Volumes), other.State), fmt.Sprint(1, "running"))
	}
}

// A disturbance makes the rule for the nth call of a run, which kill ends.
type disturbance struct {
	rule func(n int, kill func()) faults.Rule
	// fatal says that the run need not succeed.
	fatal bool
}

var refuse = fakeaws.Refuse(http.StatusForbidden, "Blocked", "No.")

// killAt refuses every call after the nth, so that no cleanup has an effect.
func killAt(carriedOut bool) disturbance {
	return disturbance{fatal: true, rule: func(n int, kill func()) faults.Rule {
		return func(*http.Request) faults.Fault {
			n--
			switch {
			case n == -1:
				return faults.Interrupt(kill, carriedOut)
			case n < -1:
				return refuse
			}
			return nil
		}
	}}
}

// undisturbed returns a scenario's calls, and the state in which it ends.
func undisturbed(t *testing.T, s lifecycleScenario) (calls []string, state string) {
	w := newWorld(t)
	run, safe := s(w)
	before := w.state()
	w.Calls()
	cloudtest.Must(t, run(t.Context()))
	safe()
	equal(t, "the run changes something", w.state() != before, true)
	return w.Calls(), w.state()
}

// disturb requires that a run be safe, and that it or the next end in the state that is wanted.
func disturb(t *testing.T, s lifecycleScenario, d disturbance, n int, want string) {
	w := newWorld(t)
	run, safe := s(w)
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	w.faults.Set(d.rule(n, kill))
	err := run(ctx)
	equal(t, "faults", w.faults.Injected() > 0, true)
	if d.fatal {
		equal(t, "the run fails", err != nil, true)
		w.faults.Set()
		w.Settle()
		safe()
		err = run(t.Context())
	}
	cloudtest.Must(t, err)
	safe()
	equal(t, "state", w.state(), want)
}

// disturbEach disturbs the chosen calls of each scenario, one in each run.
func disturbEach(t *testing.T, d disturbance, chosen func(action string) bool) {
	for name, s := range lifecycleScenarios {
		calls, want := undisturbed(t, s)
		for n, action := range calls {
			if chosen(action) {
				t.Run(fmt.Sprint(name, "/", n, action), func(t *testing.T) { disturb(t, s, d, n, want) })
			}
		}
	}
}

// A kill at any other moment leaves one of these states. The slow tests try them all.
func TestKillAfterEveryChange(t *testing.T) {
	disturbEach(t, killAt(true), func(action string) bool { return !isRead(action) })
}

// The first attempt of every call fails, in one run.
func TestLifecycleSurvivesTransientFaults(t *testing.T) {
	for name, s := range lifecycleScenarios {
		_, want := undisturbed(t, s)
		for kind, fault := range cloudtest.TransientFaults(fakeaws.Throttle) {
			firstAttempts := func(int, func()) faults.Rule {
				failed := map[string]bool{}
				return func(r *http.Request) faults.Fault {
					call := fakeaws.Region(r) + fakeaws.Action(r)
					failed[call] = !failed[call]
					if failed[call] {
						return fault
					}
					return nil
				}
			}
			t.Run(name+"/"+kind, func(t *testing.T) { disturb(t, s, disturbance{rule: firstAttempts}, 0, want) })
		}
	}
}
