package uki

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"debug/pe"
	"encoding/pem"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// opensslSigner has a key that another tool made, and returns its certificate's path too.
func opensslSigner(t *testing.T) (*Signer, string) {
	t.Helper()
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=test",
		"-keyout", dir+"/key", "-out", dir+"/cert").CombinedOutput(); err != nil {
		t.Fatalf("openssl: %v\n%s", err, out)
	}
	read := func(name string) []byte {
		text, err := os.ReadFile(dir + name)
		if err != nil {
			t.Fatal(err)
		}
		block, _ := pem.Decode(text)
		return block.Bytes
	}
	key, err := x509.ParsePKCS8PrivateKey(read("/key"))
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(read("/cert"))
	if err != nil {
		t.Fatal(err)
	}
	return &Signer{key.(*rsa.PrivateKey), certificate}, dir + "/cert"
}

func TestSigning(t *testing.T) {
	image := build(t, newFiles(t).input(t))
	signer, certificate := opensslSigner(t)
	signed, err := signer.Sign(image)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := signer.Sign(image); !bytes.Equal(again, signed) || int64(len(signed)-len(image)) > signer.Overhead() {
		t.Errorf("signing is not repeatable, or adds %d bytes, over the bound of %d", len(signed)-len(image), signer.Overhead())
	}
	sbverify := func(image []byte) error {
		path := t.TempDir() + "/uki.efi"
		if err := os.WriteFile(path, image, 0o600); err != nil {
			t.Fatal(err)
		}
		out, err := exec.CommandContext(t.Context(), "sbverify", "--cert", certificate, path).CombinedOutput()
		if err == nil && strings.Contains(string(out), "warning") {
			t.Errorf("sbverify: %s", out)
		}
		return err
	}
	if err := sbverify(signed); err != nil {
		t.Errorf("sbverify: %v", err)
	}
	if by, err := SignedBy(signed); err != nil || !by.Equal(signer.Certificate) {
		t.Errorf("signed by %v, %v", by, err)
	}
	if by, err := SignedBy(image); by != nil || err != nil {
		t.Errorf("an image with no signature is signed by %v, %v", by, err)
	}

	bare, err := Bare(image)
	if again, _ := Bare(signed); err != nil || !bytes.Equal(again, bare) || len(bare) != len(image) {
		t.Errorf("the bare image depends on the signature, or: %v", err)
	}

	flipped := slices.Clone(signed)
	flipped[bytes.Index(signed, []byte("PARTUUID"))] ^= 1
	if _, err := SignedBy(flipped); err == nil || sbverify(flipped) == nil {
		t.Errorf("with another command line: %v", err)
	}
	for at := len(image); at < len(signed); at += 7 {
		flipped := slices.Clone(signed)
		flipped[at] ^= 1
		if by, err := SignedBy(flipped); err == nil && by.Equal(signer.Certificate) {
			t.Errorf("byte %d of the signature may be flipped", at-len(image))
		}
	}
}

// signedByFirstRelease returns a small image, and that image as nodebake 0.1.0 signed it.
func signedByFirstRelease(t testing.TB) (image, signed []byte) {
	t.Helper()
	stub := []byte(newStub(t, func(*peHeaders) {}))
	image = must(appendSections(stub, pe.IMAGE_FILE_MACHINE_AMD64, []section{{sectionCommandLine, []byte("quiet")}}))(t)
	table, _ := pem.Decode(must(os.ReadFile("testdata/signature-0.1.0.txt"))(t))
	return image, must(parsePE(image))(t).withCertificateTable(image, table.Bytes)
}

func TestSignatureOfFirstRelease(t *testing.T) {
	image, signed := signedByFirstRelease(t)
	signer := must(SignedBy(signed))(t)
	if signer.Subject.CommonName != "test" {
		t.Errorf("signed by %s", signer.Subject)
	}
	otherContent := bytes.Replace(signed, []byte("quiet"), []byte("debug"), 1)
	otherValue := slices.Clone(signed)
	otherValue[len(signed)-20] ^= 1
	for _, edited := range [][]byte{otherContent, otherValue} {
		if _, err := SignedBy(edited); err == nil {
			t.Error("an edited image passes")
		}
	}
	// No signature covers the envelope around it, so a flip there is left to the checksum.
	p := must(parsePE(signed))(t)
	for at := len(image); at < len(signed); at++ {
		flipped := slices.Clone(signed)
		flipped[at] ^= 1
		if _, err := SignedBy(flipped); err == nil && p.checksum(flipped) == p.headers.Optional.CheckSum {
			t.Errorf("byte %d of the signature may be flipped", at-len(image))
		}
	}
}

// Each edited image has a right checksum, so only SignedBy can reject it.
func TestSignatureNeedsItsHeader(t *testing.T) {
	image, signed := signedByFirstRelease(t)
	p, table := must(parsePE(image))(t), signed[len(image):]
	with := func(at int, text string) []byte { return slices.Concat(table[:at], []byte(text), table[at+len(text):]) }
	for name, edited := range map[string][]byte{
		"no length":        with(0, "\x00\x00"),
		"too long":         with(2, "\x01"),
		"another revision": with(4, "\x00\x01"),
		"another type":     with(6, "\x01"),
		"two signatures":   slices.Concat(table, table),
		"only a header":    []byte("\x01\x00\x00\x00" + certificateKind),
	} {
		if _, err := SignedBy(p.withCertificateTable(image, edited)); err == nil {
			t.Errorf("%s: the signature passes", name)
		}
	}
}
