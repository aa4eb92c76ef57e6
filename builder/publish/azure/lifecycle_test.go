//go:build linux

package azure

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

const addressID = fakeazure.Prefix + "Microsoft.Network/publicIPAddresses/" + fakeazure.PublicAddress

// lifecycle is a command to inject faults into.
type lifecycle struct {
	prepare func(*world) (run func(context.Context) error)
	// from and to are the latest version before and after.
	from, to string
	// changes and removes are all that it may touch of what exists, and it must touch each.
	changes, removes []string
}

func lifecycles(t *testing.T) map[string]lifecycle {
	image := tinyImage(t, 1)
	inFleet := func(run func(context.Context, *world) error) func(*world) func(context.Context) error {
		return func(w *world) func(context.Context) error {
			w.addFleet()
			return func(ctx context.Context) error { return run(ctx, w) }
		}
	}
	promoting := func(name string) func(*world) func(context.Context) error {
		return inFleet(func(ctx context.Context, w *world) error {
			_, err := w.promote(ctx, name)
			return err
		})
	}
	retiring := func(remove bool) func(*world) func(context.Context) error {
		return inFleet(func(ctx context.Context, w *world) error {
			_, err := w.retire(ctx, publish.RetireOptions{Keep: 2, Delete: remove})
			return err
		})
	}
	return map[string]lifecycle{
		"candidate": {from: "1.0.0", to: "1.0.0", prepare: func(w *world) func(context.Context) error {
			w.addGallery("")
			w.addOurs("1.0.0")
			return func(ctx context.Context) error {
				o := w.options()
				o.Candidate = true
				result, err := w.tryPublish(ctx, image, o)
				if err == nil && !result.Candidate {
					w.t.Errorf("got %+v", result)
				}
				return err
			}
		}},
		"promote":   {prepare: promoting("1.1.0"), from: "1.0.10", to: "1.1.0", changes: []string{versions + "1.1.0"}},
		"rollback":  {prepare: promoting("1.0.3"), from: "1.0.10", to: "1.0.3", changes: []string{versions + "1.0.9", versions + "1.0.10"}},
		"deprecate": {prepare: retiring(false), from: "1.0.10", to: "1.0.10", changes: []string{versions + "1.0.0", versions + "1.0.3"}},
		"delete":    {prepare: retiring(true), from: "1.0.10", to: "1.0.10", removes: []string{versions + "1.0.0", versions + "1.0.3", leftDiskID, leftImageID}},
		"terminate": {
			from: "1.0.0", to: "1.0.0", changes: []string{dataDiskID, nicID + "2"}, removes: []string{machineID, bootDiskID, nicID},
			prepare: func(w *world) func(context.Context) error {
				w.addGallery("")
				w.addOurs("1.0.0")
				w.launch(w.fullLaunch())
				w.markForDeletion()
				return func(ctx context.Context) error {
					_, err := w.terminate(ctx)
					return err
				}
			},
		},
	}
}

// variable matches what differs between two runs: times, and the IDs of runs.
var variable = regexp.MustCompile(`"(publishedDate|timeCreated|nodebake-run)":"[^"]*"|` + stagingPrefix + `[^"]*`)

// snapshot is every resource as the fake has it.
func (w *world) snapshot() map[string]string {
	all := w.Peek()
	for id, text := range all {
		all[id] = variable.ReplaceAllString(text, "")
	}
	return all
}

// trial is a lifecycle in a new world.
type trial struct {
	*world
	lifecycle
	run    func(context.Context) error
	before map[string]string
}

func newTrial(t *testing.T, l lifecycle) trial {
	w := newWorld(t)
	run := l.prepare(w)
	return trial{world: w, lifecycle: l, run: run, before: w.snapshot()}
}

func (tr trial) checkLatest(*http.Request) faults.Fault {
	for _, region := range []string{"westeurope", "eastus"} {
		if latest := tr.Latest(definitionID, region); latest != tr.from && latest != tr.to {
			tr.t.Errorf("the latest in %s was %q", region, latest)
		}
	}
	return nil
}

// attempt runs the command, and checks the latest version at each request and all other resources at the end.
func (tr trial) attempt(rules ...faults.Rule) error {
	tr.t.Helper()
	tr.Faults.Set(append([]faults.Rule{tr.checkLatest}, rules...)...)
	err := tr.run(tr.t.Context())
	tr.checkLatest(nil)
	now := tr.snapshot()
	for id, before := range tr.before {
		mayChange := slices.Contains(tr.changes, id) && now[id] != "" || slices.Contains(tr.removes, id)
		if now[id] != before && !mayChange {
			tr.t.Errorf("%s was\n%s\nand is\n%s", id, before, now[id])
		}
	}
	return err
}

