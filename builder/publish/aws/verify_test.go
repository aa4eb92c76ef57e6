package aws

import (
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
)

func TestImageIsVerifiedBeforeAnyRequest(t *testing.T) {
	w, damaged, secret := newWorld(t), imagetest.Damaged(t, 224<<20, 1), imagetest.WithSecret(t, 224<<20, 1)
	for _, w.o.DryRun = range []bool{false, true} {
		_, err := Publish(t.Context(), damaged, w.o)
		mentions(t, err, "/noise is changed: content")
		_, err = Publish(t.Context(), secret, w.o)
		mentions(t, err, "/root/.netrc holds a password", "--allow-secret")
	}
	equal(t, "calls", w.Calls(), nil)
	w.o.AllowSecrets = []string{"/root/.netrc"}
	_, err := Publish(t.Context(), secret, w.o)
	must(t, err)
}
