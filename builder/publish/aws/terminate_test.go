//go:build linux

package aws

import (
	"context"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
)

func (l *launch) terminate(ctx context.Context) (*publish.Termination, error) {
	return New(Options{}, l.o).Terminate(ctx, l.o.Name, l.o.Common)
}

func TestTerminate(t *testing.T) {
	l := newLaunch(newWorld(t))
	m := l.run()
	l.Volumes[0].DeleteOnTermination = true
	kept := []string{"the volume " + m.DataDisk, "the Elastic IP " + publicIP}

	l.o.DryRun = true
	l.Calls()
	result, err := l.terminate(t.Context())
	cloudtest.Must(t, err)
	equal(t, "dry run", []any{len(result.Plan), result.Removed, result.Kept}, []any{2, []string{}, kept})
	l.onlyRead()

	l.o.DryRun = false
	for _, want := range []publish.Termination{
		{Cloud: "aws", Name: "cp1", Removed: []string{"the instance " + m.ID}, Kept: kept},
		{Cloud: "aws", Name: "cp1"},
	} {
		result, err = l.terminate(t.Context())
		cloudtest.Must(t, err)
		equal(t, "result", *result, want)
		l.holds(l.ami.ID, l.ami.Snapshot.ID, m.DataDisk)
	}

	again := l.run()
	l.complete(again)
	equal(t, "data disk", again.DataDisk, m.DataDisk)
}

func TestTerminateDoesNotKeepAPoolAddress(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.o.ReservedAddress, l.o.PublicAddress = "", true
	m := l.run()
	result, err := l.terminate(t.Context())
	cloudtest.Must(t, err)
	equal(t, "kept", result.Kept, []string{"the volume " + m.DataDisk})
}

func TestTerminateLeavesOthersAlone(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.run()
	theirs := l.AddInstance(l.ami)
	theirs.Tags[client.NameTag] = l.o.Name
	l.Calls()
	_, err := l.terminate(t.Context())
	cloudtest.WantError(t, err, theirs.ID, "nodebake did not launch it")
	l.onlyRead()

	for _, l.o.Name = range []string{"", "cp*"} {
		_, err := l.terminate(t.Context())
		cloudtest.WantUsageError(t, err, ": name")
	}
	equal(t, "calls", l.Calls(), nil)
}