// finish requires that a run succeed, and end in the state want.
func (tr trial) finish(want map[string]string, rules ...faults.Rule) {
	tr.t.Helper()
	cloudtest.Must(tr.t, tr.attempt(rules...))
	if got := tr.snapshot(); !maps.Equal(got, want) {
		tr.t.Errorf("the cloud has\n%q\nwant\n%q", got, want)
	}
}

// undisturbed returns the state after a run with no fault, and its calls.
func undisturbed(t *testing.T, l lifecycle) (end map[string]string, calls []string) {
	tr := newTrial(t, l)
	tr.Calls()
	cloudtest.Must(t, tr.attempt())
	end = tr.snapshot()
	tr.wantLatest(l.to)
	for _, id := range l.changes {
		if end[id] == tr.before[id] {
			t.Errorf("%s has not changed", id)
		}
	}
	for _, id := range l.removes {
		if tr.before[id] == "" || end[id] != "" {
			t.Errorf("%s was not removed", id)
		}
	}
	return end, tr.Calls()
}

var refusal = faults.Reply(http.StatusForbidden, `{"error":{"code":"RequestDisallowedByPolicy","message":"No."}}`)

// kill ends a run at its nth call: no later request reaches the cloud, so it cleans nothing up.
func kill(n int, carriedOut bool) faults.Rule {
	var calls atomic.Int32
	return func(*http.Request) faults.Fault {
		switch call := int(calls.Add(1)) - 1; {
		case call < n:
			return nil
		case call == n && carriedOut:
			return faults.LoseReply
		}
		return refusal
	}
}

// faultAtCalls gives each call that is chosen a lost reply, a refusal, and a kill before and after it has taken effect.
func faultAtCalls(t *testing.T, chosen func(call string) bool) {
	for name, l := range lifecycles(t) {
		t.Run(name, func(t *testing.T) {
			want, calls := undisturbed(t, l)
			if !slices.ContainsFunc(calls, chosen) {
				t.Fatalf("none of %q is chosen", calls)
			}
			for n, call := range calls {
				if !chosen(call) {
					continue
				}
				t.Run(fmt.Sprint("lost reply ", n), func(t *testing.T) { newTrial(t, l).finish(want, faults.Nth(n, faults.LoseReply)) })
				for kind, rule := range map[string]faults.Rule{"refusal": faults.Nth(n, refusal), "kill before": kill(n, false), "kill after": kill(n, true)} {
					t.Run(fmt.Sprint(kind, " ", n), func(t *testing.T) {
						tr := newTrial(t, l)
						// Publish only warns if it cannot look for what earlier runs have left.
						if err := tr.attempt(rule); tr.Faults.Injected() == 0 || err == nil && !strings.Contains(tr.log.String(), "could not clean up") {
							t.Errorf("%s: after %d faults got %v", call, tr.Faults.Injected(), err)
						}
						tr.Age(25 * time.Hour)
						tr.finish(want)
					})
				}
			}
		})
	}
}

// The slow tests do the same at the other calls.
func TestLifecycleFaultAtEveryChange(t *testing.T) { faultAtCalls(t, isChange) }

// isChange matches the writes to all but disks, which an upload has many of.
func isChange(call string) bool {
	return !strings.HasPrefix(call, http.MethodGet) && strings.Contains(call, "/providers/") && !strings.Contains(call, "/disks/")
}

// One run, in which each call gets the fault the first time that it is made.
func TestLifecycleTransientFaultAtEveryCall(t *testing.T) {
	for name, l := range lifecycles(t) {
		t.Run(name, func(t *testing.T) {
			want, _ := undisturbed(t, l)
			for _, kind := range []string{"throttle", "5xx", "drop"} {
				t.Run(kind, func(t *testing.T) {
					met := map[string]bool{}
					tr := newTrial(t, l)
					tr.finish(want, func(r *http.Request) faults.Fault {
						call := r.Method + r.URL.String() + r.Header.Get("x-ms-range")
						if met[call] {
							return nil
						}
						met[call] = true
						return cloudtest.TransientFaults(throttle)[kind]
					})
					if tr.Faults.Injected() < 10 {
						t.Errorf("there were %d faults", tr.Faults.Injected())
					}
				})
			}
		})
	}
}
