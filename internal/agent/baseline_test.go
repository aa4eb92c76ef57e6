package agent

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/drift"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// newListedMachine has a list of files with only the root in it, so that its baseline has all others.
func newListedMachine(t *testing.T) *machine {
	m := newMachine(t)
	var list bytes.Buffer
	w := mtree.NewWriter(&list)
	w.Add(&mtree.Entry{Path: "/", Type: mtree.Dir, Mode: 0o755})
	must(t, w.Flush())
	m.write(paths.FileList, list.String())
	m.write(manifests.ManifestPath, string(indentJSON(manifests.Manifest{
		APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Kubernetes: []string{"1.34.3"},
		FileList: &manifests.FileList{Path: paths.FileList, SHA256: fmt.Sprintf("%x", sha256.Sum256(list.Bytes()))},
	})))
	m.configure(worker)
	m.commands["systemctl stop"] = func(host.Command) error { return nil }
	return m
}

func (m *machine) wantBaseline() {
	m.t.Helper()
	wantIn(m.t, m.files.Text(paths.StateDir+"/baseline.mtree"), "/etc/kubernetes/pki/ca.crt")
	if drift.Pending(m.files) {
		m.t.Error("the baseline is still pending")
	}
}

func TestRunEndsOnlyWithABaseline(t *testing.T) {
	for _, unitWorks := range []bool{true, false} {
		m := newListedMachine(t)
		unit := step{"unit", provision, always, func(r *run, ctx context.Context) error {
			if !unitWorks || !drift.Pending(r.host) {
				return nil
			}
			return drift.Record(ctx, r.host)
		}}
		must(t, runSteps(t.Context(), m.options(), quick, append(slices.Clone(steps), unit)))
		m.wantBaseline()
		if stopped := strings.Contains(strings.Join(m.calls, "\n"), "stop nodebake-baseline"); stopped == unitWorks {
			t.Errorf("with a unit that works (%t), it ran %q", unitWorks, m.calls)
		}
	}
}

func TestBaselineOutlastsALossOfPower(t *testing.T) {
	m := newListedMachine(t)
	if err := runSteps(t.Context(), m.options(), quick, killedAfter(stepsThrough("complete"))); err == nil || !drift.Pending(m.files) {
		t.Fatalf("the killed run returned %v, and left nothing pending", err)
	}
	m.boot("boot-2")
	m.provision()
	m.wantBaseline()
}

func TestSecondRequestStopsTheFirstRecording(t *testing.T) {
	m := newListedMachine(t)
	if err := runSteps(t.Context(), m.options(), quick, killedAfter(stepsThrough("baseline"))); err == nil {
		t.Fatal("the run was not killed")
	}
	m.provision()
	wantIn(t, strings.Join(m.calls, "\n"), "stop nodebake-baseline.service")
	m.wantBaseline()
}

func TestBootFinishedFollowsAnyRunOnlyWithTheStandIn(t *testing.T) {
	const finished = "/var/lib/cloud/instance/boot-finished"
	m := newMachine(t)
	m.configure(header + "wrong: key")
	run := func(command string, want bool) {
		t.Helper()
		m.boot("boot")
		m.write("/usr/bin/cloud-init", command)
		if err := m.run(m.options()); err == nil || m.files.Exists(finished) != want {
			t.Errorf("with %q, the run returned %v and the file's existence is not %v", command, err, want)
		}
	}
	run("exec /usr/bin/nodebake-agent cloud-init-status", true)
	run("import cloudinit", false)
}
