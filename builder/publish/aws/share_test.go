//go:build linux

package aws

import (
	"slices"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
)

// newSharingWorld has settings that share an AMI in two regions.
func newSharingWorld(t *testing.T) *world {
	w := newWorld(t)
	w.o.CopyTo, w.o.ShareWith = []string{abroad}, []string{friend}
	return w
}

// publishAtHome publishes a disk without copying or sharing it, and returns its AMI.
func (w *world) publishAtHome(letters string) string {
	o := w.o
	o.CopyTo, o.ShareWith = nil, nil
	result, err := w.try(w.t.Context(), letters, o)
	cloudtest.Must(w.t, err)
	return result.ID
}

func TestUnshareableKeyFailsBeforeTheUpload(t *testing.T) {
	both, ownAtHome := []string{home, abroad}, map[string]string{home: key(home, "own")}
	for name, c := range map[string]struct {
		region  string
		prepare func(*world)
	}{
		"at home": {home, func(w *world) { w.EncryptByDefault = []string{home} }},
		"abroad":  {abroad, func(w *world) { w.EncryptByDefault = []string{abroad} }},
		"in a copy of an encrypted AMI": {abroad, func(w *world) {
			w.EncryptByDefault, w.DefaultKeys = []string{home}, ownAtHome
		}},
		"in a copy of an AMI that exists": {abroad, func(w *world) {
			w.EncryptByDefault, w.DefaultKeys = []string{home}, ownAtHome
			w.publishAtHome("ab")
		}},
		"in a copy of a snapshot that exists": {abroad, func(w *world) {
			w.publishAtHome("ab")
			w.EncryptByDefault, w.o.Name = []string{abroad}, "other"
		}},
		"in a copy that exists": {abroad, func(w *world) {
			w.EncryptByDefault, w.o.Region = []string{abroad}, abroad
			w.publishAtHome("ab")
			w.o.Region = home
		}},
		"from the parent": {home, func(w *world) {
			w.EncryptByDefault = both
			w.o.Parent = w.publishAtHome("aa")
			w.DefaultKeys = ownAtHome
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSharingWorld(t)
			c.prepare(w)
			before := w.Billable()
			for _, w.o.DryRun = range []bool{false, true} {
				w.Calls()
				_, err := w.try(t.Context(), "ab", w.o)
				if calls := w.Calls(); slices.Contains(calls, "PutSnapshotBlock") || slices.Contains(calls, "CopyImage") {
					t.Fatalf("data was sent or copied before: %v", err)
				}
				cloudtest.WantError(t, err, "cannot share the image in "+c.region, "a KMS key of your own")
				w.holds(before...)
			}
		})
	}
}

func TestShareableKeys(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"the default ones": func(w *world) {
			w.DefaultKeys = map[string]string{home: key(home, "own"), abroad: key(abroad, "own")}
		},
		"named ones": func(w *world) { w.o.KMSKeys = []string{key(home, "own"), key(abroad, "own")} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newSharingWorld(t)
			w.EncryptByDefault = []string{home, abroad}
			prepare(w)
			for _, r := range w.publish("a").Regions {
				equal(t, "key", w.Snapshot(r.Snapshot).Key, key(r.Name, "own"))
				equal(t, "shared with", w.image(r.ID).SharedWith, []string{friend})
			}
		})
	}
}

func TestSharingWithoutReadingTheAccountsSettings(t *testing.T) {
	w := newSharingWorld(t)
	w.Deny("ec2:GetEbsEncryptionByDefault", "ec2:GetEbsDefaultKmsKeyId")
	equal(t, "shared with", w.image(w.publish("a").ID).SharedWith, []string{friend})

	// StartSnapshot's reply is enough.
	w.EncryptByDefault = []string{home}
	w.Calls()
	_ = w.fails("b", fakeaws.ManagedKey(home))
	equal(t, "blocks were sent", slices.Contains(w.Calls(), "PutSnapshotBlock"), false)
}

func TestSharingWithOrganizations(t *testing.T) {
	w := newSharingWorld(t)
	w.o.ShareWith = []string{organization, unit}
	w.Deny("ec2:ModifySnapshotAttribute")
	for _, r := range w.publish("a").Regions {
		equal(t, "shared with", w.image(r.ID).SharedWith, []string{organization, unit})
	}

	w.Deny()
	w.o.ShareWith = []string{unit, friend}
	image := w.image(w.publish("b").ID)
	equal(t, "the AMI and its snapshot", [][]string{image.SharedWith, image.Snapshot.SharedWith}, [][]string{{friend, unit}, {friend}})

	w.o.ShareWith, w.EncryptByDefault = []string{organization}, []string{home}
	_ = w.fails("c", "a KMS key of your own")
}
