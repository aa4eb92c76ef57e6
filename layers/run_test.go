package layers

import (
	"testing"

	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/manifests"
)

func TestScriptRunsAgainForAnotherKernelOfTheSameBase(t *testing.T) {
	script, base := manifests.Script{Script: "depmod $KERNEL_VERSION"}, layer.Stack{{Digest: "both kernels"}}
	if scriptKey(script, "linux-image-amd64", base) == scriptKey(script, "linux-image-cloud-amd64", base) {
		t.Error("the two share a cached result")
	}
}

func TestAScriptWithNetworkFailsOffline(t *testing.T) {
	b := newTestBuild(t, "run: [{script: a, network: true}]", nil)
	_, err := layer.InOrder(t.Context(), nil, nil, runLayers(b.Recipe, b.chroots, b.remote, layertest.Offline(t)))
	layertest.WantError(t, err, "run[0]: ")
	if option, _ := usage.OptionOf(err); option != usage.Offline {
		t.Errorf("%v refers to the option %q", err, option)
	}
}
