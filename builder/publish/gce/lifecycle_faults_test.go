//go:build linux

package gce

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

// scenario is a command that must be safe whichever of its calls fails.
type scenario struct {
	prepare func(*world)
	run     func(context.Context, *world) error
	// from and to are the only images that the family worker may resolve to.
	from, to string
	// changes are the starts of the links of all that may change.
	changes []string
}

var refuse = reply(http.StatusForbidden, "forbidden")

// kill lets no later request of the run through, so that no cleanup has any effect.
func kill(n int, carriedOut bool, cancel func()) faults.Rule {
	return func(*http.Request) faults.Fault {
		n--
		switch {
		case n == -1:
			return faults.Interrupt(cancel, carriedOut)
		case n < -1:
			return refuse
		}
		return nil
	}
}

// start returns a world that checks the family after every request.
func (s scenario) start(t *testing.T) *world {
	w := newWorld(t)
	s.prepare(w)
	w.Calls()
	w.faults.Cloud = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.ServeHTTP(rw, r)
		if latest := w.Latest("worker"); latest != s.from && latest != s.to {
			t.Errorf("after %s %s, the family resolves to %q", r.Method, r.URL.Path, latest)
		}
	})
	return w
}

// spares requires that two snapshots differ only in what may change.
func (s scenario) spares(t *testing.T, before, after map[string]string) {
	t.Helper()
	for link, state := range before {
		mayChange := slices.ContainsFunc(s.changes, func(start string) bool { return strings.HasPrefix(link, start) })
		if !mayChange && after[link] != state {
			t.Fatalf("%s was %q, and is now %q", link, state, after[link])
		}
	}
}

// test injects each kind of fault at each call. Without everyFault, a call that only reads gets one kind.
func (s scenario) test(t *testing.T, everyFault bool) {
	w := s.start(t)
	before := w.snapshot()
	cloudtest.Must(t, s.run(t.Context(), w))
	calls, want := w.Calls(), w.snapshot()
	if w.Latest("worker") != s.to || maps.Equal(before, want) {
		t.Fatalf("an undisturbed run leaves %q", want)
	}
	s.spares(t, before, want)
	try := func(name string, survives bool, rule func(cancel func()) faults.Rule) {
		t.Run(name, func(t *testing.T) {
			w := s.start(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			w.faults.Set(rule(cancel))
			err := s.run(ctx, w)
			if w.faults.Injected() == 0 || survives != (err == nil) {
				t.Fatalf("got the error %v after %d faults", err, w.faults.Injected())
			}
			if !survives {
				// The first run's operations are still running when the second begins.
				s.spares(t, before, w.describe(w.Links()))
				w.faults.Set()
				cloudtest.Must(t, s.run(t.Context(), w))
			}
			if got := w.snapshot(); !maps.Equal(got, want) {
				t.Errorf("the cloud holds %q\nwant %q", got, want)
			}
		})
	}
	transient := cloudtest.TransientFaults(throttle)
	for n, call := range calls {
		kinds := append(slices.Sorted(maps.Keys(transient)), "refusal", "kill before", "kill after")
		if !everyFault && isRead(call) {
			kinds = kinds[n%len(kinds):][:1]
		}
		for _, kind := range kinds {
			try(fmt.Sprint(kind, " at ", n, " ", call), transient[kind] != nil, func(cancel func()) faults.Rule {
				switch kind {
				case "refusal":
					return faults.Nth(n, refuse)
				case "kill before", "kill after":
					return kill(n, kind == "kill after", cancel)
				}
				return faults.Nth(n, transient[kind])
			})
		}
	}
	try("many faults", true, func(func()) faults.Rule { return cloudtest.RandomFaults(1, 0.4, throttle) })
}

func imageLinks(names ...string) (links []string) {
	for _, name := range names {
		links = append(links, fakegce.Images+name)
	}
	return links
}

func TestLifecycleUnderFaults(t *testing.T) { testLifecycle(t, false) }

func testLifecycle(t *testing.T, everyFault bool) {
	d := newDisk(t, 1)
	for name, s := range map[string]scenario{
		"candidate": {
			// The candidate is copied from an identical image, since the upload has tests of its own.
			prepare: func(w *world) {
				w.addImage("current", day, withLabel(publish.DigestTag, d.Digest[:40]), func(i *fakegce.Image) {
					i.Description, i.DiskSizeGb = "sha256:"+d.Digest, 1
				})
			},
			run: func(ctx context.Context, w *world) error {
				o := w.options()
				o.Candidate, o.Family = true, "worker"
				result, err := w.publish(ctx, d, o)
				if err == nil && !result.Candidate {
					w.t.Errorf("got %+v", result)
				}
				return err
			},
			from: "current", to: "current",
		},
		"promote": {
			prepare: (*world).addFleet,
			run:     func(ctx context.Context, w *world) error { return w.promote(ctx, "next") },
			from:    "current", to: "next", changes: imageLinks("next"),
		},
		"rollback": {
			// Neither the order of the names nor its reverse has the current image last.
			prepare: func(w *world) {
				w.addImage("theirs", 5*day, asStrangers)
				w.addImage("good", 4*day, marked("DEPRECATED"))
				w.addImage("bad", 3*day)
				w.addImage("worse", 2*day)
				w.addImage("current", day)
			},
			run:  func(ctx context.Context, w *world) error { return w.promote(ctx, "good") },
			from: "current", to: "good", changes: imageLinks("good", "bad", "worse", "current"),
		},
		"retire": {
			// One image is deleted, and the shared one is deprecated.
			prepare: (*world).addFleet,
			run: func(ctx context.Context, w *world) error {
				_, err := w.retire(ctx, publish.RetireOptions{Keep: 1, Delete: true})
				return err
			},
			from: "current", to: "current", changes: imageLinks("unused", "shared"),
		},
		"terminate": {
			prepare: func(w *world) { w.launchAtRisk() },
			run: func(ctx context.Context, w *world) error {
				_, err := w.terminate(ctx)
				return err
			},
			from: "base", to: "base", changes: []string{machineID, fakegce.Zonal + "disks/n1-"},
		},
	} {
		t.Run(name, func(t *testing.T) { s.test(t, everyFault) })
	}
}
