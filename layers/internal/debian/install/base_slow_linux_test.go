//go:build slow

package install

import (
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// The packages come from the host's Debian mirror.
func TestBaseIsWhatAPlainInstallLeaves(t *testing.T) {
	for _, release := range []string{"trixie", "forky"} {
		t.Run(release, func(t *testing.T) {
			file := t.TempDir() + "/nodebake.yaml"
			layertest.WriteFile(t, file, "name: t\nkubernetes: {version: 1.34.3}\nbase: {packages: [rsync], release: "+release+", arch: "+runtime.GOARCH+"}\n")
			recipe, err := manifests.LoadRecipe(file)
			layertest.Must(t, err)
			p, err := plan.New(recipe, nil)
			layertest.Must(t, err)
			o := fetch.Options{Cache: layertest.Cache(t, t.TempDir()), Log: slog.New(slog.DiscardHandler)}
			client, err := debian.NewClient(p, o)
			layertest.Must(t, err)
			p.Lock.Base, err = debian.BaseSet(p, client.Config(), nil).Resolve(t.Context(), client, p.Lock.Base, nil, false)
			layertest.Must(t, err)
			_, err = client.Download(t.Context(), p.Lock.Base.Packages)
			layertest.Must(t, err)

			in := installationOf(p, o)
			root := in.base(t)
			expectSameTree(t, root, in.plainBase(t))

			box, err := in.sandboxes.Start(t.Context(), root.Entries, sandbox.Options{})
			layertest.Must(t, err)
			defer box.Close()
			var complaints strings.Builder
			const judge = `dpkg --audit; dpkg --verify | grep -Ev '^missing +/usr/(share/(doc|man|info|locale|lintian)|lib/udev/hwdb.d)/' || :`
			layertest.Must(t, box.Run(t.Context(), sandbox.Command{Args: []string{"/bin/sh", "-ec", judge}}, &complaints))
			if complaints.Len() > 0 {
				t.Errorf("dpkg says:\n%s", &complaints)
			}
		})
	}
}
