//go:build linux

package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func TestWhichValidationErrorsAreRetried(t *testing.T) {
	w := newWorld(t)
	put := fakeaws.Is("PutSnapshotBlock")
	w.faults.Set(
		faults.Times(1, put, fakeaws.Refuse(400, "ValidationException", "Failed to read block data")),
		faults.Times(1, put, fakeaws.Refuse(400, "ThrottlingException", "Rate exceeded")),
		faults.Times(-1, put, fakeaws.Refuse(400, "ValidationException", "The block is wrong")))
	_ = w.fails("a", "write block 0", "The block is wrong")
	equal(t, "attempts", w.faults.Injected(), 3)
	w.holds()
}

func TestNewResourcesAreNotFoundAtFirst(t *testing.T) {
	w := newWorld(t)
	w.Lag, w.o.CopyTo = 3, []string{abroad}
	w.holds(idsOf(w.publish("a"))...)
}

func TestLostBlockFailsTheSnapshot(t *testing.T) {
	w := newWorld(t)
	w.inject(1, "PutSnapshotBlock", faults.Reply(http.StatusCreated, "{}"))
	_ = w.fails("ab", "wait for the snapshot", "error")
	w.holds()
}

func TestFailedCopy(t *testing.T) {
	w := newWorld(t)
	w.o.CopyTo, w.o.KMSKeys = []string{abroad}, []string{key(home, "k"), key(abroad, "disabled")}
	_ = w.fails("a", abroad, "The KMS key is not accessible")
	w.holds()
}

func TestNameIsTakenDuringTheRun(t *testing.T) {
	w := newWorld(t)
	w.o.Name = "contested"
	var theirs *fakeaws.Image
	w.beforeFirst("RegisterImage", func() { theirs = w.AddImage(home, "contested") }, faults.LoseReply)
	_ = w.fails("a", "nodebake did not publish")
	w.holds(theirs.ID, theirs.Snapshot.ID)
}

func TestParallelRuns(t *testing.T) {
	for _, action := range []string{"StartSnapshot", "CompleteSnapshot", "RegisterImage", "CopyImage", "ModifyImageAttribute"} {
		for name, fault := range map[string]faults.Fault{"both succeed": nil, "the first fails": fakeaws.Refuse(400, "Blocked", "No.")} {
			t.Run(action+"/"+name, func(t *testing.T) {
				w := newWorld(t)
				w.o.CopyTo, w.o.ShareWith = []string{abroad}, []string{friend}
				var second *publish.Result
				var failure error
				// The second run has its own context, which does not end with the intercepted request.
				done := make(chan struct{})
				w.beforeFirst(action, func() { second, failure = w.try(t.Context(), "a", w.o); close(done) }, fault)
				one, err := w.try(t.Context(), "a", w.o)
				<-done
				cloudtest.Must(t, failure)
				if fault == nil {
					cloudtest.Must(t, err)
					equal(t, "the two results", one.Regions, second.Regions)
				} else {
					cloudtest.WantError(t, err, "Blocked")
				}
				w.check("a", second)
				w.holds(idsOf(second)...)
			})
		}
	}
}

// A run that may remove nothing leaves what a killed one would.
func TestAfterAKill(t *testing.T) {
	for killedAt, sent := range map[string]int64{"ebs:CompleteSnapshot": blockSize, "ec2:RegisterImage": 0, "ec2:ModifyImageAttribute": 0} {
		t.Run(killedAt, func(t *testing.T) {
			w := newWorld(t)
			w.o.CopyTo, w.o.ShareWith = []string{abroad}, []string{friend}
			w.Deny(killedAt, "ec2:DeleteSnapshot", "ec2:DeregisterImage")
			_ = w.fails("a", "left behind")
			w.Deny()
			if w.Snapshots[0].State == "pending" {
				w.Snapshots[0].State = "error" // its time-out has passed
			}
			if len(w.Images) == 2 {
				w.Images[1].State = "failed"
			}
			result := w.publish("a")
			equal(t, "uploaded", result.Uploaded, sent)
			w.holds(idsOf(result)...)
		})
	}
}

func TestSilentConnection(t *testing.T) {
	w := newWorld(t)
	s, _, err := w.o.connect(t.Context())
	cloudtest.Must(t, err)
	s.AttemptTimeout = 10 * time.Millisecond
	w.faults.Set(func(*http.Request) faults.Fault {
		return func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}
	})
	if _, err := s.Home().ImageByID(t.Context(), "ami-0123456789abcdef0"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestRetriesEnd(t *testing.T) {
	w := newWorld(t)
	w.o.RetryFor = time.Minute
	w.inject(-1, "DescribeImages", faults.Reply(http.StatusTooManyRequests, "", "Retry-After", "120"))
	_ = w.fails("a", "HTTP 429")
	equal(t, "attempts, when told to wait longer than allowed", w.faults.Injected(), 1)
}

func TestWrongEndpointOrCredentials(t *testing.T) {
	w := newWorld(t)
	w.o.EBSEndpoint = "http://127.0.0.1:1"
	_ = w.fails("a", "start the snapshot in "+home, "127.0.0.1:1", "connection refused")

	w.inject(-1, "DescribeImages", faults.Reply(http.StatusNotFound, "<html>nginx</html>"))
	_ = w.fails("a", "HTTP 404", "check the endpoint")
	w.faults.Set()

	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	w.Calls()
	_ = w.fails("a", "AuthFailure")
	equal(t, "calls", fmt.Sprint(w.Calls()), "[DescribeImages]")

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	_, err := Publish(t.Context(), imagetest.Raw(t, 224<<20, 1), w.o)
	cloudtest.WantError(t, err, "find AWS credentials")
}
