package sysprep

import (
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestKeysThatAreGeneratedAgainAreRemoved(t *testing.T) {
	der, _ := layertest.PrivateKey(t)
	for p, kept := range map[string]bool{
		"/var/lib/dkms/mok.key": false, "/var/lib/shim-signed/mok/MOK.priv": false, "/etc/ssl/private/ssl-cert-snakeoil.key": false,
		"/etc/nvme/hostnqn": false, "/var/lib/NetworkManager/secret_key": false,
		"/var/lib/dkms/mok.pub": true, // the only way to trust the modules that the key signed
	} {
		changes := tree.NewBuilder()
		layertest.Must(t, changes.Add(layertest.Text(p, der)))
		layertest.Must(t, Changes(changes))
		if got := changes.Find(p) != nil; got != kept {
			t.Errorf("%s: kept is %t", p, got)
		}
	}
}
