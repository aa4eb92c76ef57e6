//go:build linux

package harness

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"testing"
)

// Keys are the paths of a Secure Boot key and its certificate.
type Keys struct{ Key, Cert string }

// Keygen runs "nodebake keygen".
func Keygen(t testing.TB) Keys {
	t.Helper()
	dir := t.TempDir()
	if r := Nodebake(t, dir, "keygen"); r.ExitCode != 0 {
		t.Fatal(r)
	}
	return Keys{dir + "/secure-boot.key", dir + "/secure-boot.crt"}
}

// Recipe returns the line with which a recipe signs its image.
func (k Keys) Recipe() string {
	return fmt.Sprintf("\nsecureBoot: {key: %q, cert: %q}\n", k.Key, k.Cert)
}

// Certificate reads the certificate.
func (k Keys) Certificate(t testing.TB) *x509.Certificate {
	t.Helper()
	data, err := os.ReadFile(k.Cert)
	if err != nil {
		t.Fatal(err)
	}
	return parseCertificate(t, data)
}

func parseCertificate(t testing.TB, certPEM []byte) *x509.Certificate {
	t.Helper()
	block, _ := pem.Decode(certPEM)
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	return certificate
}

// ExpectSealed requires that the guest booted under Secure Boot, and that its root is a dm-verity device.
func (g *Guest) ExpectSealed(t testing.TB) {
	t.Helper()
	g.Expect(t, "od -An -j4 -tu1 /sys/firmware/efi/efivars/SecureBoot-* | xargs", "1")
	g.Expect(t, "cut -d- -f1,2 /sys/dev/block/$(stat -c %Hd:%Ld /)/dm/uuid", "CRYPT-VERITY")
}
