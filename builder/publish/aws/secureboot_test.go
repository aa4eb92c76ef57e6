//go:build linux

package aws

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
)

func signed(t *testing.T) func(*input) {
	certificate := imagetest.Certificate(t)
	return func(in *input) { in.image.Certificate = certificate }
}

// trustsOnly requires that each of an AMI's three lists of keys hold just the certificate.
func (w *world) trustsOnly(id string, certificate *x509.Certificate) {
	w.t.Helper()
	const listHead = 28 + 16 // EFI_SIGNATURE_LIST, and its entry's owner
	variables := w.image(id).Variables()
	equal(w.t, "variables", len(variables), 3)
	for _, name := range []string{"PK", "KEK", "db"} {
		if list := variables[name]; len(list) < listHead || !bytes.Equal(list[listHead:], certificate.Raw) {
			w.t.Errorf("%s of %s is %x", name, id, list)
		}
	}
}

func TestSignedImageIsEnrolledInEveryRegion(t *testing.T) {
	w, certificate := newWorld(t), imagetest.Certificate(t)
	w.o.CopyTo = []string{abroad}
	first, again := w.publish("a", signed(t)), w.publish("a", signed(t))
	equal(t, "again", fmt.Sprint(again.Existed, again.Regions, again.Enrolled), fmt.Sprint(true, first.Regions, first.Enrolled))
	equal(t, "enrolled", first.Enrolled.SHA256, fmt.Sprintf("%x", sha256.Sum256(certificate.Raw)))

	w.o.Name = "on-the-same-snapshot"
	for _, r := range slices.Concat(first.Regions, w.publish("a", signed(t)).Regions) {
		w.trustsOnly(r.ID, certificate)
	}

	w.o.Name = "unsigned"
	w.Calls()
	if r := w.publish("b"); r.Enrolled != nil || w.image(r.ID).Settings.Has("UefiData") || slices.Contains(w.Calls(), "DescribeImageAttribute") {
		t.Errorf("an unsigned image gives %+v and %v", r, w.image(r.ID).Settings)
	}
}

func TestSignedFiles(t *testing.T) {
	w := newWorld(t)
	w.o.DryRun = true
	r, err := Publish(t.Context(), imagetest.Signed(t, 224<<20, 1), w.o)
	cloudtest.Must(t, err)
	w.onlyRead()
	equal(t, "subject", r.Enrolled.Subject, "CN=imagetest")
	equal(t, "last step", r.Plan[len(r.Plan)-1], fmt.Sprintf("enroll the certificate %s for Secure Boot", r.Enrolled))
}

func TestAMIWithoutTheVariables(t *testing.T) {
	w := newWorld(t)
	bare := w.publish("a")
	_, err := w.try(t.Context(), "a", w.o, signed(t))
	cloudtest.WantError(t, err, bare.ID, "no UEFI variables")
	w.holds(idsOf(bare)...)

	var log cloudtest.Log
	w.o.Log = log.Logger()
	w.image(bare.ID).Settings.Set("UefiData", base64.StdEncoding.EncodeToString([]byte("AMZNUEFI, with other variables")))
	w.publish("a", signed(t))
	if !strings.Contains(log.String(), "check which keys") {
		t.Errorf("other variables give the log %q", &log)
	}
}

func TestCopyThatLosesTheVariablesIsRemoved(t *testing.T) {
	w := newWorld(t)
	first := w.publish("a", signed(t))
	w.o.CopyTo = []string{abroad}
	w.inject(1, "CopyImage", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(rw, r)
		w.Images[1].Settings.Del("UefiData")
	})
	_, err := w.try(t.Context(), "a", w.o, signed(t))
	cloudtest.WantError(t, err, "in "+abroad, "no UEFI variables")
	w.holds(idsOf(first)...)
}

func TestCertificateTooLargeForTheStore(t *testing.T) {
	w := newWorld(t)
	_, err := w.try(t.Context(), "a", w.o, func(in *input) { in.image.Certificate = &x509.Certificate{Raw: make([]byte, 16000)} })
	cloudtest.WantError(t, err, "16000 bytes, too many")
	equal(t, "calls", w.Calls(), nil)
}
