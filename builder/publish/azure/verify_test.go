package azure

import (
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
)

func TestImageIsVerifiedBeforeAnyRequest(t *testing.T) {
	w, damaged, secret := newWorld(t), imagetest.Damaged(t, 224<<20, 1), imagetest.WithSecret(t, 224<<20, 1)
	o := w.options()
	for _, o.DryRun = range []bool{false, true} {
		_, err := Publish(t.Context(), damaged, o)
		wantError(t, err, "/noise is changed: content")
		_, err = Publish(t.Context(), secret, o)
		wantError(t, err, "/root/.netrc holds a password")
	}
	if calls := w.TakePermissions(); len(calls) != 0 {
		t.Errorf("requests were made: %v", calls)
	}
	o.AllowSecrets = []string{"/root/.netrc"}
	if _, err := Publish(t.Context(), secret, o); err != nil {
		t.Error(err)
	}
}
