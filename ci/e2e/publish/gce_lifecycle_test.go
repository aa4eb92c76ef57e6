//go:build e2e && slow

package publish

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

func TestGCELifecycle(t *testing.T) {
	w, raw := newGCEWorld(t, false), stockImage(t)
	images := func(verb string, more ...string) []string {
		args := []string{"images", verb, "gce", "--compute-endpoint", w.computeURL}
		if verb != "promote" {
			args = append(args, "--resource-manager-endpoint", w.computeURL, "--used-in", fakegce.OtherProject)
		}
		return append(args, more...)
	}
	prints := func(exitCode int, args []string, parts ...string) {
		t.Helper()
		r := nodebake(t, w.env, args...)
		t.Log(r.Stderr + r.Stdout)
		if r.ExitCode != exitCode || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.Stderr+r.Stdout, part) }) {
			t.Fatalf("want the exit code %d and %q: %v", exitCode, parts, r)
		}
	}
	// The states are those of the images from the newest to the oldest.
	stands := func(latest, states string) {
		t.Helper()
		var got []string
		for _, image := range gceRun[publish.Listing](t, w, images("list", "--json", "--family", "minimal")...).Images {
			got = append(got, string(image.State))
		}
		if strings.Join(got, " ") != states || w.Latest("minimal") != latest {
			t.Fatalf("the images are %q, and the family resolves to %q; want %q and %q", got, w.Latest("minimal"), states, latest)
		}
	}

	theirs := w.AddImage(fakegce.Image{Resource: fakegce.Resource{Name: "theirs"}, Family: "minimal"})
	var ids []string
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		ids = append(ids, gceRun[publish.Result](t, w, w.publishArgs(raw, "--version", version, "--family", "minimal")...).ID)
	}
	candidate := gceRun[publish.Result](t, w, w.publishArgs(raw, "--version", "2.0.0", "--candidate")...)
	if !candidate.Candidate {
		t.Errorf("got %+v", candidate)
	}
	stands("minimal-1-2-0", "candidate promoted available available")

	prints(0, images("promote", candidate.ID), "minimal-2-0-0", ids[2])
	stands("minimal-2-0-0", "promoted available available available")
	if back := gceRun[publish.Promotion](t, w, images("promote", "minimal-1-2-0", "--json")...); back.Previous != candidate.ID {
		t.Errorf("got %+v", back)
	}
	stands("minimal-1-2-0", "deprecated promoted available available")

	config := filepath.Join(t.TempDir(), "node.yaml")
	if err := os.WriteFile(config, []byte("apiVersion: nodebake/v1\nkind: Node\nrole: control-plane-init\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	place := []string{"--compute-endpoint", w.computeURL, "--zone", fakegce.Zone}
	m := gceRun[publish.Machine](t, w, append([]string{
		"launch", "gce", ids[0], "--json", "--config", config, "--name", "trial", "--data-disk", "etcd", "--data-disk-size", "20",
		"--subnet", fakegce.Subnet, "--alias-range", fakegce.PodRange + ":/24", "--alias-range", "/32", "--min-cpu-platform", "AMD Milan", "--ip-forwarding",
	}, place...)...)
	i := fakegce.Get[fakegce.Instance](w.Cloud, m.ID)
	if len(i.NetworkInterfaces[0].AliasRanges) != 2 || i.MinCPUPlatform != "AMD Milan" || path.Base(i.MachineType) != "n2d-standard-2" || !i.CanIPForward {
		t.Errorf("the instance is %+v", i)
	}
	prints(0, images("list", "--usage"), m.ID)

	prints(0, images("retire", "--keep", "1", "--dry-run"), m.ID)
	prints(1, images("retire", "--keep", "1"), "[y/N]", "--yes")
	stands("minimal-1-2-0", "deprecated promoted available available")
	prints(0, images("retire", "--keep", "1", "--yes"))
	stands("minimal-1-2-0", "deprecated promoted deprecated available")

	terminate := append([]string{"terminate", "gce", "trial"}, place...)
	prints(0, terminate, m.ID, m.DataDisk)
	if again := gceRun[publish.Termination](t, w, append(terminate, "--json")...); len(again.Removed) > 0 {
		t.Errorf("got %+v", again)
	}

	const template = "projects/" + fakegce.OtherProject + "/global/instanceTemplates/pool"
	w.AddTemplate(template, ids[1])
	var deleted []string
	for _, d := range gceRun[publish.Retirement](t, w, images("retire", "--keep", "0", "--delete", "--yes", "--json")...).Images {
		if d.Action == publish.Delete && d.Done {
			deleted = append(deleted, d.ID)
		}
	}
	if !slices.Equal(deleted, []string{candidate.ID, ids[0]}) {
		t.Errorf("deleted %q", deleted)
	}
	w.holds(t, ids[1], ids[2], theirs, m.DataDisk, template)
}
