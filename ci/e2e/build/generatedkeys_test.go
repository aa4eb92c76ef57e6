//go:build e2e && slow && linux

package build

import (
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
)

func TestGeneratedKeysAreNotBaked(t *testing.T) {
	recipe := harness.Stock(t, "minimal") + "run:\n  - script: openssl genpkey -algorithm ed25519 -out /var/lib/dkms/mok.key\n"
	p := newProject(t, recipe)
	p.write("postinst", `#!/bin/sh -e
mkdir -p /var/lib/dkms /etc/own
openssl req -x509 -nodes -subj /CN=own -newkey rsa:2048 -keyout /var/lib/dkms/mok.key -outform DER -out /var/lib/dkms/mok.pub
openssl genpkey -algorithm ed25519 -outform DER -out /etc/own/key.der
`)
	p.write("control", "Package: own\nVersion: 1\nArchitecture: all\nDepends: openssl\nMaintainer: m\nDescription: d\n")
	p.sh("install -d -m 755 own/DEBIAN; install -m 755 postinst own/DEBIAN; cp control own/DEBIAN; dpkg-deb --build own own.deb")
	const build = "nodebake build --set 'base.packages=[own.deb]'"
	r := p.try(build)
	if r.ExitCode == 0 {
		t.Fatal("a key that a package generated was baked")
	}
	wantAll(t, r.Stderr, "every node would share: /etc/own/key.der;")

	p.write("nodebake.yaml", recipe+"  - script: rm /etc/own/key.der\n")
	p.sh(build)
	wantAll(t, p.sh("nodebake verify out/minimal.raw"), "no private key")
}
