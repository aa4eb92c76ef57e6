package check

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestBakedKubeletSettingsAreChecked(t *testing.T) {
	defaults, err := os.ReadFile("../../kubernetes.d" + paths.KubeletDefaults)
	layertest.Must(t, err)
	for _, c := range []struct{ name, text, version, want string }{
		{"10-a.conf", "maxPods: 50", "1.34.3", "<nil>"},
		{"10-a.conf", "maxPods: lots", "1.34.3", "10-a.conf: maxPods: want a whole number"},
		{"10-a.conf", "podPidLimit: 1", "1.34.3", `10-a.conf: podPidLimit: unknown key; did you mean "podPidsLimit"?`},
		{"10-a.conf", "maxPods: [", "1.34.3", "10-a.conf: "},
		{"10-a.conf", "sparkle: true", "1.100.0", "<nil>"},
		{"README", "maxPods: lots", "1.34.3", "<nil>"},
	} {
		view := layertest.View(t, layertest.Stack(t, "kubernetes", layertest.Text(paths.KubeletDefaults, string(defaults)), layertest.Text(paths.KubeletDropIns+"/"+c.name, c.text)))
		if got := fmt.Sprint(kubeletSettings(view, []string{"1.33.4", c.version})); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
