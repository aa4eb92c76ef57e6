//go:build e2e && slow && linux

package compat

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/builder/publish"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
)

// scan requires the kernel's advisory, and one for a source whose version is not its binary's, in every kind of file.
func (p project) scan(t *testing.T) {
	advisories := fakeosv.Dir(t, fakeosv.Debian("A", "linux", ""), fakeosv.Debian("B", "util-linux", "99"))
	for _, name := range []string{"old-out/node.raw", "old-out/sealed.raw", "old-out/node.manifest.json", "writable.old-lock"} {
		script := fmt.Sprintf("nodebake scan %s --advisories %q --offline --mirror mirror --cache scan-cache --json; [ $? = 1 ]", name, advisories)
		found := decode[builder.ScanReport](t, p.today.run(t, "set +e; "+script)).Findings
		if len(found) != 2 || !slices.Contains(found[0].In, "bsdutils") || !found[1].Kernel {
			t.Errorf("%s: got %+v", name, found)
		}
	}
}

// retire requires that the AMIs which the release published form a family, and that a copy go with its image.
func (p project) retire(t *testing.T) {
	cloud := fakeaws.New(t)
	cloud.Unpaged = true
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	account := " --json --region eu-west-1 --ec2-endpoint " + server.URL
	var ids []string
	for _, version := range []string{"1.0.0", "1.1.0"} {
		script := "nodebake publish aws old-out/node.raw --copy-to us-east-1 --version " + version + account + " --ebs-endpoint " + server.URL
		ids = append(ids, decode[publish.Result](t, p.old.run(t, script, fakeaws.Env()...)).ID)
	}
	account += " --ssm-endpoint " + server.URL
	p.today.run(t, "nodebake images promote aws "+ids[1]+account, fakeaws.Env()...)
	p.today.run(t, "nodebake images retire aws --family node --keep 0 --delete --yes"+account, fakeaws.Env()...)
	left := decode[publish.Listing](t, p.today.run(t, "nodebake images list aws"+account, fakeaws.Env()...)).Images
	if len(left) != 1 || left[0].ID != ids[1] || left[0].State != publish.Promoted || len(left[0].Regions) != 2 || len(cloud.Images) != 2 {
		t.Errorf("got %+v, and the cloud has %d AMIs", left, len(cloud.Images))
	}
}
