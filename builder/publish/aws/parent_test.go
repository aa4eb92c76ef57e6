//go:build linux

package aws

import (
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
)

func TestParent(t *testing.T) {
	for _, c := range []struct {
		name, parent, child string
		sent                int64
	}{
		{"one block differs", "abc0", "abd0", 1},
		{"blocks became zeros", "abc0", "a000", 2},
		{"the parent never had the zeros", "ab", "ab00", 2},
		{"only the digest differs", "abc", "ab", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			w.o.Parent = w.publish(c.parent).Regions[0].Snapshot
			equal(t, "blocks sent", w.publish(c.child).Uploaded/blockSize, c.sent)
		})
	}
}

func TestParentThatDoesNotFit(t *testing.T) {
	for reason, change := range map[string]func(*world){
		"larger":        func(w *world) { w.Snapshots[0].GiB = 2 },
		"not encrypted": func(w *world) { w.o.Encrypt = true },
		"another key":   func(w *world) { w.Snapshots[0].Key, w.o.KMSKeys = key(home, "old"), []string{key(home, "new")} },
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			var log cloudtest.Log
			w.o.Parent, w.o.Log = w.publish("ab").ID, log.Logger()
			change(w)
			equal(t, "blocks sent", w.publish("ac").Uploaded/blockSize, 2)
			equal(t, "warned", strings.Contains(log.String(), reason), true)
		})
	}
}

func TestParentPassesItsKeyOn(t *testing.T) {
	w := newWorld(t)
	w.o.KMSKeys = []string{key(home, "k")}
	w.o.Parent = w.publish("ab").ID
	equal(t, "blocks sent", w.publish("ac").Uploaded/blockSize, 1)
	equal(t, "key", w.Snapshots[1].Key, key(home, "k"))
}

func TestWrongParent(t *testing.T) {
	w := newWorld(t)
	ours, theirs := w.publish("ab"), w.AddImage(home, "theirs")
	theirs.Snapshot.GiB = 1
	other := w.tinyImage("xy").Disk
	w.Calls()
	for parent, want := range map[string]string{
		"ami-0123456789abcdef0":  "is not an AMI",
		"snap-0123456789abcdef0": "is not in " + home,
		ours.ID:                  "is not the image from which the parent",
		theirs.ID:                "has no tag",
	} {
		w.o.Parent = parent
		_, err := w.try(t.Context(), "ac", w.o, func(in *input) { in.parent.Path, in.parent.Disk = "other.raw", other })
		cloudtest.WantError(t, err, want)
	}
	w.onlyRead()
}
