package lock

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/manifests"
)

func TestAutoRuntime(t *testing.T) {
	for kubernetes, want := range map[string]string{"1.35.9": manifests.VersionDistro, "1.36.0": upstreamContainerd} {
		p := layertest.Plan(t, "", nil)
		p.Recipe.Kubernetes.ExtraVersions = []string{kubernetes}
		got, err := pinRuntime(p, newPolicy(p, Refresh{}), slog.New(slog.DiscardHandler))
		layertest.Must(t, err)
		p.Lock.Runtime = got
		packages := p.BaseSystem().Packages
		if got.Containerd != want || slices.Contains(packages, "containerd") != (want == manifests.VersionDistro) {
			t.Errorf("Kubernetes %s gets containerd %s and the packages %v, want %s", kubernetes, got.Containerd, packages, want)
		}
	}
}

func TestNamedRuntimeVersions(t *testing.T) {
	p := layertest.Plan(t, "containerd: {version: 2.1.5}\nrunc: {version: v1.3.3}\ncni: {version: 1.8.0}", nil)
	got, err := pinRuntime(p, newPolicy(p, Refresh{}), slog.New(slog.DiscardHandler))
	if err != nil || got.Containerd != "2.1.5" || got.Runc != "1.3.3" || got.CNI != "1.8.0" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAutoTakesTheContainerdThatIsTested(t *testing.T) {
	modules, err := os.ReadFile("../../../go.mod")
	if err != nil || !strings.Contains(string(modules), "github.com/containerd/containerd/v2 v"+upstreamContainerd+"\n") {
		t.Errorf("the end-to-end tests boot the containerd in go.mod, which is not %s: %v", upstreamContainerd, err)
	}
}
