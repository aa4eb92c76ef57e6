package check

import (
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestKeyThatAPackageGeneratedIsRefused(t *testing.T) {
	der, armored := layertest.PrivateKey(t)
	check := func(base []tree.Entry, above ...tree.Entry) error {
		s := append(layertest.Stack(t, "base", base...), layertest.Stack(t, "run[0]", above...)...)
		view := layertest.View(t, s)
		return NoGeneratedKeys(t.Context(), s, view)
	}
	generated := []tree.Entry{layertest.Text("/etc/app/key.der", der), layertest.Text("/etc/munge/munge.key", "random")}
	layertest.WantError(t, check(generated), "share: /etc/app/key.der, /etc/munge/munge.key;")
	layertest.Must(t, check(generated, tree.Entry{Path: "/etc/app", Type: tree.Deleted}, layertest.Text("/usr/share/nodebake/allowed-secrets", "/etc/munge\n")))
	// What the recipe or a package's archive brings is for verify to check.
	layertest.Must(t, check(generated[:1], layertest.Text("/etc/app/key.der", armored)))
	layertest.Must(t, check([]tree.Entry{layertest.Text("/usr/lib/app/test.pem", armored), layertest.Text("/var/lib/dpkg/info/app.list", "/lib/app\n/lib/app/test.pem\n")}))
}
