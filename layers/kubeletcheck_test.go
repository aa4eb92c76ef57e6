package layers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

func TestBakedKubeletSettingsAreChecked(t *testing.T) {
	for _, c := range []struct{ name, text, version, want string }{
		{"10-a.conf", "maxPods: 50", "1.34.3", "<nil>"},
		{"10-a.conf", "maxPods: lots", "1.34.3", "10-a.conf: maxPods: want a whole number"},
		{"10-a.conf", "podPidLimit: 1", "1.34.3", `10-a.conf: podPidLimit: unknown key; did you mean "podPidsLimit"?`},
		{"10-a.conf", "maxPods: [", "1.34.3", "10-a.conf: "},
		{"10-a.conf", "sparkle: true", "1.100.0", "<nil>"},
		{"README", "maxPods: lots", "1.34.3", "<nil>"},
	} {
		files, err := treeOf(append(assetFiles("kubernetes.d"), tree.NewFile(paths.KubeletDropIns+"/"+c.name, 0o644, []byte(c.text)))...)
		if err != nil {
			t.Fatal(err)
		}
		view, err := stack{{trees: []*tree.Tree{files}}}.view()
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(checkKubeletSettings(view, []string{"1.33.4", c.version})); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
