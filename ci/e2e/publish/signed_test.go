//go:build e2e && slow

package publish

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/ci/internal/harness"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
	"github.com/nodebake/nodebake/internal/testenv"
)

// The emulators keep no keys, so the fakes stand in.
func TestSignedImage(t *testing.T) {
	testenv.ForbidMetadata(t)
	dir := t.TempDir()
	if r := harness.Nodebake(t, dir, "keygen"); r.ExitCode != 0 {
		t.Fatal(r)
	}
	keys, config := filepath.Join(dir, "secure-boot"), filepath.Join(dir, "user-data")
	if err := os.WriteFile(config, []byte("#cloud-config\nhostname: n1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	image := harness.Build(t, harness.Stock(t, "sealed")+fmt.Sprintf("\nsecureBoot: {key: %q, cert: %q}\n", keys+".key", keys+".crt")).Raw
	der := []byte(testenv.Output(t, "openssl", "x509", "-in", keys+".crt", "-outform", "DER"))
	enrolled := func(t *testing.T, r publish.Result, inCloud bool) {
		t.Helper()
		if !inCloud || r.Enrolled == nil || r.Enrolled.SHA256 != fmt.Sprintf("%x", sha256.Sum256(der)) {
			t.Fatalf("got %+v; the cloud has the certificate: %v", r, inCloud)
		}
	}

	t.Run("aws", func(t *testing.T) {
		cloud := fakeaws.New(t)
		publishing, _ := awsCommands(t, cloud)
		r := awsRun[publish.Result](t, publishing, image, "--copy-to", awsAbroad)
		for n := range 2 {
			enrolled(t, r, bytes.HasSuffix(cloud.Images[n].Variables()["db"], der))
		}
	})
	t.Run("azure", func(t *testing.T) {
		cloud := fakeazure.New(t)
		r := runAzure[publish.Result](t, azureArgs(cloud, "publish", image, "--gallery", "nodes"))
		m := runAzure[publish.Machine](t, azureArgs(cloud, "launch", r.ID, "--config", config, "--subnet", fakeazure.Subnet))
		var version, machine json.RawMessage
		cloud.Read(r.ID, &version)
		enrolled(t, r, strings.Contains(string(version), base64.StdEncoding.EncodeToString(der)))
		cloud.Read(m.ID, &machine)
		if !strings.Contains(string(machine), `"secureBootEnabled":true`) {
			t.Errorf("the machine is %s", machine)
		}
	})
	t.Run("gce", func(t *testing.T) {
		w := newGCEWorld(t, false)
		r := gceRun[publish.Result](t, w, w.publishArgs(image)...)
		enrolled(t, r, bytes.Equal(fakegce.Get[fakegce.Image](w.Cloud, r.ID).InitialState.DBs[0].Content, der))
		m := gceRun[publish.Machine](t, w, "launch", "gce", r.ID, "--json", "--config", config, "--compute-endpoint", w.computeURL, "--zone", fakegce.Zone)
		if s := fakegce.Get[fakegce.Instance](w.Cloud, m.ID).Shielding; s == nil || !s.SecureBoot {
			t.Errorf("the machine has %+v", s)
		}
	})
}
