//go:build linux

package aws

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func TestCredentialsExpireOnTheWay(t *testing.T) {
	w := newWorld(t)
	signIn := func(p *publisher) { must(t, p.signIn(t.Context())) }
	expired := faults.Reply(http.StatusForbidden, `{"message": "The security token included in the request is expired"}`, "X-Amzn-ErrorType", "ExpiredTokenException")

	// Nothing renews the keys in the environment.
	w.inject(1, "PutSnapshotBlock", expired)
	_, err := tiny(t.Context(), "ab", w.o, signIn)
	mentions(t, err, "ExpiredTokenException")

	keys, config := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(keys, fmt.Appendf(nil, `{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": "2999-01-01T00:00:00Z"}`, fakeaws.AccessKey, fakeaws.SecretKey), 0o600))
	must(t, os.WriteFile(config, []byte("[profile vault]\ncredential_process = cat "+keys+"\n"), 0o600))
	t.Setenv("AWS_CONFIG_FILE", config)
	w.o.Profile = "vault"
	w.inject(1, "PutSnapshotBlock", expired)
	w.holds(idsOf(w.publish("ab", signIn))...)
	equal(t, "faults", w.faults.Injected(), 1)
}
