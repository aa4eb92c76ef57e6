//go:build linux

package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

// scenario sets up a command that makes every kind of call. run checks the outcome if the command succeeds.
type scenario func(*world) (run func(context.Context) error)

func publishing(w *world) func(context.Context) error {
	// Only the copy is encrypted, so that sharing reads both of the account's settings.
	w.EncryptByDefault, w.DefaultKeys = []string{abroad}, map[string]string{abroad: key(abroad, "own")}
	parent := w.publish("ab")
	w.o.Parent, w.o.CopyTo, w.o.ShareWith, w.o.Tags = parent.ID, []string{abroad}, []string{friend}, map[string]string{"empty": ""}
	return func(ctx context.Context) error {
		result, err := w.try(ctx, "a0", w.o, signed(w.t))
		if err == nil {
			w.check("a0", result)
			w.holds(idsOf(parent, result)...)
			equal(w.t, "outcome", fmt.Sprint(result.Existed, result.Uploaded, w.image(result.Regions[1].ID).SharedWith), fmt.Sprint(false, blockSize, []string{friend}))
		}
		return err
	}
}

// eachCall runs a test for each call of each scenario, in a world that is slow to show new resources.
func eachCall(t *testing.T, test func(w *world, n int, run func(context.Context) error)) {
	for name, s := range map[string]scenario{"publish": publishing, "launch": launching} {
		prepare := func(t *testing.T) (*world, func(context.Context) error) {
			w := newWorld(t)
			run := s(w)
			w.Lag = 1
			w.Calls()
			return w, run
		}
		w, run := prepare(t)
		cloudtest.Must(t, run(t.Context()))
		for n, action := range w.Calls() {
			t.Run(fmt.Sprint(name, "/", n, action), func(t *testing.T) {
				w, run := prepare(t)
				test(w, n, run)
				equal(t, "faults", w.faults.Injected() > 0, true)
			})
		}
	}
}

func TestFaultAtEveryCall(t *testing.T) {
	for name, fault := range cloudtest.TransientFaults(fakeaws.Throttle) {
		t.Run(name, func(t *testing.T) {
			eachCall(t, func(w *world, n int, run func(context.Context) error) {
				w.faults.Set(faults.Nth(n, fault))
				cloudtest.Must(w.t, run(w.t.Context()))
			})
		})
	}
}

func TestMixedFaults(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t)
			run := []scenario{publishing, launching}[seed%2](w)
			w.Lag = int(seed % 3)
			// The first answers come through: an endpoint that has never answered is soon given up.
			answered := 0
			random := cloudtest.RandomFaults(seed, 0.3, fakeaws.Throttle)
			w.faults.Set(func(r *http.Request) faults.Fault {
				answered++
				if answered <= 2 {
					return nil
				}
				return random(r)
			})
			cloudtest.Must(t, run(t.Context()))
			equal(t, "faults", w.faults.Injected() > 0, true)
		})
	}
}

func TestCancelAtEveryCall(t *testing.T) {
	for _, carriedOut := range []bool{false, true} {
		t.Run(fmt.Sprint("carried out ", carriedOut), func(t *testing.T) {
			eachCall(t, func(w *world, n int, run func(context.Context) error) {
				before := w.Billable()
				ctx, cancel := context.WithCancel(w.t.Context())
				w.faults.Set(faults.Nth(n, faults.Interrupt(cancel, carriedOut)))
				if err := run(ctx); !errors.Is(err, context.Canceled) || cloudtest.HasLeftovers(err) {
					w.t.Errorf("got %v, want only the cancellation", err)
				}
				w.holds(before...)
			})
		})
	}
}

func TestDenialAtEveryCall(t *testing.T) {
	eachCall(t, func(w *world, n int, run func(context.Context) error) {
		before := w.Billable()
		var action string
		w.faults.Set(faults.Nth(n, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			action = fakeaws.Action(r)
			fakeaws.Refuse(http.StatusForbidden, "UnauthorizedOperation", "Not for you.")(rw, r, next)
		}))
		err := run(w.t.Context())
		if strings.HasPrefix(action, "GetEbs") { // only a check in advance needs these
			cloudtest.Must(w.t, err)
			return
		}
		cloudtest.WantError(w.t, err, "UnauthorizedOperation: Not for you.", "needs the permission e", ":"+action)
		w.holds(before...)
	})
}

func TestFaultsDuringCleanup(t *testing.T) {
	for last, s := range map[string]scenario{"ModifyImageAttribute": publishing, "AttachVolume": launching} {
		for _, action := range []string{"DeregisterImage", "DeleteSnapshot", "TerminateInstances", "DeleteVolume"} {
			w := newWorld(t)
			run, before := s(w), w.Billable()
			w.Deny("ec2:" + last)
			w.inject(1, action, faults.LoseReply)
			if err := run(t.Context()); !client.HasCode(err, "UnauthorizedOperation") || cloudtest.HasLeftovers(err) {
				t.Errorf("with the reply to %s lost, got %v", action, err)
			}
			w.holds(before...)
		}
	}
}

func TestDeniedCleanupNamesWhatIsLeft(t *testing.T) {
	for _, c := range []struct {
		scenario
		last, removal string
	}{
		{publishing, "ec2:ModifyImageAttribute", "ec2:DeregisterImage"},
		{publishing, "ec2:ModifyImageAttribute", "ec2:DeleteSnapshot"},
		{launching, "ec2:AttachVolume", "ec2:TerminateInstances"},
		{launching, "ec2:AttachVolume", "ec2:DeleteVolume"},
	} {
		t.Run(c.removal, func(t *testing.T) {
			w := newWorld(t)
			run, before := c.scenario(w), w.Billable()
			w.Deny(c.last, c.removal)
			err := run(t.Context())
			cloudtest.WantError(t, err, "left behind", c.last, c.removal)
			for _, id := range w.Billable() {
				if !slices.Contains(before, id) {
					cloudtest.WantError(t, err, id)
				}
			}
		})
	}
}
