//go:build linux

package azure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

// scenario prepares a world. It returns the run to inject faults into, and the check of a run that succeeded.
type scenario func(w *world) (run func(context.Context) error, check func())

func scenarios(t *testing.T) map[string]scenario {
	image := tinyImage(t, 1)
	publishing := func(w *world, o Options, all ...string) (func(context.Context) error, func()) {
		var result *publish.Result
		return func(ctx context.Context) (err error) {
				result, err = w.tryPublish(ctx, image, o)
				return err
			}, func() {
				w.only(all...)
				if result.ID != all[0] || result.Existed {
					w.t.Errorf("got %+v", result)
				}
				w.holds(all[0], image)
			}
	}
	return map[string]scenario{
		"disk": func(w *world) (func(context.Context) error, func()) { return publishing(w, w.options(), versionID) },
		"blob": func(w *world) (func(context.Context) error, func()) { return publishing(w, w.blobOptions(), versionID) },
		"signed": func(w *world) (func(context.Context) error, func()) {
			w.certificate = imagetest.Certificate(t)
			return publishing(w, w.options(), versionID)
		},
		"launch": func(w *world) (func(context.Context) error, func()) {
			w.publish(image, w.options())
			var machine *publish.Machine
			return func(ctx context.Context) (err error) {
					machine, err = w.tryLaunch(ctx, w.fullLaunch())
					return err
				}, func() {
					w.only(versionID, machineID, bootDiskID, dataDiskID, nicID)
					if !reflect.DeepEqual(*machine, fullMachine) {
						w.t.Errorf("got %+v", machine)
					}
				}
		},
	}
}

// everyCall runs try with each n in a new world, until a run has no nth call.
func everyCall(t *testing.T, try func(w *world, n int)) {
	n := 0
	for reached := true; reached && !t.Failed(); n++ {
		t.Run(fmt.Sprint("call ", n), func(t *testing.T) {
			w := newWorld(t)
			try(w, n)
			reached = w.Faults.Injected() > 0
		})
	}
	if n < 15 {
		t.Errorf("the run had only %d calls", n)
	}
}

var throttle = faults.Reply(http.StatusTooManyRequests, `{"error":{"code":"TooManyRequests","message":"Slow down."}}`, "Retry-After", "0")

// One run, in which each call gets the fault and its retry does not.
func TestFaultAtEveryCall(t *testing.T) {
	for name, prepare := range scenarios(t) {
		for _, kind := range []string{"throttle", "5xx", "drop"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				w := newWorld(t)
				run, check := prepare(w)
				met := map[string]bool{}
				w.Faults.Set(func(r *http.Request) faults.Fault {
					call := r.Method + r.URL.String() + r.Header.Get("x-ms-range")
					met[call] = !met[call]
					if met[call] {
						return cloudtest.TransientFaults(throttle)[kind]
					}
					return nil
				})
				if err := run(t.Context()); err != nil || w.Faults.Injected() < 15 {
					t.Fatalf("after %d faults: %v", w.Faults.Injected(), err)
				}
				check()
			})
		}
	}
}

// A lost reply changes the calls that follow, so each has a run of its own.
func TestLostReplyAtEveryCall(t *testing.T) {
	for name, prepare := range scenarios(t) {
		t.Run(name, func(t *testing.T) {
			everyCall(t, func(w *world, n int) {
				run, check := prepare(w)
				w.Faults.Set(faults.Nth(n, faults.LoseReply))
				if err := run(w.t.Context()); err != nil {
					w.t.Fatal(err)
				}
				check()
			})
		})
	}
}

func TestMixedFaults(t *testing.T) {
	for name, prepare := range scenarios(t) {
		for seed := range uint64(5) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				w := newWorld(t)
				run, check := prepare(w)
				w.Faults.Set(cloudtest.RandomFaults(seed, 0.3, throttle))
				if err := run(t.Context()); err != nil || w.Faults.Injected() == 0 {
					t.Fatalf("after %d faults: %v", w.Faults.Injected(), err)
				}
				check()
			})
		}
	}
}

// The call is carried out after the run is cancelled, and its reply is lost.
func TestCancelAtEveryCall(t *testing.T) {
	for name, prepare := range scenarios(t) {
		t.Run(name, func(t *testing.T) {
			everyCall(t, func(w *world, n int) {
				run, check := prepare(w)
				start := w.Billable()
				ctx, cancel := context.WithCancel(w.t.Context())
				defer cancel()
				w.Faults.Set(faults.Nth(n, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
					cancel()
					faults.LoseReply(rw, r, next)
				}))
				err := run(ctx)
				if err == nil {
					check()
					return
				}
				if !errors.Is(err, context.Canceled) {
					w.t.Errorf("got %v", err)
				}
				switch leftover, _ := errors.AsType[*publish.LeftoverError](err); {
				case leftover == nil:
					w.only(start...)
				case name == "launch":
					cloudtest.WantError(w.t, err, machineID+" (it is running", nicID, dataDiskID)
					w.only(versionID, machineID, bootDiskID, dataDiskID, nicID)
				default:
					cloudtest.WantError(w.t, err, versionID+" (it is complete")
					w.only(versionID)
				}
			})
		})
	}
}

