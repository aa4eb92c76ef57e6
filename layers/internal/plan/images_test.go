package plan_test

import (
	"fmt"
	"testing"

	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/manifests"
)

func TestWhoNeedsEachImage(t *testing.T) {
	p := layertest.Plan(t, "images: [r.example/kept:1]\nfeatures: {a: {images: [r.example/kept:1, r.example/own:1]}, b: {images: [r.example/own:1]}}", nil)
	p.Recipe.Kubernetes.ControlPlane, p.Recipe.Kubernetes.ExtraVersions = true, []string{"1.33.4"}
	p.Lock.Kubernetes = []manifests.LockedKubernetes{
		{Images: []string{"r.example/pause:2", "r.example/etcd:1", "r.example/coredns/coredns:1"}},
		{Images: []string{"r.example/pause:1", "r.example/etcd:1"}},
	}
	wanted, err := p.Images()
	layertest.Must(t, err)
	var got string
	for _, w := range wanted {
		got += fmt.Sprintln(w.Ref, w.NeededBy)
	}
	if want := `r.example/pause:2 []
r.example/etcd:1 [control-plane/1.34.3 control-plane/1.33.4]
r.example/coredns/coredns:1 [kubernetes/1.34.3]
r.example/pause:1 [kubernetes/1.33.4]
r.example/kept:1 []
r.example/own:1 [feature/a feature/b]
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
