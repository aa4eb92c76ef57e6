package containerdcheck

import (
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestWrappedContainerdIsTriedAgainWhenTheRealOneChanges(t *testing.T) {
	const wrapper = "/usr/local/bin/containerd"
	c, starts := layertest.Cache(t, t.TempDir()), 0
	for i, step := range []struct {
		binary string
		starts int
	}{{"one", 1}, {"one", 1}, {"two", 2}} {
		view := layertest.View(t, layertest.Stack(t, "base", layertest.Text(wrapper, "#!/bin/sh\nexec /opt/containerd"), layertest.Text("/opt/containerd", step.binary)))
		layertest.Must(t, cachedTrial(t.Context(), c, view, wrapper, nil, nil, func([]tree.Entry) error {
			starts++
			return nil
		}))
		if starts != step.starts {
			t.Errorf("build %d: %d starts so far, want %d", i, starts, step.starts)
		}
	}
}
