package catalog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const day = 24 * time.Hour

// memory is a Store. before, if set, is called before each change, and can fail it.
type memory struct {
	images []publish.Image
	before func(publish.Image) error
}

// imagesOf takes "NAME" or "NAME:STATE", each a day older than the one before. A name's first letter is its family.
func imagesOf(specs string) *memory {
	m := &memory{}
	for i, spec := range strings.Fields(specs) {
		name, state, _ := strings.Cut(spec, ":")
		image := publish.Image{ID: name, Name: name, Family: name[:1], Created: time.Now().Add(-time.Duration(i) * day), State: publish.Available}
		switch state {
		case "":
		case "used":
			image.UsedBy = []string{"a machine"}
		case "shared":
			image.SharedWith = []string{"an account"}
		case "arm64":
			image.Arch = state
		default:
			image.State = publish.State(state)
		}
		m.images = append(m.images, image)
	}
	return m
}

func (m *memory) Images(context.Context, string, bool) ([]publish.Image, error) {
	return slices.Clone(m.images), nil
}

func (m *memory) change(image publish.Image, do func(i int)) error {
	if m.before != nil {
		if err := m.before(image); err != nil {
			return err
		}
	}
	do(slices.IndexFunc(m.images, func(other publish.Image) bool { return other.ID == image.ID }))
	return nil
}

func (m *memory) Deprecate(_ context.Context, image publish.Image) error {
	return m.change(image, func(i int) { m.images[i].State = publish.Deprecated })
}

func (m *memory) Delete(_ context.Context, image publish.Image) error {
	return m.change(image, func(i int) { m.images = slices.Delete(m.images, i, i+1) })
}

// retire returns the changes that were made, each as ACTION:NAME.
func (m *memory) retire(t *testing.T, o publish.RetireOptions) (string, error) {
	result, err := Retire(t.Context(), job.New(o.Common), "cloud", m, o)
	if result == nil {
		return "", err
	}
	var done []string
	for _, d := range result.Images {
		if d.Done {
			done = append(done, fmt.Sprint(d.Action, ":", d.Name))
		}
	}
	return strings.Join(done, " "), err
}

func TestRules(t *testing.T) {
	type options = publish.RetireOptions
	for _, c := range []struct {
		images string
		o      options
		want   string
	}{
		{"a1 b1 a2 b2 a3", options{Keep: 2}, "deprecate:a3"},
		{"a1 a2 a3:arm64 a4", options{Keep: 1, Delete: true}, "delete:a2 delete:a4"},
		{"a1 a2 a3 a4", options{Keep: 1, OlderThan: 60 * time.Hour}, "deprecate:a4"},
		{"a1 a2:promoted a3:used a4:pending a5", options{Delete: true}, "delete:a1 delete:a5"},
		{"a1:candidate a2:candidate a3:candidate a4:promoted a5 a6", options{Keep: 2, Delete: true}, "delete:a3 delete:a6"},
		{"a1:deprecated a2:failed a3:promoted a4 a5:deprecated", options{Keep: 2, Delete: true}, "delete:a2 delete:a5"},
		{"a1 a2:deprecated a3:failed a4:deleting", options{Keep: 1}, ""},
		{"a1:deleting a2", options{Keep: 5, OlderThan: 9 * day, Delete: true}, "delete:a1"},
		{"a1 a2:shared", options{Keep: 1, Delete: true}, "deprecate:a2"},
		{"a1 a2:shared", options{Keep: 1, Delete: true, DeleteShared: true}, "delete:a2"},
		{"a1 a2", options{Common: publish.Common{DryRun: true}, Delete: true}, ""},
	} {
		if got, err := imagesOf(c.images).retire(t, c.o); got != c.want || err != nil {
			t.Errorf("%s with %+v: got %q and %v, want %q", c.images, c.o, got, err, c.want)
		}
	}
}

func TestASecondRunFinishesTheFirstAndAThirdDoesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	states := strings.Split(",,,:candidate,:candidate,:deprecated,:failed,:pending,:deleting,:promoted,:used,:shared", ",")
	for range 500 {
		var specs string
		for i := range 8 {
			specs += fmt.Sprint(" a", i, states[random.IntN(len(states))])
		}
		o := publish.RetireOptions{Keep: random.IntN(4), Delete: random.IntN(2) == 0}
		whole := imagesOf(specs)
		killed, changes := &memory{images: slices.Clone(whole.images)}, random.IntN(4)
		killed.before = func(publish.Image) error {
			if changes--; changes == -1 {
				return errors.New("killed")
			}
			return nil
		}
		_, _ = killed.retire(t, o)
		changes = -1
		_, err := killed.retire(t, o)
		_, wholeErr := whole.retire(t, o)
		again, againErr := killed.retire(t, o)
		if err := errors.Join(err, wholeErr, againErr); err != nil || again != "" || !reflect.DeepEqual(killed.images, whole.images) {
			t.Fatalf("%s with %+v: %v; a third run did %q; got %v, want %v", specs, o, err, again, killed.images, whole.images)
		}
	}
}

func TestOnlyWhatWasConfirmedAndStillHoldsIsDone(t *testing.T) {
	m := imagesOf("a1 a2 a3 a4:used a5")
	no := errors.New("no")
	o := publish.RetireOptions{Keep: 1, Delete: true, Confirm: func(context.Context, *publish.Retirement) error { return no }}
	if _, err := m.retire(t, o); !errors.Is(err, no) || len(m.images) != 5 {
		t.Errorf("got %v and %v", err, m.images)
	}
	o.Confirm = func(context.Context, *publish.Retirement) error {
		m.images[1].State, m.images[2].UsedBy, m.images[3].UsedBy = publish.Promoted, []string{"a new machine"}, nil
		return nil
	}
	if got, err := m.retire(t, o); got != "delete:a5" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestASlowRunSeesANewMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := imagesOf("a1 a2 a3")
		m.before = func(publish.Image) error {
			time.Sleep(time.Minute)
			m.images[1].UsedBy = []string{"a new machine"}
			return nil
		}
		if got, err := m.retire(t, publish.RetireOptions{Keep: 1, Delete: true}); got != "delete:a3" || err != nil {
			t.Errorf("got %q and %v", got, err)
		}
	})
}

func TestARefusalSkipsAnImageAndAnOutageEndsTheRun(t *testing.T) {
	for status, want := range map[int]string{http.StatusConflict: "delete:a2 delete:a4", http.StatusServiceUnavailable: "delete:a4"} {
		m := imagesOf("a1 a2 a3 a4")
		m.before = func(image publish.Image) error {
			if image.Name == "a3" {
				return &publish.APIError{Status: status}
			}
			return nil
		}
		if got, err := m.retire(t, publish.RetireOptions{Keep: 1, Delete: true}); got != want || job.APIError(err).Status != status {
			t.Errorf("with status %d: got %q and %v", status, got, err)
		}
	}
}
