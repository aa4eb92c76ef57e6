//go:build linux

package aws

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func TestCredentialsExpireOnTheWay(t *testing.T) {
	w := newWorld(t)
	expired := faults.Reply(http.StatusForbidden, `{"message": "The security token included in the request is expired"}`, "X-Amzn-ErrorType", "ExpiredTokenException")

	// Nothing renews the keys in the environment.
	w.inject(1, "PutSnapshotBlock", expired)
	_, err := w.try(t.Context(), "ab", w.o)
	cloudtest.WantError(t, err, "ExpiredTokenException")

	keys, config := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "config")
	cloudtest.Must(t, os.WriteFile(keys, fmt.Appendf(nil, `{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": "2999-01-01T00:00:00Z"}`, fakeaws.AccessKey, fakeaws.SecretKey), 0o600))
	cloudtest.Must(t, os.WriteFile(config, []byte("[profile vault]\ncredential_process = cat "+keys+"\n"), 0o600))
	t.Setenv("AWS_CONFIG_FILE", config)
	w.o.Profile = "vault"
	w.inject(1, "PutSnapshotBlock", expired)
	w.holds(idsOf(w.publish("ab"))...)
	equal(t, "faults", w.faults.Injected(), 1)
}
