package layers

import (
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
)

func TestWrappedContainerdIsTriedAgainWhenTheRealOneChanges(t *testing.T) {
	const wrapper = "/usr/local/bin/containerd"
	c, starts := openCache(t, t.TempDir()), 0
	for i, step := range []struct {
		binary string
		starts int
	}{{"one", 1}, {"one", 1}, {"two", 2}} {
		view, err := stackOf(t, "base", text(wrapper, "#!/bin/sh\nexec /opt/containerd"), text("/opt/containerd", step.binary)).view()
		must(t, err)
		must(t, cachedTrial(t.Context(), c, view, wrapper, nil, nil, func([]tree.Entry) error {
			starts++
			return nil
		}))
		if starts != step.starts {
			t.Errorf("build %d: %d starts so far, want %d", i, starts, step.starts)
		}
	}
}