func TestAccessIsRevokedWhenTheDiskCannotBeDeleted(t *testing.T) {
	image := tinyImage(t, 1)
	refused := faults.Reply(http.StatusBadRequest, "")
	var pages atomic.Int32
	for name, rules := range map[string][]faults.Rule{
		"in the upload":      {faults.Times(1, func(r *http.Request) bool { return r.URL.Query().Has("sig") && pages.Add(1) == 2 }, refused)},
		"before the footer":  {faults.Times(1, request(http.MethodPut, "comp=page"), refused)},
		"with no SAS to see": {faults.Times(1, request(http.MethodPost, "beginGetAccess"), faults.LoseReply), faults.Times(1, request(http.MethodPost, "beginGetAccess"), refused)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Deny("Microsoft.Compute/disks/delete")
			w.Faults.Set(rules...)
			_, err := w.tryPublish(t.Context(), image, w.options())
			left := w.Billable()
			if len(left) != 1 {
				t.Fatalf("left are %q", left)
			}
			cloudtest.WantError(t, err, "400 Bad Request", "left behind", left[0], "needs the permission Microsoft.Compute/disks/delete")
			var disk struct{ Properties struct{ DiskState string } }
			w.Read(left[0], &disk)
			if disk.Properties.DiskState != "Unattached" {
				t.Errorf("the disk is %s", disk.Properties.DiskState)
			}
		})
	}
}

func TestFailedOperations(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	w.Fail("versions", "InternalOperationError", "OperationNotAllowed")
	_, err := w.tryPublish(t.Context(), image, w.options())
	if refused, ok := errors.AsType[*publish.APIError](err); !ok || refused.Code != "OperationNotAllowed" || refused.Message != "The operation on '1.0.0' failed." {
		t.Errorf("got %v", err)
	}
	w.only()

	w.Fail("disks", "InternalExecutionError")
	w.publish(image, w.options())
	w.holds(versionID, image)
}

func TestCorruptedPagesAreSentAgain(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	w.Faults.Set(faults.Times(3, request(http.MethodPut, "comp=page"), func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		body[100] ^= 1
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(rw, r)
	}))
	w.publish(image, w.options())
	w.holds(versionID, image)
	if !strings.Contains(w.log.String(), "Md5Mismatch") {
		t.Errorf("the log is %s", w.log.String())
	}
}

func TestRetryAfter(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	w.publish(image, w.options())
	w.PollAfter(time.Second)
	w.Faults.Set(faults.Times(1, request(http.MethodPatch, ""), faults.Reply(http.StatusTooManyRequests, "", "Retry-After", "1")))
	o, start := w.options(), time.Now()
	o.TargetRegions = []string{"eastus"}
	w.publish(image, o)
	if time.Since(start) < 2*time.Second {
		t.Errorf("two pauses of a second took %v", time.Since(start))
	}
}

// These end by themselves, although RetryFor is 10 minutes.
func TestWrongSetUp(t *testing.T) {
	image := tinyImage(t, 1)
	const closed = "https://127.0.0.1:1"
	for want, change := range map[string]func(*testing.T, *Options){
		"sign in: invalid_client: AADSTS7000215": func(t *testing.T, _ *Options) { t.Setenv("AZURE_CLIENT_SECRET", "wrong") },
		"AZURE_TENANT_ID":                        func(t *testing.T, _ *Options) { t.Setenv("AZURE_TENANT_ID", "") },
		"connection refused":                     func(_ *testing.T, o *Options) { o.AuthorityEndpoint = closed },
		"no response from 127.0.0.1:1":           func(_ *testing.T, o *Options) { o.BlobEndpoint = closed },
		"ResourceGroupNotFound":                  func(_ *testing.T, o *Options) { o.ResourceGroup = "other" },
		"ContainerNotFound":                      func(_ *testing.T, o *Options) { o.Container = "other" },
		"LocationNotAvailable":                   func(_ *testing.T, o *Options) { o.Location = "atlantis" },
		"'atlantis' is not valid":                func(_ *testing.T, o *Options) { o.TargetRegions = []string{"atlantis"} },
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			o := w.blobOptions()
			change(t, &o)
			_, err := w.tryPublish(t.Context(), image, o)
			cloudtest.WantError(t, err, want)
			if cloudtest.HasLeftovers(err) {
				t.Errorf("nothing is left, and the error is %v", err)
			}
			w.only()
		})
	}
}
