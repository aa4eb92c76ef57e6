//go:build linux

package aws

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

// documented returns the actions of some statements in the manual's policies.
func documented(t *testing.T, sids string) (actions []string) {
	t.Helper()
	page, err := os.ReadFile("../../../docs/reference/aws.md")
	cloudtest.Must(t, err)
	for _, block := range regexp.MustCompile("(?s)```json\n(.*?)```").FindAllSubmatch(page, -1) {
		var policy struct {
			Statement []struct {
				Sid    string
				Action []string
			}
		}
		cloudtest.Must(t, json.Unmarshal(block[1], &policy))
		for _, s := range policy.Statement {
			if slices.Contains(strings.Fields(sids), s.Sid) {
				actions = append(actions, s.Action...)
			}
		}
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}

// Each command fails at its last call, so that its cleanup counts too.
func TestPermissionsAreThoseOfTheManual(t *testing.T) {
	for sids, s := range map[string]scenario{"Publish SecureBoot Parent Copy Share": publishing, "Launch DataDisk ElasticIP Forwarding Profile": launching} {
		w := newWorld(t)
		w.Deny("ec2:ModifyImageAttribute", "ec2:AttachVolume")
		cloudtest.WantError(t, s(w)(t.Context()), "needs the permission")
		equal(t, sids, w.Permissions(), documented(t, sids))
	}

	w := newWorld(t)
	w.o.Tags = map[string]string{"empty": ""}
	w.inject(1, "CreateTags", fakeaws.Refuse(400, "Blocked", "No."))
	_ = w.fails("a", "Blocked")
	equal(t, "Publish", w.Permissions(), documented(t, "Publish"))

	l := newLaunch(newWorld(t))
	l.o.UserData, l.o.DataDisk, l.o.DataDiskGiB, l.o.ReservedAddress, l.o.InstanceProfile = []byte("x"), "", 0, "", ""
	l.o.IPForwarding = false
	l.faults.Set(faults.Nth(4, fakeaws.Refuse(400, "Blocked", "No.")))
	l.fails("Blocked")
	equal(t, "Launch", l.Permissions(), documented(t, "Launch"))
}

func TestLifecyclePermissionsAreThoseOfTheManual(t *testing.T) {
	for sids, s := range map[string]lifecycleScenario{
		"Images Promote":                     promoting,
		"Images Search List Usage Deprecate": deprecating,
		"Terminate":                          terminating,
	} {
		w := newWorld(t)
		run, _ := s(w)
		w.Permissions()
		cloudtest.Must(t, run(t.Context()))
		equal(t, sids, w.Permissions(), documented(t, sids))
	}

	// A deletion that a promotion overtakes removes its mark again.
	w := newWorld(t)
	run, _ := deleting(w)
	w.beforeFirst("CreateTags", func() { w.AddParameter(home, "/late", w.named(home, "worker-1.0.0").ID) }, nil)
	cloudtest.WantError(t, run(t.Context()), "just been promoted")
	w.Parameters = w.Parameters[:len(w.Parameters)-1]
	cloudtest.Must(t, run(t.Context()))
	equal(t, "Delete", w.Permissions(), documented(t, "Images Search List Usage Delete"))

	w.list()
	equal(t, "List", w.Permissions(), documented(t, "Images List"))

	w.o.Candidate = true
	w.Deny("ec2:EnableImageDeprecation")
	_ = w.fails("a", "needs the permission ec2:EnableImageDeprecation")
	equal(t, "Candidate", w.Permissions(), documented(t, "Publish Candidate"))
}
