package output

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/attestation/attestationtest"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/verify"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestTheEnvelopeFollowsTheKeyAndTheContent(t *testing.T) {
	f := newOutputDir(t)
	first, _ := attestationtest.Keys(t)
	second, _ := attestationtest.Keys(t)
	for i, c := range []struct {
		content string
		options Options
		written string
	}{
		{"one", Options{ProvenanceKey: first}, "bundle spdx provenance dsse"},
		{"one", Options{ProvenanceKey: first}, ""},
		{"one", Options{ProvenanceKey: second}, "dsse"},
		{"two", Options{ProvenanceKey: second, Checksums: true}, "bundle spdx provenance dsse checksums"},
	} {
		if written := f.build("a", c.content, c.options); written != c.written {
			t.Errorf("build %d wrote %q, want %q", i, written, c.written)
		}
	}
	if _, err := f.try("a", "fails", Options{ProvenanceKey: first}); err == nil {
		t.Error("the build did not fail")
	}
	f.want(checkSums, "a.bundle.tar.zst: OK a.provenance.dsse.json: OK a.provenance.json: OK a.spdx.json: OK")
}

func TestAStaleEnvelopeGoesUnlessAnotherToolWroteIt(t *testing.T) {
	key, _ := attestationtest.Keys(t)
	const unsigned = "a.bundle.tar.zst a.provenance.json a.spdx.json"
	for _, otherCache := range []bool{false, true} {
		for edit, want := range map[string]string{
			"true": unsigned,
			"tr -d ' \n' <a.provenance.dsse.json >e; mv e a.provenance.dsse.json": "a.bundle.tar.zst a.provenance.dsse.json a.provenance.json a.spdx.json",
		} {
			f := newOutputDir(t)
			f.build("a", "one", Options{ProvenanceKey: key, Checksums: true})
			f.want(edit, "")
			if otherCache {
				f.cache = fakeregistry.Cache(t, t.TempDir())
			}
			f.build("a", "two", Options{Provenance: true, Checksums: true})
			f.want(listOutputs, "SHA256SUMS "+want+" / "+unsigned)
		}
	}
}

// provenanceCheck returns the outcome of that check, which has no name if it did not run.
func provenanceCheck(t *testing.T, path string, o verify.Options) (verify.Check, verify.Report) {
	t.Helper()
	var report verify.Report
	var err error
	if verify.IsBundle(t.Context(), path) {
		report, err = verify.Bundle(t.Context(), path, o)
	} else {
		var file *format.File
		if file, report, err = verify.Image(t.Context(), path, o); err == nil {
			file.Close()
		}
	}
	i := slices.IndexFunc(report.Checks, func(c verify.Check) bool { return c.Name == verify.CheckProvenance })
	if i < 0 {
		return verify.Check{}, report
	}
	if _, failed := errors.AsType[*verify.CheckError](err); !report.Checks[i].OK && !failed {
		t.Errorf("%s: a failed check gave the error %v", path, err)
	}
	return report.Checks[i], report
}

func TestVerifyChecksTheEnvelopeOfEveryFormat(t *testing.T) {
	private, public := attestationtest.Keys(t)
	_, otherKey := attestationtest.Keys(t)
	f, formats := newOutputDir(t), []string{}
	for _, known := range format.All {
		formats = append(formats, known.Name)
	}
	f.buildDisk(newSmallDisk(t), strings.Join(formats, " "), Options{ProvenanceKey: private})
	bundle, err := os.ReadFile(smallBundle(t, false))
	check(t, err)
	f.build("b", string(bundle), Options{ProvenanceKey: private})

	at := func(name string) string { return filepath.Join(f.dir, name) }
	want := func(name string, o verify.Options, ok bool, detail string) {
		t.Helper()
		if got, _ := provenanceCheck(t, at(name), o); got.OK != ok || !strings.Contains(got.Detail, detail) {
			t.Errorf("%s: got %+v, want %t and %q", name, got, ok, detail)
		}
	}
	withKey := verify.Options{ProvenanceKey: public}
	for _, known := range format.All {
		want("small"+known.Suffix, withKey, true, fmt.Sprintf("%q", "small"+known.Suffix))
	}
	want("b.bundle.tar.zst", withKey, true, `"b.bundle.tar.zst"`)
	want("b.bundle.tar.zst", verify.Options{ProvenanceKey: otherKey}, false, "not signed by this key")
	want("b.bundle.tar.zst", verify.Options{ProvenanceKey: public, Envelope: at("small.provenance.dsse.json")}, false, "not about this file")
	want("b.bundle.tar.zst", verify.Options{ProvenanceKey: public, Envelope: at("b.provenance.json")}, false, "no signature")

	f.want("cp b.bundle.tar.zst renamed.bundle.tar.zst; qemu-img convert -O qcow2 small.raw small.qcow2", "")
	want("renamed.bundle.tar.zst", withKey, false, "there is no signed provenance")
	want("renamed.bundle.tar.zst", verify.Options{ProvenanceKey: public, Envelope: at("b.provenance.dsse.json")}, true, `"b.bundle.tar.zst"`)
	want("small.qcow2", withKey, false, "its small.qcow2 has")

	for name, unchecked := range map[string]string{"b.bundle.tar.zst": at("b.provenance.dsse.json"), "renamed.bundle.tar.zst": ""} {
		if got, report := provenanceCheck(t, at(name), verify.Options{}); got.Name != "" || report.UncheckedEnvelope != unchecked {
			t.Errorf("%s without a key: the check %+v, and %q unchecked", name, got, report.UncheckedEnvelope)
		}
	}
}
